"""From the records of format 1 to those of format 2, with the same answers."""

from typing import Any

import numpy as np

from ..formula.expression import Expression
from .archive import Record
from .spline_states import upgrade_expression

RENAMED = {"Learned": "TunedRule", "OutcomeModel": "OutcomeRegression"}
ENDPOINTS = {
    "continuous": "Continuous",
    "binary": "Binary",
    "rmst": "RestrictedMean",
    "survival": "Survival",
}
# What format 1 left to constants in the code, or did not have.
ADDED: dict[str, dict[str, Any]] = {
    "Warp": {"limit": 4.0},
    "Terms": {
        "centres": np.array([-1.5, -0.5, 0.5, 1.5]),
        "height": 3.0,
        "offsets": np.array([0, 0.5, 1.6, 1.6, 0.5]),
    },
    "Pairwise": {"tie_break": 1e-4},
    "Variable": {"logical": False},
    "Reader": {
        "support": Record("Support", {"ranges": {}, "gap_shares": {}, "blank_rows": False}),
        "digest": "",
    },
    "Policy": {"least_slope": 0.0},
    "Values": {"repeats": 1},
}


def upgraded(record: Record) -> Record:
    """One record, given that those inside it have been upgraded."""
    name, fields = record.name, record.fields | ADDED.get(record.name, {})
    match name:
        case "Policy":
            fields["tuned"] = fields.pop("learned")
        case "Learned":
            del fields["margins"]
        case "Values":
            fields["covered"] = fields.pop("offered") * 1.0  # the shares were not kept
        case "Chains":
            fields["clearly"] = min(max((8 - fields["k"]) / 6, 0.0), 0.5)
        case "Expression":
            new = upgrade_expression(Expression(**fields))
            fields = {"text": new.text, "constants": new.constants, "states": new.states}
        case "Outcome":
            fields = _outcome(**fields)
        case "Overlap":
            fields = _overlap(**fields)
    return Record(RENAMED.get(name, name), fields)


def _outcome(
    text: str, value: Record, status: Record | None, censored: int, endpoint: Record
) -> dict[str, Any]:
    timed = {"horizon": endpoint.fields["horizon"], "censored": censored} if status else {}
    return {
        "text": text,
        "measures": (value, status) if status else (value,),
        "endpoint": Record(ENDPOINTS[endpoint.fields["kind"]], timed),
    }


def _overlap(gaps: tuple[Record, ...], logit: Any, floor: Any) -> dict[str, Any]:
    cuts = tuple(
        tuple(gap.fields[key] for key in ("column", "arm", "cut", "above")) for gap in gaps
    )
    limits = Record("ColumnLimits", {"cuts": cuts, "logit": logit, "floor": floor})
    return {"limits": (), "by_columns": limits if cuts or logit is not None else None}
