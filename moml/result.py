"""What `moml` returns: a fit that can also print, plot and save itself."""

from dataclasses import dataclass
from os import PathLike

from . import storage
from .display import summary
from .display.document import Displayed, Document
from .fit import Fit


@dataclass(frozen=True, repr=False, eq=False)
class Result(Fit, Displayed):
    """A fitted treatment rule.

    Per-patient methods take new rows (by default, those fitted) and return one row for each, on
    the input's index and with the user's arm labels.
    """

    _summary: Document | None = None  # as saved

    def summary(self) -> Document:
        """The answer in words, then values, arms, rule and checks, as text, HTML or LaTeX."""
        return self._summary or summary.full(self)

    def _document(self) -> Document:
        return summary.brief(self)

    def save(self, path: str | PathLike[str], *, allow_patient_data: bool = False) -> None:
        """Write the rule, its summary and its values to one file, which `load` reads.

        An exact kernel is built on the patients' own covariates. Saving one needs
        ``allow_patient_data=True``.
        """
        storage.check(self._policy, allow_patient_data)
        values = {name: self._default_values(name) for name in ("doubly_robust", "ipw")}
        storage.write(path, storage.Saved(self._policy, self.nobs, values, self.summary()))


def load(path: str | PathLike[str]) -> Result:
    """Read a rule written by `Result.save`. No code in the file is run."""
    saved = storage.read(path)
    return Result(saved.policy, saved.nobs, None, saved.values, saved.summary)
