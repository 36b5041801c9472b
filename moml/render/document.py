"""One structure for everything that is printed, and its text, HTML and LaTeX forms."""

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
class Table:
    """Cells already formatted as text. The first column names the rows."""

    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Document:
    """A report: `str()` gives text within 80 columns, and notebooks show it as HTML."""

    title: str
    blocks: tuple[Paragraph | Fields | Table, ...]

    def as_text(self) -> str:
        """Plain text within 80 columns."""
        from . import text

        return text.render(self)

    def as_html(self) -> str:
        """An HTML fragment that takes its colours from the page."""
        from . import markup

        return markup.html(self)

    def as_latex(self) -> str:
        """A LaTeX fragment that needs no packages."""
        from . import markup

        return markup.latex(self)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
    _repr_latex_ = as_latex


class Displayed:
    """Gives an object the printed forms of its `_document()`."""

    def _document(self) -> Document:
        raise NotImplementedError

    def as_text(self) -> str:
        """Plain text within 80 columns."""
        return self._document().as_text()

    def as_html(self) -> str:
        """An HTML fragment that takes its colours from the page."""
        return self._document().as_html()

    def as_latex(self) -> str:
        """A LaTeX fragment that needs no packages."""
        return self._document().as_latex()

    __repr__ = as_text
    _repr_html_ = as_html
    _repr_latex_ = as_latex
