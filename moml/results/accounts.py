"""What became of the rows, in words."""

from collections.abc import Iterable

from ..intake.rows import Account
from ..render.numbers import count


def listed(names: Iterable[str], most: int = 30) -> str:
    """The first names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most} more" * (len(names) > most)
    return ", ".join(names[:most]) + more


def accounted(account: Account) -> list[str]:
    """A phrase for the rows used, and one for each thing that was done to any others."""
    lost, filled = (
        listed(f"{name} {count(n)}" for name, n in counts.items())
        for counts in (account.missing_by_column, account.imputed_by_column)
    )
    parts = {
        f"{count(account.used)} used of {count(account.given)}": True,
        f"{count(account.dropped)} dropped for missing values ({lost})": account.dropped,
        f"{count(account.empty)} empty rows skipped": account.empty,
        f"{count(account.zero_weights)} with weight 0 left out": account.zero_weights,
        f"imputed {filled}": filled,
    }
    return [text for text, applies in parts.items() if applies]
