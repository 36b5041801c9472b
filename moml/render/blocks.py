"""The parts of a document."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False


@dataclass(frozen=True)
class Fields:
    """Named lines, such as ("Outcome", "weight change; lower is better")."""

    items: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Grid:
    """Cells already formatted as text. The first column names the rows."""

    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


Block = Paragraph | Fields | Grid
