"""Every kind of object in a saved rule, with the stored name and the form of each field.

These names are the format, whatever the classes are called. A test holds a snapshot of them. A new
kind may be added freely, and so may a field whose class gives it a default that keeps old files'
answers. Any other change needs a new format and a migration.

Sizes: k arms, p columns of the rule's design and q of the outcome model's.
"""

from functools import partial
from typing import Any

import numpy as np

from ..data.conditions import Condition, Question
from ..data.schema import Variable
from ..evaluation.value import Values
from ..features import maps
from ..fitting.calibration import Calibration
from ..fitting.policy import Policy
from ..formula.encoding import Column, Encoding, Factor
from ..formula.expression import Expression, Measure
from ..intake.reader import Assignment, Reader
from ..intake.support import Support
from ..learners import fbsvm, owl, rules
from ..learners.options import Gaussian, Options
from ..learners.task import TunedRule
from ..nuisance.outcome import OutcomeRegression
from ..nuisance.overlap import ColumnLimits, Gap, Overlap
from ..optimise import losses
from ..outcomes.binary import Binary
from ..outcomes.continuous import Continuous
from ..outcomes.left import Outcome
from ..outcomes.survival import RestrictedMean, Survival
from ..render.document import Document, Fields, Grid, Paragraph
from . import spline_states
from .forms import Each, Keyed, Kind, Kinds, Maybe, Numbers, Part, Places, Sizes
from .saved import Saved

KINDS = Kinds()
One = partial(Part, KINDS)

NUMBER, LABEL = int | float, str | int | float
ARM, COLUMN = Places("", "k"), Places("", "p")
ENDPOINTS = "Continuous Binary RestrictedMean Survival"
LOSSES = "LUM Logistic Exponential Squared Hinge"
FEATURES = "Terms Nystrom Boxes Regions"
RULES = "LinearRule BasisRule Blend Reordered Pairwise SideBySide Chains"


def _policy_sizes(policy: Policy) -> Sizes:
    reader = policy.reader
    return {"k": len(reader.labels), "p": len(reader.groups), "q": len(reader.z_names)}


def _takes(features: Any, columns: int, coef: Any) -> bool:
    """Whether there is a row of coefficients for the intercept and for each feature."""
    return len(coef) == 1 + features.transform(np.zeros((1, columns))).shape[1]


def _pairs(k: int) -> int:
    return k * (k - 1) // 2


def _has_its_parts(encoding: Encoding) -> bool:
    """Whether each column asks its factors only for levels and basis columns that they have."""
    widths = [
        spline_states.width(one.expression) if one.levels is None else len(one.levels)
        for one in encoding.factors
    ]
    return all(0 <= j < widths[f] for column in encoding.columns for f, j in column.parts)


