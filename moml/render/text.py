"""A document as plain text, and the fitting of tables to a page, which LaTeX shares."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from .blocks import Block, Fields, Grid, Paragraph

WIDTH = 80
GAP = 2
NUMERIC = re.compile(r"[-+<>(\s]*(\d|inf\b)")

Line = tuple[str, ...]  # one printed line of a table, cell by cell


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out so that they do nothing."""
    return "".join(
        ascii(char)[1:-1] if _is_control(char) else char
        for char in re.sub(r"[\t\r\n]+", " ", unicodedata.normalize("NFC", text))
    )


def _is_control(char: str) -> bool:
    joiner = char in "\u200c\u200d"  # part of the spelling in several scripts
    return unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") and not joiner


def display_width(text: str) -> int:
    """How many columns of a terminal the text fills."""
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def cells(table: Grid) -> list[Line]:
    """The header and then the rows, printable and of one length."""
    columns = zip_longest(table.header, *table.rows, fillvalue="")
    return list(zip(*(map(printable, column) for column in columns))) or [("",)]


def alignment(grid: Sequence[Line]) -> str:
    """A letter for each column of `cells`: "r" where it holds numbers, and otherwise "l"."""
    columns = list(zip(*grid))[1:]
    return "l" + "".join("r" if any(map(NUMERIC.match, c[1:])) else "l" for c in columns)


@dataclass(frozen=True)
class Panel:
    """The first column of a table and as many others as fit, with their cells wrapped."""

    align: str
    header: list[Line]
    rows: list[list[Line]]


@dataclass(frozen=True)
class Page:
    """Fits text to a width, in the units of `measure`."""

    width: int
    measure: Callable[[str], int]

    def wrap(self, text: str, width: int) -> list[str]:
        """Lines that keep the text's indent, and break a word only if it is too long for one."""
        if self.measure(text) <= width:
            return [text]
        indent = " " * min(len(text) - len(text.lstrip(" ")), 4)
        lines = [indent]
        for word in filter(None, text.split(" ")):
            if lines[-1] != indent:
                fits = self.measure(f"{lines[-1]} {word}") <= width
                lines[-1:] = [lines[-1] + " "] if fits else [lines[-1], indent]
            for char in word:
                if lines[-1] != indent and self.measure(lines[-1] + char) > width:
                    lines.append(indent)
                lines[-1] += char
        return lines

    def panels(self, table: Grid) -> list[Panel]:
        """The table, with long text wrapped, in several panels if one would be too wide."""
        grid = cells(table)
        columns, align = list(zip(*grid)), alignment(grid)
        natural = [max(map(self.measure, column)) for column in columns]
        least = [self._least(column, side) for column, side in zip(columns, align)]
        panels = []
        for group in self._groups(least):
            widths = self._widen([least[j] for j in group], [natural[j] for j in group])
            header, *rows = (
                [self.wrap(row[j], width) for j, width in zip(group, widths)] for row in grid
            )
            # Headings sit on the rule below them, and other cells hang from the top.
            heading = list(zip_longest(*map(reversed, header), fillvalue=""))[::-1]
            body = [list(zip_longest(*row, fillvalue="")) for row in rows]
            sides = "".join(align[j] for j in group)
            panels.append(Panel(sides, [line for line in heading if any(line)], body))
        return panels

    def _least(self, column: Line, side: str) -> int:
        """The narrowest that reads well: whole words and numbers, and a heading of few lines."""
        heading, *body = column
        longest = max(map(self.measure, body), default=0)
        words = [self.measure(word) for cell in column for word in re.split(r"(?<=\S) +", cell)]
        wanted = max(*words, self.measure(heading) // 3, min(longest, 99 if side == "r" else 16))
        return min(wanted, (self.width - GAP) // 2)

    def _groups(self, least: list[int]) -> list[list[int]]:
        """Column numbers for the fewest panels, filled as evenly as they can be."""

        def pack(room: int) -> list[list[int]]:
            groups = [[0]]
            for j in range(1, len(least)):
                if (
                    len(groups[-1]) > 1
                    and sum(least[i] + GAP for i in groups[-1]) + least[j] > room
                ):
                    groups.append([0])
                groups[-1].append(j)
            return groups

        fewest = len(pack(self.width))
        return next(g for g in map(pack, range(self.width + 1)) if len(g) == fewest)

    def _widen(self, widths: list[int], natural: list[int]) -> list[int]:
        """Share out spare room: first to the rows' names, then evenly where it is of use."""
        spare = self.width - sum(widths) - GAP * (len(widths) - 1)
        order = sorted(range(len(widths)), key=lambda j: (j > 0, natural[j] - widths[j]))
        for served, j in enumerate(order):
            extra = min(spare // (len(order) - served) if j else spare, natural[j] - widths[j])
            widths[j], spare = widths[j] + extra, spare - extra
        return widths


TERMINAL = Page(WIDTH, display_width)


def render(title: str, blocks: Sequence[Block]) -> str:
    """The document as plain text, no wider than 80 columns."""
    parts = [_prose(title)]
    for block in blocks:
        if isinstance(block, Paragraph):
            parts.append(_prose(block.text))
        else:
            parts.append(_fields(block) if isinstance(block, Fields) else _table(block))
    return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)


def _prose(text: str, indent: str = "") -> list[str]:
    return TERMINAL.wrap(indent + printable(text), WIDTH) if text else []


def _pad(text: str, width: int, side: str = "l") -> str:
    space = " " * (width - display_width(text))
    return space + text if side == "r" else text + space


def _fields(fields: Fields) -> list[str]:
    items = [(printable(name), printable(value)) for name, value in fields.items]
    left = min(max((display_width(name) for name, _ in items), default=0), WIDTH // 3)
    return [
        _pad(first, left + GAP) + second
        for name, value in items
        for first, second in zip_longest(
            TERMINAL.wrap(name, left), TERMINAL.wrap(value, WIDTH - left - GAP), fillvalue=""
        )
    ]


def _table(table: Grid) -> list[str]:
    lines = _prose(table.caption)
    for i, panel in enumerate(Page(WIDTH - GAP, display_width).panels(table)):
        body = [line for row in panel.rows for line in row]
        widths = [max(map(display_width, column)) for column in zip(*panel.header, *body)]
        rule = [tuple("-" * width for width in widths)] if panel.header else []
        lines += [""] if i else []
        for line in panel.header + rule + body:
            lines.append((" " * GAP).join(["", *map(_pad, line, widths, panel.align)]))
    return lines + [line for note in table.notes for line in _prose(note, " " * GAP)]
