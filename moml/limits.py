"""The largest inputs that the package takes. Each is checked before anything is allocated."""

from .errors import MomlError

MAX_ARMS = 50
MAX_LEVELS = 200  # of one covariate; also the columns of one spline or polynomial
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000  # 4 GB a copy
MAX_MAGNITUDE = 1e100  # squares and their sums stay finite


def check_design(rows: int, columns: int) -> None:
    """Refuse a design that is too wide or too large."""
    if columns > MAX_COLUMNS:
        raise MomlError(
            f"The design would have at least {columns:,} columns, and the limit is "
            f"{MAX_COLUMNS:,}. Use fewer covariates or interactions, or merge levels."
        )
    if rows * columns > MAX_CELLS:
        raise MomlError(
            f"The design would have {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use fewer terms, or fewer rows at a time."
        )
