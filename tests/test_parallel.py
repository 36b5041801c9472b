import os
import pickle
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from moml import MomlError, compare, datasets, moml
from moml.fitting.procedure import Procedure
from moml.parallel import progress_bar, spread, working

TRIAL = datasets.simulate(1, n=300)


def fit(formula="y ~ x1 + x2 + x3", **options):
    return moml(formula, TRIAL, treatment="arm", propensity="~ 1", cv=3, **options)


def numbers(**options):
    one, other = fit(**options), fit("y ~ x1 + x4", kernel="gaussian", **options)
    table = compare({"one": one, "other": other}, 1)
    return [one.value(repeats=2), one.stability(4).to_frame(), table.tidy(), table.differences()]


def assert_identical(found, expected):
    for a, b in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(a, b, check_exact=True)


@pytest.fixture(scope="module")
def serial():
    return numbers()


def test_two_workers_give_identical_numbers(serial):
    assert_identical(numbers(n_jobs=2), serial)
    with working(2, False):
        assert os.getpid() not in spread(os.getpid, [()] * 4, "")


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_threads_give_identical_numbers_and_leave_nothing_changed():
    def held_out(n_jobs):
        return fit(method="fbsvm", lam=0.01, n_jobs=n_jobs).value(repeats=2)

    def state():
        return blas_threads(), warnings.filters[:], np.geterr(), pickle.dumps(np.random.get_state())

    expected = held_out(1)
    with threadpool_limits(2, "blas"):
        before = state()
        with joblib.parallel_config(backend="threading"):
            assert_identical([held_out(4)], [expected])
        with ThreadPoolExecutor(3) as pool:
            assert_identical(pool.map(held_out, [1] * 3), [expected] * 3)
        assert state() == before


def test_the_last_thread_to_finish_restores_the_settings(serial):
    def overlap():
        second_started, first_ended = Event(), Event()

        def second():
            with working(None, False), warnings.catch_warnings():
                second_started.set()
                assert first_ended.wait(30)
                return blas_threads()

        before = blas_threads(), warnings.filters[:]
        with ThreadPoolExecutor(1) as pool:
            with working(None, False), warnings.catch_warnings(action="ignore"):
                inside = pool.submit(second)
                assert second_started.wait(30)
            first_ended.set()
        assert (blas_threads(), warnings.filters) == before
        return inside.result()

    with threadpool_limits(2, "blas"):  # a limit that the caller's thread holds
        overlap()
    original = in_a_thread(threadpool_limits, 2, "blas")  # one that none does, as at start-up
    try:
        assert overlap() == {1}
    finally:
        in_a_thread(original.restore_original_limits)


def test_a_dask_cluster_gives_identical_numbers_though_a_worker_is_lost(serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "lost"

    class Fragile(distributed.WorkerPlugin):
        """Ends the first worker process to start a second task, and no other."""

        started = 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 2 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os._exit(1)

    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        client.register_plugin(Fragile())
        found = numbers()
    assert int(marker.read_text()) != os.getpid()
    assert_identical(found, serial)


def test_short_work_shows_no_bar_and_long_work_shows_one(capsys):
    with working(None, "auto"):
        spread(abs, [(1,)] * 3, "Short")
        assert capsys.readouterr().err == ""
        spread(time.sleep, [(2.05,)], "Long")
    assert "Long" in capsys.readouterr().err


def test_inner_loops_get_no_bar_of_their_own(capsys):
    result = fit(progress=True)
    assert "Tuning" in capsys.readouterr().err
    result.stability(2)
    shown = capsys.readouterr().err
    assert "Resampling" in shown and "Tuning" not in shown
    with working(None, True):
        for _ in progress_bar(range(2), 2, "Outer"):
            list(progress_bar(range(2), 2, "Inner"))
    assert "Inner" not in capsys.readouterr().err


def test_ctrl_c_stops_the_refits_and_leaves_the_result_usable(serial, monkeypatch):
    result, calls, original = fit(), [], Procedure.fit

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(Procedure, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        result.value(repeats=2)
    assert len(calls) == 5
    assert_identical([result.value(repeats=2)], serial[:1])


def test_results_survive_pickle(serial):
    result = fit()
    text, tree = str(result.summary()), result.as_tree()
    copy, tree_copy, groups = pickle.loads(pickle.dumps((result, tree, result.subgroups())))
    assert str(copy.summary()) == text
    assert tree_copy.predict(TRIAL).equals(tree.predict())
    assert str(groups) == str(result.subgroups())
    assert_identical([copy.value(repeats=2), copy.stability(4).to_frame()], serial[:2])


@pytest.mark.parametrize("options", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"progress": "yes"}])
def test_bad_settings(options):
    with pytest.raises(MomlError, match=next(iter(options))):
        fit(**options)
