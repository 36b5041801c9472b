"""A document as HTML and as LaTeX. Whatever a label holds, it stays text."""

import re
import unicodedata
from collections.abc import Sequence
from html import escape

from .blocks import Block, Fields, Grid, Paragraph
from .text import Line, Page, Panel, alignment, cells, printable

# Inline styles need no style sheet, and name no colour but the page's own and a neutral grey.
RULE = "1px solid rgba(128,128,128,0.6)"
TABLE = "border-collapse:collapse;border:0;margin:0;width:auto;table-layout:auto;color:inherit"
CELL = "padding:0.2em 0.6em;border:0;max-width:none;font-variant-numeric:tabular-nums"


def html(title: str, blocks: Sequence[Block]) -> str:
    """An HTML fragment that takes its colours from the page. Wide tables scroll."""
    parts = [_html_paragraph(title, "font-weight:bold;font-size:1.15em")]
    for block in blocks:
        if isinstance(block, Paragraph):
            parts.append(_html_paragraph(block.text, "font-weight:bold" if block.strong else ""))
        else:
            parts.append(_html_fields(block) if isinstance(block, Fields) else _html_table(block))
    return "\n".join(['<div class="moml tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _html(text: str) -> str:
    # Where the classes above are stripped, an element still keeps a delimiter from pairing.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(printable(text)))


def _html_paragraph(text: str, style: str) -> str:
    style = f"margin:0.6em 0;overflow-wrap:anywhere;{style}"
    return f'<p style="{style}">{_html(text)}</p>' if text else ""


def _html_cell(text: str, scope: str, style: str) -> str:
    """A heading for a "row" or a "col", or with no scope a plain cell."""
    tag, attribute = ("th", f' scope="{scope}"') if scope else ("td", "")
    return f'<{tag}{attribute} style="{CELL};{style}">{_html(text)}</{tag}>'


def _html_rows(rows: list[list[str]]) -> str:
    return "\n".join(f'<tr style="background:none">{"".join(row)}</tr>' for row in rows)


def _scrolling(content: str) -> str:
    table = f'<table style="{TABLE};font-size:inherit">{content}</table>'
    return f'<div style="overflow-x:auto;margin:0.4em 0">{table}</div>'


def _html_fields(fields: Fields) -> str:
    style = "text-align:left;vertical-align:top"
    rows = [
        [_html_cell(name, "row", style), _html_cell(value, "", style)]
        for name, value in fields.items
    ]
    return _scrolling(f"<tbody>{_html_rows(rows)}</tbody>")


def _html_table(table: Grid) -> str:
    header, *rows = grid = cells(table)
    align = alignment(grid)
    sides = ["text-align:right" if side == "r" else "text-align:left" for side in align]
    heading = [
        _html_cell(text, "col", f"{side};vertical-align:bottom;border-bottom:{RULE}")
        for text, side in zip(header, sides)
    ]

    def cell(j: int, text: str) -> str:
        wrap = "pre" if align[j] == "r" or len(text) <= 30 else "pre-wrap;min-width:14em"
        style = f"{sides[j]};vertical-align:top;font-weight:normal;white-space:{wrap}"
        return _html_cell(text, "" if j else "row", style)

    body = [[cell(j, text) for j, text in enumerate(row)] for row in rows]
    head = f'<thead style="border:0">{_html_rows([heading])}</thead>' if any(header) else ""
    return "".join(
        [
            _html_paragraph(table.caption, "font-weight:bold;margin:1em 0 0"),
            _scrolling(f"{head}<tbody>{_html_rows(body)}</tbody>"),
            *(_html_paragraph(note, "font-size:0.9em;margin:0.2em 0") for note in table.notes),
        ]
    )


def _pairs(characters: str, names: str, form: str) -> dict[str, str]:
    return {char: form % name for char, name in zip(characters, names.split(), strict=True)}


TEX = {
    **{char: "\\" + char for char in "#$%&_{}"},
    # Braces keep these from being read as options of \\, and from forming ligatures.
    **{char: "{" + char + "}" for char in "[]*'"},
    **_pairs("<>|~^\\", "less greater bar asciitilde asciicircum backslash", r"\text%s{}"),
    **_pairs("–—‘’", "endash emdash quoteleft quoteright", r"\text%s{}"),
    **_pairs("“”†‡", "quotedblleft quotedblright dagger daggerdbl", r"\text%s{}"),
    **_pairs("ßæÆœŒøØłŁı…£§", "ss ae AE oe OE o O l L i dots pounds S", r"\%s{}"),
    **_pairs(
        "≥≤≠≈±×÷·→←↑↓", "geq leq neq approx pm times div cdot to gets uparrow downarrow", r"$\%s$"
    ),
    **_pairs("αβγδεζηθικ", "alpha beta gamma delta epsilon zeta eta theta iota kappa", r"$\%s$"),
    **_pairs("λμµνξπρστυφ", "lambda mu mu nu xi pi rho sigma tau upsilon phi", r"$\%s$"),
    **_pairs("χψωΓΔΘΛΞ", "chi psi omega Gamma Delta Theta Lambda Xi", r"$\%s$"),
    **_pairs("ΠΣΦΨΩ∞", "Pi Sigma Phi Psi Omega infty", r"$\%s$"),
    **_pairs("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻°", r"0 1 2 3 4 5 6 7 8 9 + - \circ", "${}^{%s}$"),
    **_pairs("₀₁₂₃₄₅₆₇₈₉", "0 1 2 3 4 5 6 7 8 9", "${}_{%s}$"),
    **_pairs("®™€", "registered trademark euro", r"\text%s{}"),
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "−": "$-$",
    "\u00a0": "~",
}
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
    )
)
PANEL_LINES = 24  # LaTeX cannot break a tabular, so a long table is several, each with its header


