"""The right side of a formula as a list of terms. formulaic does the algebra."""

from collections.abc import Sequence
from math import comb

from ..data.labels import spelt
from ..errors import MomlError, warn
from ..limits import MAX_COLUMNS, check_design
from .syntax import Node

Term = tuple[Node, ...]
ALGEBRA = ("*", ":", "/", "%in%")
MAX_ORDER = 8  # of an interaction


def label(factor: Node) -> str:
    """A factor as the user spelt it."""
    return factor.value if factor.kind == "name" else " ".join(factor.text.split())


def leaves(node: Node) -> list[Node]:
    """The factors that a right side mentions, whether added or subtracted."""
    if node.kind in ("+", "neg", "^", *ALGEBRA):
        return [leaf for arg in node.args for leaf in leaves(arg)]
    return [node] if node.kind in ("name", "call") and not node.calls("c") else []


def expand(node: Node, dot: Sequence[str]) -> list[Term]:
    """The terms, main effects first. `dot` is what a full stop stands for."""
    columns: list[Term] = [(Node("name", name, text=spelt(name)),) for name in dot]
    return sorted(_terms(node, columns), key=len)


def _terms(node: Node, dot: list[Term]) -> list[Term]:
    if node.kind == "dot":
        return dot
    if node.kind in ("name", "call"):
        return [(node,)]
    if node.kind in ("+", "neg", "literal"):
        return _sum(node.args if node.kind == "+" else (node,), dot)
    if node.kind == "^":
        return _power(node, dot)
    if node.kind not in ALGEBRA or any(map(_is_constant, node.args)):
        remedy = "Name groups in cluster=, or write" if node.kind == "|" else "Write"
        raise MomlError(f"{node.text} is not a term. {remedy} I({node.text}) to compute it.")
    left, right = (_terms(arg, dot) for arg in node.args)
    if node.kind == "%in%":
        return _combine(":", left, [tuple(dict.fromkeys(f for term in right for f in term))])
    return _combine(node.kind, left, right)


def _is_constant(node: Node) -> bool:
    return node.calls("c") or not any(part.kind in ("name", "dot") for part in node.walk())


def _sum(parts: Sequence[Node], dot: list[Term]) -> list[Term]:
    terms: dict[frozenset[Node], Term] = {}
    for part in parts:
        minus = part.kind == "neg"
        inner = part.args[0] if minus else part
        if inner.kind == "literal":
            if inner.value not in (0, 1):
                raise MomlError(
                    f"{inner.text} is not a term. Put arithmetic inside I(), and a column's name "
                    "in `backticks` rather than quotes."
                )
            if bool(inner.value) == minus:
                warn("Every model here has an intercept, so 0 + and - 1 change nothing.")
            continue
        for term in _terms(inner, dot):
            if minus:
                terms.pop(frozenset(term), None)
            else:
                terms.setdefault(frozenset(term), term)
        check_design(0, len(terms))
    return list(terms.values())


def _power(node: Node, dot: list[Term]) -> list[Term]:
    base, power = _terms(node.args[0], dot), node.args[1].value
    if node.args[1].kind != "literal" or power not in range(1, 100):
        raise MomlError(f"{node.text} is not a term. Write I({node.text}) for a power.")
    if len(base) == 1:
        warn(
            f"As in R, {node.text} is only {node.args[0].text}. For a power, write I({node.text})."
        )
    order, terms = min(int(power), len(base)), base
    if all(len(term) == 1 for term in base):
        check_design(0, sum(comb(len(base), j + 1) for j in range(min(order, MAX_ORDER))))
    for _ in range(order - 1):
        terms = _combine(":", base, terms)
    return terms


def _combine(op: str, left: list[Term], right: list[Term]) -> list[Term]:
    """Two sets of terms, crossed or nested."""
    from formulaic import Formula

    if not any(left) or not any(right):
        return left + right if op == "*" else []
    if op in "*:" and len(left) * len(right) > 10 * MAX_COLUMNS:
        check_design(0, len(left) * len(right))
    alias = _aliases(left + right)
    factor = {name: node for node, name in alias.items()}
    text = f"({_text(left, alias)}) {op} ({_text(right, alias)}) - 1"
    found: list[Term] = [
        tuple(factor[one.expr] for one in term.factors)
        for term in Formula(text, _ordering="none")  # type: ignore[attr-defined]
    ]
    check_design(0, len(found))
    if max(map(len, found)) > MAX_ORDER:
        raise MomlError(f"An interaction can join at most {MAX_ORDER} covariates. Use fewer.")
    return found


def _aliases(terms: Sequence[Term]) -> dict[Node, str]:
    factors = dict.fromkeys(factor for term in terms for factor in term)
    return {factor: f"f{j}" for j, factor in enumerate(factors)}


def _text(terms: Sequence[Term], alias: dict[Node, str]) -> str:
    """A sum of terms, bracketed in halves because formulaic recurses once for each plus."""
    if len(terms) > 16:
        half = len(terms) // 2
        return f"({_text(terms[:half], alias)}) + ({_text(terms[half:], alias)})"
    return " + ".join(":".join(alias[factor] for factor in term) for term in terms)


def codings(terms: list[Term], categorical: set[Node]) -> list[list[tuple[Node, bool]]]:
    """For each term, its factors, and whether each omits its first level.

    As in R, categories omit it if the rest of the term is empty or is part of an earlier term.
    """
    found = []
    holding: dict[Node, set[int]] = {}  # the earlier terms that hold each factor
    for j, term in enumerate(terms):
        earlier = {factor: holding.setdefault(factor, set()) for factor in term}
        coded = []
        for factor in term:
            rest = [earlier[other] for other in term if other != factor]
            reduced = factor in categorical and (not rest or bool(set.intersection(*rest)))
            coded.append((factor, reduced))
        found.append(coded)
        for places in earlier.values():
            places.add(j)
    return found
