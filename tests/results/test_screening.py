"""The paper's screening of incomplete covariates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ttest_ind

from moml import MomlError, datasets, moml, screen_missing

FORMULA = "y ~ whole + sparse + telling + idle"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 6)), index=np.arange(200) // 2)
    frame.columns = ["y", "whole", "sparse", "telling", "idle", "other"]
    row = np.arange(200)
    return frame.assign(
        sparse=frame["sparse"].mask(frame.y < 1),
        telling=frame.telling.mask(frame.y > 0.8),
        idle=frame.idle.mask(row % 4 == 0),
        other=frame.other.mask(row % 2 == 0),
    )


def test_each_branch_of_the_procedure(frame):
    before = frame.copy()
    report = screen_missing(FORMULA, frame)
    assert report.table.kept.to_dict() == {
        "whole": True, "sparse": False, "telling": True, "idle": False,
    }  # fmt: skip
    for name in ("telling", "idle"):
        gap = frame[name].isna()
        assert report.table.p_value[name] == pytest.approx(
            ttest_ind(frame.y[gap], frame.y[~gap])[1]
        )
    expected = frame.dropna(subset="telling").drop(columns=["sparse", "idle"])
    pd.testing.assert_frame_equal(report.data, expected)
    pd.testing.assert_frame_equal(frame, before)
    assert report.formula == "y ~ whole + telling"


def test_exactly_the_limit_is_tested_and_more_is_not(frame):
    for missing, kept in ((140, True), (141, False)):
        data = frame.assign(whole=frame.whole.mask(frame.y.rank() <= missing))
        assert screen_missing("y ~ whole", data).table.kept["whole"] == kept


def test_terms_go_with_their_columns(frame):
    frame = frame.rename(columns={"whole": "body mass"})
    report = screen_missing("y ~ `body mass` * idle + I(telling^2) + exp(sparse)", frame)
    assert report.formula == "y ~ `body mass` + I(telling^2)"
    dotted = screen_missing("y ~ .", frame.assign(blank=np.nan))
    assert (dotted.formula, list(dotted.data)) == ("y ~ .", ["y", "body mass", "telling"])


def test_a_baseline_stays_and_so_do_rows_without_an_outcome(frame):
    frame.iloc[1, 0] = np.nan
    report = screen_missing("y - idle ~ idle + whole", frame)
    assert report.table.kept.all()
    assert len(report.data) == 150 and report.data.y.isna().sum() == 1


def test_text_and_polars_give_the_same_decisions(frame):
    expected = screen_missing(FORMULA, frame).table
    typed = frame.assign(idle=[repr(v) if v == v else "." for v in frame.idle.tolist()])
    pd.testing.assert_frame_equal(screen_missing(FORMULA, typed).table, expected)
    pd.testing.assert_frame_equal(screen_missing(FORMULA, pl.from_pandas(frame)).table, expected)


def test_the_report_displays(frame):
    report = screen_missing("y ~ .", frame.rename(columns={"idle": "<b>"}))
    text = str(report)
    assert f"2 of 5 covariates and {len(report.data)} of 200 rows" in text
    assert "confounder" in text and max(map(len, text.splitlines())) <= 80
    assert "&lt;b&gt;" in report._repr_html_()
    assert "No covariate has a missing value" in str(screen_missing("y ~ whole", frame))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ wohle", {}, "wohle"),
        ("y ~ 1", {}, "no covariate"),
        ("Surv(y, whole) ~ idle", {}, "censored"),
        (FORMULA, {"max_missing": 70}, "max_missing=70"),
    ],
)
def test_bad_input_is_named(frame, formula, options, message):
    with pytest.raises(MomlError, match=message):
        screen_missing(formula, frame, **options)


def test_the_diabetes_cohort_is_cleaned_as_described_and_can_be_fitted():
    covariates = "age + gender + ethnicity + bmi + hdl + ldl + smoking"
    report = screen_missing(f"hba1c_change ~ {covariates}", datasets.diabetes())
    assert report.formula == "hba1c_change ~ age + gender + bmi + hdl + ldl"
    assert 200 < len(report.data) < 260
    fit = moml(report.formula, report.data, treatment="therapy", maximize=False)
    assert fit.nobs == len(report.data)
