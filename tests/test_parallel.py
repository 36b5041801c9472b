import os
import pickle
import signal
import time

import joblib
import pandas as pd
import pytest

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
