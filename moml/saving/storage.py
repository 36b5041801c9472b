"""What a saved rule holds. docs/saving.md describes the format.

A class's name below and its fields are part of the format for good. A field may be added with a
default; any other change needs a new `FORMAT` and a migration in `read`.
"""

from dataclasses import dataclass, is_dataclass
from os import PathLike
from typing import Any

from ..arguments import flag
from ..data import schema
from ..errors import MomlError
from ..evaluation.value import Values
from ..features import maps as features
from ..fitting.calibration import Calibration
from ..fitting.policy import Policy
from ..formula import encoding, expression
from ..intake import outcome, reader, study
from ..learners import fbsvm, options, owl, rules, task
from ..nuisance import overlap
from ..nuisance.outcome import OutcomeModel
from ..optimise import losses
from ..render import document
from . import archive

FORMAT = 1


@dataclass(frozen=True)
class Saved:
    policy: Policy
    nobs: int
    values: dict[str, Values]
    summary: document.Document


# Every class that a file may name.
CLASSES: dict[str, type] = {
    {"TunedRule": "Learned"}.get(kind.__name__, kind.__name__): kind
    for kinds in (
        (Saved, Policy, Values, options.Options, options.Gaussian, study.Endpoint),
        (reader.Reader, reader.Assignment, outcome.Outcome, schema.Variable),
        (encoding.Encoding, encoding.Factor, encoding.Column),
        (expression.Expression, expression.Measure),
        (losses.LUM, losses.Logistic, losses.Exponential, losses.Squared, losses.Hinge),
        (features.Standardised, features.Warp, features.Terms, features.Nystrom, features.Boxes),
        (features.Regions,),
        (task.TunedRule, rules.LinearRule, rules.BasisRule, rules.Blend, rules.Reordered),
        (owl.Pairwise, owl.SideBySide, fbsvm.Chains),
        (OutcomeModel, Calibration, overlap.Overlap, overlap.Gap),
        (document.Document, document.Paragraph, document.Fields, document.Table),
    )
    for kind in kinds
}


def check(policy: Policy, allow_patient_data: bool) -> None:
    """Refuse, before any work is done, a rule that cannot or should not be saved."""
    if reason := policy.reader.unsavable():
        raise MomlError(reason)
    if not flag("allow_patient_data", allow_patient_data) and _exact(policy.learned.rule):
        raise MomlError(
            "This rule has an exact kernel, so the file would hold the covariates of every patient "
            "that it was fitted on. If that is acceptable, pass allow_patient_data=True. Otherwise "
            "refit with fewer anchors than half the patients, as in Gaussian(weighted=False, "
            "anchors=100): those are centres of small groups."
        )


def _exact(part: Any) -> bool:
    if isinstance(part, features.Nystrom):
        return part.exact
    inside = vars(part) if is_dataclass(part) else part
    inside = tuple(inside.values()) if isinstance(inside, dict) else inside
    return isinstance(inside, tuple | list) and any(map(_exact, inside))


def write(path: str | PathLike[str], saved: Saved) -> None:
    archive.write(path, saved, FORMAT, CLASSES)


def read(path: str | PathLike[str]) -> Saved:
    saved = archive.read(path, FORMAT, CLASSES)[0]
    if not isinstance(saved, Saved):
        raise MomlError(f"{path} does not hold a rule. Give a file written by fit.save().")
    return saved