def latex(title: str, blocks: Sequence[Block]) -> str:
    """A LaTeX fragment that pdflatex compiles without packages.

    A character that its fonts lack, as in Chinese, appears as its code point: [U+85AC].
    """
    parts = [_tex_paragraph(title, r"\large\bfseries")]
    for block in blocks:
        if isinstance(block, Paragraph):
            parts.append(_tex_paragraph(block.text, r"\bfseries" if block.strong else ""))
        else:
            parts.append(_tex_fields(block) if isinstance(block, Fields) else _tex_table(block))
    body = "\n\\medskip\n".join(filter(None, parts))
    return f"\\par\\begingroup\\raggedright\n{body}\n\\endgroup\n"


def _tex_character(char: str) -> str:
    if char in TEX or char.isascii():
        return TEX.get(char, char)
    base, *marks = list(unicodedata.normalize("NFD", char))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"


def _tex(text: str) -> str:
    signed = re.sub(r"(?<![^\s(])-(?=\d)", "−", text)
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_tex_character, signed)))
    return re.sub("^ +", lambda indent: rf"\hspace*{{{len(indent[0]) / 2}em}}", escaped)


def _tex_width(text: str) -> int:
    """A generous width in Computer Modern, in units of a digit, which is half an em."""

    def width(char: str) -> float:
        if not char.isascii():
            return 9.5 if "U+" in _tex_character(char) else 2.1
        if char in "MWm%":
            return 2.1
        if char in " .,:;'()[]ijlft":
            return 0.8
        return 1.0 if char.isdigit() else 1.12 if char.islower() and char != "w" else 1.6

    return int(sum(map(width, text)) + 0.99)


PAPER = Page(70, _tex_width)  # the text block of LaTeX's standard classes is at least 35 em wide


def _tex_prose(text: str) -> str:
    """Text that TeX may also break inside a very long word."""
    words = printable(text).split(" ")
    return " ".join(r"\allowbreak{}".join(map(_tex, PAPER.wrap(word, 30))) for word in words)


def _tex_paragraph(text: str, font: str) -> str:
    return rf"{{{font} {_tex_prose(text)}\par}}" if text else ""


def _tex_fields(fields: Fields) -> str:
    left = min(max((_tex_width(name) for name, _ in fields.items), default=0) * 0.6 + 1, 12)
    return "\n".join(
        rf"\hangindent={left:.1f}em\noindent\parbox[t]{{{left:.1f}em}}"
        rf"{{\raggedright\bfseries\strut {_tex_prose(name)}\strut}}{_tex_prose(value)}\par"
        for name, value in fields.items
    )


def _tex_table(table: Grid) -> str:
    tabulars = [tabular for panel in PAPER.panels(table) for tabular in _tabulars(panel)]
    caption = [_tex_paragraph(table.caption, r"\bfseries"), r"\nopagebreak\smallskip"]
    notes = [_tex_paragraph(note, r"\footnotesize") for note in table.notes]
    return "\n".join([*caption, r"{\small\tabcolsep=0.5em", *tabulars, "}", *notes])


def _tabulars(panel: Panel) -> list[str]:
    def typeset(lines: list[Line]) -> list[str]:
        return [" & ".join(map(_tex, line)) + r" \\" for line in lines] + [r"\hline"] * bool(lines)

    pieces: list[list[Line]] = [[]]
    for row in panel.rows:
        if pieces[-1] and len(pieces[-1]) + len(row) > PANEL_LINES:
            pieces.append([])
        pieces[-1] += row
    begin = [rf"\begin{{tabular}}{{@{{}}{panel.align}@{{}}}}\hline", *typeset(panel.header)]
    return ["\n".join([*begin, *typeset(body), r"\end{tabular}\par\smallskip"]) for body in pieces]
