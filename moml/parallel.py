"""Workers and the progress bar."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from threading import Event, Lock, Thread
from typing import Any, TypeVar

from .errors import MomlError

T = TypeVar("T")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_progress: ContextVar[bool | str] = ContextVar("progress", default=False)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which must be loaded first
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _one_blas_thread() -> Any:
    return _thread_pools().limit(limits=1, user_api="blas")


@contextmanager
def _kept_limit() -> Iterator[None]:
    """The limit on BLAS, in a form that any thread can end.

    threadpoolctl lets only the thread that set a limit lift it, so a thread is kept for that.
    """
    ready, done = Event(), Event()

    def keep() -> None:
        try:
            with _one_blas_thread():
                ready.set()
                done.wait()
        finally:
            ready.set()

    keeper = Thread(target=keep, daemon=True)
    keeper.start()
    try:
        ready.wait()
        yield
    finally:
        done.set()
        keeper.join()


class _ProcessSettings:
    """What all threads share: the first to start work sets it, and the last to end restores it.

    Were each to restore what it found, one could put back another's temporary setting. The
    libraries that we call do just that to the warning filters, so those are restored here too.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.undo = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                _thread_pools()  # imports belong in the caller's thread
                self.undo.enter_context(_kept_limit())
                self.undo.enter_context(warnings.catch_warnings())
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()


_process_settings = _ProcessSettings()


@contextmanager
def working(n_jobs: int | None, progress: bool | str) -> Iterator[None]:
    """Set the workers and the bar for the work inside.

    Linear algebra runs on one thread: that is faster on matrices of our size, and sums then
    round alike on any number of workers.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or not n_jobs):
        raise MomlError(f"n_jobs={n_jobs!r} cannot be used. Give a count, or -1 for every core.")
    if progress not in (True, False, "auto"):
        raise MomlError(f"progress={progress!r} is not known. Use True, False or 'auto'.")
    jobs, shown = _jobs.set(n_jobs), _progress.set(progress)
    try:
        with _process_settings, _one_blas_thread():  # some builds of BLAS have a limit per thread
            yield
    finally:
        _jobs.reset(jobs)
        _progress.reset(shown)


def progress_bar(iterable: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Iterate under one bar, which "auto" shows only after two seconds. Inner loops get none."""
    setting = _progress.get()
    if not setting:
        yield from iterable
        return
    from tqdm import tqdm  # a text bar, which a notebook shows without widgets

    _progress.set(False)
    try:
        delay = 2 if setting == "auto" else 0
        with tqdm(iterable, total=total, desc=label, delay=delay, leave=False) as bar:
            yield from bar
    finally:
        _progress.set(setting)


def _alone(function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with working(1, False):
        return function(*arguments)


def spread(function: Callable[..., T], calls: Sequence[tuple[Any, ...]], label: str) -> list[T]:
    """Call the function on each tuple of arguments, through joblib's current backend."""
    from joblib import Parallel, delayed

    # Sharing an array through a file costs more than copying it, unless it is large.
    pool = Parallel(n_jobs=_jobs.get(), return_as="generator", max_nbytes="50M")
    results = pool(delayed(_alone)(function, arguments) for arguments in calls)
    return list(progress_bar(results, len(calls), label))
