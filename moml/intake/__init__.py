"""From the arguments of a call to a study: one row mask, checked roles, and a reader."""

from .fitting import read
from .reader import Intake, Reader
from .reuse import check_not_fitted
from .rows import Account

__all__ = ["Account", "Intake", "Reader", "check_not_fitted", "read"]
