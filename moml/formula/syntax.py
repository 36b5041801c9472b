"""The grammar of formulas: R's expressions, with R's precedence, and Python's spellings.

The grammar is the allow-list. It has names, literals, operators and calls by name, and no
attributes, subscripts or definitions. No text is ever given to Python's `eval`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..data.labels import tidy, typed_number
from ..errors import MomlError

TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
    |(?P<name>(?:[^\W\d]|\.)[\w.\u0300-\u036f]*(?:::[\w.]+)?)|(?P<quoted>`(?:[^`]|``)*`)
    |(?P<text>"[^"]*"|'[^']*')|(?P<mark>%in%|%%|%/%|\*\*|//|&&|\|\||[<>=!]=|\S))""",
    re.X,
)
SYNONYMS = {"**": "^", "&&": "&", "and": "&", "||": "|", "or": "|", "not": "!"}
PYTHONS = {"%": "%%", "//": "%/%", "in": "%in%", "not in": "%in%"}  # these keep Python's precedence
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "not in")
BINDING = {"|": 2, "&": 3, **dict.fromkeys(COMPARISONS, 5), "+": 6, "-": 6, "*": 7, "/": 7}
BINDING |= {"%": 7, "//": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11}
PREFIX = {"!": 4, "~": 10, "-": 10, "+": 10}
LITERALS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NA": float("nan")}
CLOSERS = {"(": ")", "[": "]", "{": "}"}
MAX_DEPTH = 60


@dataclass(frozen=True)
class Node:
    """Part of an expression. Two nodes are equal however they were spaced."""

    kind: str  # "name", "dot", "literal", "call", "keyword", "neg", or an operator
    value: Any = None  # the name, the literal, the function or the keyword
    args: tuple["Node", ...] = ()
    text: str = field(default="", compare=False)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def names(self) -> tuple[str, ...]:
        """The names that it uses as values, in order."""
        return tuple(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def calls(self, *functions: str) -> bool:
        """Whether this node is a call of one of the functions."""
        return self.kind == "call" and self.value in functions


def split(formula: Any, argument: str) -> tuple[str, str]:
    """The text on each side of the tilde."""
    if isinstance(formula, str):
        depth = 0
        for token in TOKEN.finditer(formula):
            mark = token["mark"]
            depth += (mark in CLOSERS) - (mark in CLOSERS.values())
            if mark == "~" and depth == 0:
                return formula[: token.start()].strip(), formula[token.end() :].strip()
    shown = repr(formula) if isinstance(formula, str) else f"a {type(formula).__name__}"
    example = "outcome ~ age + sex" if argument == "formula" else "~ age + sex"
    raise MomlError(
        f"{argument} must be text with a tilde outside any brackets, as in {example!r}, "
        f"not {shown}."
    )


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """The tree of an expression, or of one side of a formula."""
    parser = _Parser(text)
    node = parser.expression(0, 0)
    if parser.peek() != "end":
        raise parser.unexpected()
    return node


class _Parser:
    """Precedence climbing. A sum is one node however long, with `neg` on what is subtracted."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.tokens = list(TOKEN.finditer(text))

    def peek(self, ahead: int = 0) -> str:
        """The next operator or bracket, or else the kind of the next token."""
        if self.at + ahead >= len(self.tokens):
            return "end"
        token = self.tokens[self.at + ahead]
        word = token[0].strip()
        if word == "in":
            return word
        following = self.tokens[self.at + ahead + 1 : self.at + ahead + 2]
        if word == "not" and following and following[0]["name"] == "in":
            return "not in"
        return SYNONYMS.get(word) or token["mark"] or str(token.lastgroup)

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1][0].strip()

    def node(self, start: int, kind: str, value: Any = None, *args: Node) -> Node:
        text = self.text[self.tokens[start].start() : self.tokens[self.at - 1].end()]
        return Node(kind, value, args, text.strip())

    def unexpected(self) -> MomlError:
        kind = self.peek()
        if kind == "end":
            return MomlError(f"{self.text!r} ends too soon. Complete it, and close its brackets.")
        hint = {
            "=": "Write == to compare.",
            "$": "Write the column's name alone.",
            "[": "Write the column's name alone; subscripts are not supported.",
            "~": "A formula has one tilde.",
        }.get(kind, "Join terms with +, and put a name with spaces or symbols in `backticks`.")
        if kind in "“”‘’":
            hint = "Use straight quotes."
        return MomlError(f"{self.text!r} cannot be read at {self.take()!r}. {hint}")

    def expression(self, floor: int, depth: int) -> Node:
        start = self.at
        left = self.operand(depth + 1)
        while BINDING.get(op := self.peek(), 0) > floor:
            depth += 1
            if op in "+-":
                parts = [left]
                while self.peek() in ("+", "-"):
                    sign, minus = self.at, self.take() == "-"
                    part = self.expression(BINDING["+"], depth)
                    parts.append(self.node(sign, "neg", None, part) if minus else part)
                left = self.node(start, "+", None, *parts)
                continue
            self.at += len(op.split())
            right = self.expression(BINDING[op] - (op == "^"), depth)
            left = self.node(start, PYTHONS.get(op, op), None, left, right)
            if op == "not in":
                left = self.node(start, "!", None, left)
            if op in COMPARISONS and self.peek() in COMPARISONS:
                raise MomlError(f"{self.text!r} chains comparisons. Write a < x & x < b.")
        return left

    def operand(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise MomlError(f"{self.text[:60]!r}... is nested too deeply. Compute it as a column.")
        start, kind = self.at, self.peek()
        if kind in PREFIX and not (kind == "~" and start and self.peek(-1) in ("~", "name")):
            self.take()
            inner = self.expression(PREFIX[kind], depth)
            return (
                inner
                if kind == "+"
                else self.node(start, "neg" if kind == "-" else "!", None, inner)
            )
        if kind in CLOSERS:
            args = self.arguments(depth)
            if kind == "(" and len(args) == 1:
                return args[0]
            return self.node(start, "call", "I" if kind == "{" else "c", *args)
        if kind not in ("number", "text", "quoted", "name"):
            raise self.unexpected()
        word = self.take()
        if kind == "number":
            return self.node(start, "literal", typed_number(float(word.rstrip("L"))))
        if kind == "text":
            return self.node(start, "literal", word[1:-1])
        if kind == "name" and self.peek() == "(":
            args = self.arguments(depth)
            if word == "Q" and len(args) == 1 and args[0].kind == "literal":
                return self.node(start, "name", tidy(args[0].value))
            return self.node(start, "call", word.rpartition("::")[2], *args)
        if word in LITERALS:
            return self.node(start, "literal", LITERALS[word])
        name = word[1:-1].replace("``", "`") if kind == "quoted" else word
        return self.node(start, "dot" if word == "." else "name", tidy(name))

    def arguments(self, depth: int) -> list[Node]:
        closer, args = CLOSERS[self.take()], []
        while self.peek() != closer:
            if self.peek() == "name" and self.peek(1) == "=":
                start, key = self.at, self.take()
                if self.tokens[start - 1]["mark"] == "(" and self.peek(-3) != "name":
                    raise self.unexpected()
                self.take()
                value = self.expression(0, depth)
                args.append(self.node(start, "keyword", key, value))
            else:
                args.append(self.expression(0, depth))
            if self.peek() == ",":
                self.take()
            elif self.peek() != closer:
                raise self.unexpected()
        self.take()
        return args
