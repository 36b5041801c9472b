"""From formulas and data frames to design matrices."""

from .encoding import Encoding
from .scope import caller_scope
from .table import as_frame

__all__ = ["Encoding", "as_frame", "caller_scope"]
