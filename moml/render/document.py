"""One structure for everything that is printed, and its text, HTML and LaTeX forms."""

from dataclasses import dataclass

from . import markup, text
from .blocks import Block, Fields, Grid, Paragraph

__all__ = ["Displayed", "Document", "Fields", "Paragraph", "Grid"]


@dataclass(frozen=True, repr=False)
class Document:
    """A report: `str()` gives text within 80 columns, and notebooks show it as HTML."""

    title: str
    blocks: tuple[Block, ...]

    def as_text(self) -> str:
        """Plain text within 80 columns."""
        return text.render(self.title, self.blocks)

    def as_html(self) -> str:
        """An HTML fragment that takes its colours from the page."""
        return markup.html(self.title, self.blocks)

    def as_latex(self) -> str:
        """A LaTeX fragment that needs no packages."""
        return markup.latex(self.title, self.blocks)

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