# fmt: off
KINDS |= {
    "Saved": Kind(
        Saved,
        {"policy": One("Policy"), "nobs": int, "values": Keyed(str, One("Values")),
         "summary": One("Document")},
        sizes=lambda saved, _: _policy_sizes(saved.policy),
        sound=lambda saved, _: "doubly_robust" in saved.values,
    ),
    "Policy": Kind(
        Policy,
        {"reader": One("Reader"), "options": One("Options"), "max_weight": Maybe(NUMBER),
         "tuned": One("TunedRule"), "overlap": One("Overlap"),
         "outcome": One("OutcomeRegression", p="q"), "blend": Maybe(One("Calibration")),
         "least_slope": NUMBER, "ratios": str},
    ),
    "Values": Kind(
        Values,
        {"names": Each(str, "2+k"), "estimate": Numbers("2 2+k", True),
         "variance": Numbers("2 2+k", True), "freedom": Numbers("2 2+k", True),
         "cost": Maybe(Numbers("2+k")), "bounds": Numbers("2 2+k", True),
         "size": Maybe(Numbers("2+k")), "covered": Numbers("k"), "repeats": int},
    ),

    # How patients are read.
    "Reader": Kind(
        Reader,
        {"formula": str, "treatment": str, "labels": Each(LABEL, "k"), "reference": ARM,
         "left": One("Outcome"), "encodings": Each(One("Encoding")), "adjust_terms": Each(str),
         "dropout": Maybe(One("Encoding")), "assignment": One("Assignment"),
         "eligibility": Keyed(ARM, One("Measure")), "cost": Numbers("k"), "weights": Maybe(str),
         "cluster": Maybe(str), "missing": str, "support": One("Support"), "digest": str},
    ),
    "Support": Kind(
        Support,
        {"ranges": Keyed(str, (NUMBER, NUMBER)), "gap_shares": Keyed(str, NUMBER),
         "blank_rows": bool},
    ),
    "Assignment": Kind(
        Assignment,
        {"kind": str, "columns": Each(Places("", "q")), "probabilities": Maybe(Numbers("k")),
         "column": Maybe(str)},
    ),
    "Outcome": Kind(
        Outcome, {"text": str, "measures": Each(One("Measure")), "endpoint": One(ENDPOINTS)}
    ),
    "Continuous": Kind(Continuous, {}),
    "Binary": Kind(Binary, {}),
    "RestrictedMean": Kind(RestrictedMean, {"horizon": NUMBER, "censored": int}),
    "Survival": Kind(Survival, {"horizon": NUMBER, "censored": int}),
    "Encoding": Kind(
        Encoding,
        {"sources": Each(One("Variable")), "factors": Each(One("Factor")),
         "columns": Each(One("Column"))},
        sound=lambda encoding, _: _has_its_parts(encoding),
    ),
    "Variable": Kind(
        Variable,
        {"name": str, "levels": Maybe(Each(LABEL)), "ordered": bool, "fill": Maybe(LABEL),
         "logical": bool},
    ),
    "Factor": Kind(Factor, {"expression": One("Expression"), "levels": Maybe(Each(LABEL))}),
    "Column": Kind(Column, {"name": str, "term": str, "parts": Each((int, int))}),
    "Measure": Kind(Measure, {"expression": One("Expression"), "sources": Each(One("Variable"))}),
    "Expression": Kind(
        Expression,
        {"text": str, "constants": Keyed(str, LABEL | tuple), "states": Keyed(int, dict)},
        sound=lambda expression, _: spline_states.check_expression(expression),
    ),

    # The settings.
    "Options": Kind(
        Options,
        {"method": str, "reward": str, "losses": Each(One(LOSSES)), "penalty": str,
         "kernel": str | Gaussian, "lams": Maybe(Each(NUMBER)), "cv": int, "criterion": str,
         "standardize": bool, "maximize": bool, "random_state": int},
    ),
    "Gaussian": Kind(Gaussian, {"weighted": bool, "anchors": Maybe(int)}),
    "LUM": Kind(losses.LUM, {"a": NUMBER, "c": NUMBER}),
    "Logistic": Kind(losses.Logistic, {}),
    "Exponential": Kind(losses.Exponential, {}),
    "Squared": Kind(losses.Squared, {}),
    "Hinge": Kind(losses.Hinge, {}),

    # The rule.
    "TunedRule": Kind(
        TunedRule,
        {"rule": One(RULES), "tuning": Each(Keyed(str, LABEL | np.generic)),
         "converged": bool | np.bool_, "at_edge": bool | np.bool_,
         "path": Keyed(NUMBER, Numbers("1+p k"))},
    ),
    "LinearRule": Kind(rules.LinearRule, {"coef": Numbers("1+p k")}),
    "BasisRule": Kind(
        rules.BasisRule,
        {"features": One(FEATURES), "coef": Numbers("d k")},
        sound=lambda rule, sizes: _takes(rule.features, sizes["p"], rule.coef),
    ),
    "Blend": Kind(rules.Blend, {"weights": Numbers("m"), "rules": Each(One(RULES), "m")}),
    "Reordered": Kind(rules.Reordered, {"rule": One(RULES), "order": Places("k", "k")}),
    "Pairwise": Kind(
        owl.Pairwise,
        {"pairs": One(RULES, k="m"), "k": int, "tie_break": NUMBER},
        sizes=lambda _, sizes: {"m": _pairs(sizes["k"])},
        sound=lambda rule, sizes: rule.k == sizes["k"],
    ),
    "SideBySide": Kind(
        owl.SideBySide, {"rules": Each(One(RULES, k="m"), "k")}, sizes=lambda _, __: {"m": 2}
    ),
    "Chains": Kind(
        fbsvm.Chains,
        {"machines": One(RULES, k="m"), "steps": Places("s 2", "sets"), "k": int,
         "clearly": NUMBER},
        sizes=lambda rule, sizes: {
            "m": _pairs(sizes["k"]) + len(rule.steps), "sets": 2 ** sizes["k"]
        },
        sound=lambda rule, sizes: rule.k == sizes["k"],
    ),

    # Its features.
    "Standardised": Kind(maps.Standardised, {"centre": Numbers("p"), "scale": Numbers("p")}),
    "Warp": Kind(
        maps.Warp,
        {"linear": One("Standardised"), "curves": Keyed(COLUMN, Numbers("2 knots")),
         "limit": NUMBER},
    ),
    "Terms": Kind(
        maps.Terms,
        {"warp": One("Warp"), "lines": Places("a", "p"), "products": Places("m 2", "p"),
         "curves": Places("c", "p"), "centres": Numbers("b"), "height": NUMBER,
         "offsets": Numbers("1+b")},
    ),
    "Nystrom": Kind(
        maps.Nystrom,
        {"inputs": One("Standardised Warp"), "columns": Places("c", "p"), "scale": Numbers("c"),
         "anchors": Numbers("m c"), "projection": Numbers("m d"), "offset": Numbers("d"),
         "exact": bool},
    ),
    "Boxes": Kind(
        maps.Boxes,
        {"columns": Places("c", "p"), "lower": Numbers("d c", True), "upper": Numbers("d c", True),
         "offset": Numbers("d")},
    ),
    "Regions": Kind(
        maps.Regions,
        {"inputs": One("Terms"), "coef": Numbers("d k")},
        sound=lambda regions, sizes: _takes(regions.inputs, sizes["p"], regions.coef),
    ),

    # Its limits.
    "Overlap": Kind(
        Overlap, {"limits": Each(One("Gap")), "by_columns": Maybe(One("ColumnLimits"))}
    ),
    "Gap": Kind(
        Gap, {"arm": ARM, "region": Each(One("Condition")), "cause": str, "patients": int}
    ),
    "Condition": Kind(Condition, {"question": One("Question"), "cut": NUMBER, "above": bool}),
    "Question": Kind(
        Question,
        {"variable": str, "kind": str, "level": Maybe(LABEL), "fill": Maybe(LABEL), "gaps": bool},
    ),
    "ColumnLimits": Kind(
        ColumnLimits,
        {"cuts": Each((COLUMN, ARM, NUMBER, bool)), "logit": Maybe(Numbers("1+p k")),
         "floor": Numbers("k")},
    ),

    # Expected outcomes.
    "OutcomeRegression": Kind(
        OutcomeRegression,
        {"features": One("Terms"), "coef": Numbers("d k"), "logistic": bool, "origin": NUMBER,
         "unit": NUMBER, "bounds": (NUMBER, NUMBER)},
        sound=lambda model, sizes: _takes(model.features, sizes["p"], model.coef),
    ),
    "Calibration": Kind(Calibration, {"own": NUMBER, "slope": NUMBER, "offset": Numbers("k")}),

    # The summary.
    "Document": Kind(Document, {"title": str, "blocks": Each(One("Paragraph Fields Table"))}),
    "Paragraph": Kind(Paragraph, {"text": str, "strong": bool}),
    "Fields": Kind(Fields, {"items": Each((str, str))}),
    "Table": Kind(
        Grid,
        {"caption": str, "header": Each(str, "c"), "rows": Each(Each(str, "c")),
         "notes": Each(str)},
    ),
}
# fmt: on
