"""Writing and reading a rule: objects to records and back. docs/saving.md describes the format."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from ..arguments import flag
from ..errors import MomlError
from ..fitting.policy import Policy
from . import archive, format1
from .archive import Record
from .saved import Saved
from .schema import KINDS, One

FORMAT = 2
MIGRATIONS = {1: format1.upgraded}  # from that format's records to the next one's


def check(policy: Policy, allow_patient_data: bool) -> None:
    """Refuse, before any work is done, a rule that cannot or should not be saved."""
    if reason := policy.reader.unsavable():
        raise MomlError(reason)

    def refuse_exact(record: Record) -> Record:
        if record.name == "Nystrom" and record.fields["exact"]:
            raise MomlError(
                "This rule has an exact kernel, so the file would hold the covariates of every "
                "patient that it was fitted on. If that is acceptable, pass "
                "allow_patient_data=True. Otherwise refit with fewer anchors than half the "
                "patients, as in Gaussian(weighted=False, anchors=100): those are centres of small "
                "groups."
            )
        return record

    if not flag("allow_patient_data", allow_patient_data):
        _each_record(refuse_exact, _recorded(policy.rule))


def write(path: str | PathLike[str], saved: Saved) -> None:
    try:
        One("Saved")(saved, {})
    except ValueError as error:
        raise MomlError(f"This rule cannot be saved, as it could not be loaded: {error}.") from None
    archive.write(path, _recorded(saved), FORMAT)


def read(path: str | PathLike[str]) -> Saved:
    return archive.read(path, FORMAT, _restored)


def _restored(value: Any, version: int) -> Saved:
    try:
        for old in range(version, FORMAT):
            value = _each_record(MIGRATIONS[old], value)
        saved = _each_record(_built, value)
        One("Saved")(saved, {})
    except MomlError as error:  # about the file's contents, not about the user's data
        raise ValueError(error) from error
    return saved


def _inside(function: Callable[[Any], Any], value: Any) -> Any:
    """A tuple, list or dict with the function applied to its items; anything else as it is."""
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (tuple, list) else value


def _recorded(value: Any) -> Any:
    if (name := KINDS.name_of(value)) is None:
        return _inside(_recorded, value)
    kind = KINDS[name]
    return Record(
        name, {key: _recorded(getattr(value, kind.attribute(key))) for key in kind.fields}
    )


def _each_record(function: Callable[[Record], Any], value: Any) -> Any:
    """The value with the function applied to each record, innermost first."""
    if isinstance(value, Record):
        return function(Record(value.name, _each_record(function, value.fields)))
    return _inside(lambda item: _each_record(function, item), value)


def _built(record: Record) -> Any:
    if record.name not in KINDS or record.fields.keys() - KINDS[record.name].fields.keys():
        raise ValueError(f"this moml does not know its {record.name}; a newer one may")
    kind = KINDS[record.name]
    return kind.cls(**{kind.attribute(key): value for key, value in record.fields.items()})
