"""The bases of everything that the package raises and warns."""

import warnings


class MomlError(ValueError):
    """Input that cannot be used. The message gives the cause and a remedy."""


class MomlWarning(UserWarning):
    """A result that needs care in reading."""


def warn(message: str) -> None:
    """Issue a `MomlWarning`."""
    warnings.warn(message, MomlWarning, stacklevel=3)
