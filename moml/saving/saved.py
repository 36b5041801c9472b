"""What a saved rule holds."""

from dataclasses import dataclass

from ..evaluation.value import Values
from ..fitting.policy import Policy
from ..render.document import Document


@dataclass(frozen=True)
class Saved:
    policy: Policy
    nobs: int
    values: dict[str, Values]  # by estimator
    summary: Document
