"""How a rule is learned: the validated, frozen settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..arguments import choice, flag, whole
from ..errors import MomlError
from ..optimise.losses import LUM, NAMED, Hinge, Loss, Squared

METHODS = ("moml", "owl_ovr", "owl_ovo", "fbsvm", "qlearning")
PENALTIES = ("adaptive", "group", "l1", "l2")


@dataclass(frozen=True)
class Gaussian:
    """The Gaussian kernel, with the median distance between patients as its bandwidth.

    Parameters
    ----------
    weighted : bool
        Learn a weight per covariate. False gives the kernel of Zhang et al. (2020).
    anchors : int, optional
        The number of Nyström anchor points. With at least as many anchors as patients the
        kernel is exact. By default the unweighted kernel is exact up to 400 patients and has
        200 anchors beyond that, and the weighted one has 80.

    Examples
    --------
    >>> from moml import Gaussian
    >>> Gaussian(weighted=False)
    Gaussian(weighted=False, anchors=None)
    """

    weighted: bool = True
    anchors: int | None = None

    def __post_init__(self) -> None:
        flag("weighted", self.weighted)
        if self.anchors is not None:
            whole("anchors", self.anchors, 2, 5000)


@dataclass(frozen=True)
class Options:
    """The learner's settings, with every default resolved. Build it with `resolve`."""

    method: str
    reward: str
    losses: tuple[Loss, ...]
    penalty: str
    kernel: str | Gaussian  # "linear", "auto" or a Gaussian
    lams: tuple[float, ...] | None  # decreasing; None: a path made for the data
    cv: int
    criterion: str
    standardize: bool
    maximize: bool
    random_state: int

    @property
    def sign(self) -> float:
        """What turns an outcome into a reward."""
        return 1.0 if self.maximize else -1.0

    @property
    def tuned(self) -> bool:
        """Whether there is anything to choose on held-out rows."""
        single = self.lams is not None and len(self.lams) == len(self.losses) == 1
        return not single or self.kernel == "auto"


def resolve(
    *,
    method: Any = "moml",
    reward: Any = None,
    loss: Any = None,
    penalty: Any = None,
    kernel: Any = "linear",
    lam: Any = None,
    cv: Any = 5,
    criterion: Any = None,
    standardize: Any = True,
    maximize: Any = True,
    random_state: Any = 0,
) -> Options:
    """Check the user's settings, alone and together, and fill in the defaults."""
    method = choice("method", method, METHODS)
    if not isinstance(kernel, Gaussian):
        if not isinstance(kernel, str) or kernel not in ("linear", "gaussian", "auto"):
            raise MomlError(
                f"kernel={kernel!r} is not known. Use 'linear', 'gaussian', 'auto' or "
                "Gaussian(weighted=False)."
            )
        kernel = Gaussian() if kernel == "gaussian" else kernel
    if method == "qlearning" and (reward is not None or loss is not None):
        raise MomlError(
            "method='qlearning' regresses the outcome itself by least squares, so reward= and "
            "loss= do not apply. Leave them out."
        )
    if kernel == "auto" and (penalty is not None or lam is not None):
        raise MomlError(
            "kernel='auto' tunes a penalty for each of its candidates, so penalty= and lam= do "
            "not apply. Leave them out, or choose kernel='linear' or 'gaussian'."
        )
    losses = _losses(loss, method)
    smooth = Hinge() not in losses
    if penalty is None:
        penalty = "adaptive" if method == "moml" and kernel == "linear" and smooth else "l2"
    if criterion is None:
        criterion = "loss"
    if reward is None:
        reward = "doubly_robust"
    options = Options(
        method=method,
        reward=choice("reward", reward, ("doubly_robust", "raw")),
        losses=losses,
        penalty=choice("penalty", penalty, PENALTIES),
        kernel=kernel,
        lams=_lams(lam),
        cv=whole("cv", cv, 2, 100),
        criterion=choice("criterion", criterion, ("loss", "value")),
        standardize=flag("standardize", standardize),
        maximize=flag("maximize", maximize),
        random_state=whole("random_state", random_state, 0, 2**32 - 1),
    )
    _check_together(options)
    return options


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _losses(loss: Any, method: str) -> tuple[Loss, ...]:
    if loss is None:
        return ({"moml": LUM(), "qlearning": Squared()}.get(method, Hinge()),)
    found = [NAMED.get(one) if isinstance(one, str) else one for one in _listed(loss)]
    losses = [one for one in found if isinstance(one, Loss)]
    if not found or len(losses) < len(found):
        raise MomlError(
            f"loss={loss!r} is not known. Use LUM(a=, c=), {', '.join(map(repr, NAMED))}, "
            "or a list of these."
        )
    return tuple(dict.fromkeys(losses))


def _lams(lam: Any) -> tuple[float, ...] | None:
    if lam is None:
        return None
    lams = _listed(lam)
    numbers = all(isinstance(one, Real) and not isinstance(one, bool) for one in lams)
    if not lams or not numbers or not all(0 < one < np.inf for one in lams):
        raise MomlError(
            f"lam={lam!r} cannot be used. Give a positive number (1e-8 is next to no penalty), "
            "a list of them to tune over, or None."
        )
    return tuple(sorted(set(map(float, lams)), reverse=True))


def _check_together(options: Options) -> None:
    hinge, method = Hinge() in options.losses, options.method
    if method == "fbsvm" and options.losses != (Hinge(),):
        raise MomlError("method='fbsvm' is made of hinge-loss SVMs. Leave loss= out.")
    if hinge and len(options.losses) > 1:
        raise MomlError(
            "loss='hinge' has its own solver and cannot be tuned beside other losses. "
            "Put LUM(a=1, c=1000) in the list instead."
        )
    if options.penalty != "l2" and (hinge or options.kernel != "linear"):
        subject = "The hinge loss" if hinge else "A kernel rule"
        raise MomlError(
            f"{subject} takes only penalty='l2', not {options.penalty!r}. Leave penalty= out."
        )
    if options.kernel == "auto" and (hinge or method not in ("moml", "qlearning")):
        raise MomlError(
            f"kernel='auto' blends smooth-loss fits, so it cannot go with method={method!r} and "
            f"loss={options.losses[0]}. Use kernel='linear' or 'gaussian'."
        )
    if options.kernel == "auto" and not options.standardize:
        raise MomlError("kernel='auto' always standardises. Leave standardize= out.")
