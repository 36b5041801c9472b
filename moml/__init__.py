"""Which of several treatments is best for each patient, and how far to trust that."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets
from ._version import __version__
from .api import moml
from .errors import MomlError, MomlWarning
from .evaluation.diagnostics import Propensity
from .learners.options import Gaussian
from .optimise.losses import LUM, Loss
from .render.document import Document
from .results.reports.comparison import Comparison, compare
from .results.reports.subgroups import Subgroups
from .results.reports.tree import Tree
from .results.result import Result, load

if TYPE_CHECKING:
    from .classification.estimators import AngleClassifier, FBSVMClassifier
    from .classification.result import Classification, fbsvm
    from .results.reports.screening import Screening, screen_missing

__all__ = [
    "LUM",
    "AngleClassifier",
    "Classification",
    "Comparison",
    "Document",
    "FBSVMClassifier",
    "Gaussian",
    "Loss",
    "MomlError",
    "MomlWarning",
    "Propensity",
    "Result",
    "Screening",
    "Subgroups",
    "Tree",
    "__version__",
    "compare",
    "datasets",
    "fbsvm",
    "load",
    "moml",
    "screen_missing",
]

# These are imported on first use, since scikit-learn takes longer to load than all the rest.
_DEFERRED = {
    "AngleClassifier": "classification.estimators",
    "FBSVMClassifier": "classification.estimators",
    "Classification": "classification.result",
    "Screening": "results.reports.screening",
    "fbsvm": "classification.result",
    "screen_missing": "results.reports.screening",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(f"module 'moml' has no attribute {name!r}")
    return getattr(import_module(f".{_DEFERRED[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
