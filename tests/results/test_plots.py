import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from moml import MomlError, datasets, load, moml
from moml.optimise.losses import simplex
from moml.results.plots import KINDS, patients, style

matplotlib.use("Agg")
TRIAL = datasets.simulate(1, n=300).assign(sex=["f", "m"] * 150)
NAMES = {1: "_first", 2: r"$\bad{ and $", 3: "third arm, which has a rather long name"}


def fit(data=TRIAL, **options):
    return moml("y ~ x1 + x2 + x3 + sex", data, treatment="arm", **options)


def axes():
    return Figure().subplots()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def three():
    return fit()


@pytest.fixture(scope="module", params=[2, 3, 10])
def awkward(request):
    data = datasets.simulate(3, n=600).assign(sex=["f", "m"] * 300)
    data = data[data.arm <= request.param]
    return fit(data.assign(arm=data.arm.map(lambda arm: NAMES.get(arm, f"arm {arm}"))))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "balance"])
def test_every_plot_is_labelled_and_fits_its_figure(awkward, kind):
    ax = awkward.plot(kind)
    ax.figure.draw_without_rendering()
    drawn, page = ax.figure.get_tightbbox(), ax.figure.bbox_inches.padded(0.01)
    assert page.contains(*drawn.min) and page.contains(*drawn.max)
    assert ax.get_xlabel() and (ax.get_ylabel() or kind == "value")
    if kind in ("rule", "coef"):
        assert "_first" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("kind", KINDS)
def test_given_axes_are_used_and_no_figure_is_opened(three, kind):
    ax = axes()
    assert three.plot(kind, ax) is ax
    assert ax.has_data() and not plt.get_fignums()


def test_value_draws_the_table(three):
    lines = three.plot(ax=axes(), level=0.8).lines[1:]
    table = three.value(level=0.8)
    assert np.allclose([line.get_xdata() for line in lines[::2]], table[["lower", "upper"]])
    assert np.allclose([line.get_xdata()[0] for line in lines[1::2]], table.estimate)
    assert [line.get_color() for line in lines[5::2]] == list(style.COLOURS[:3])


def test_rule_draws_each_patient_in_their_arms_colour(three):
    ax = three.plot("rule", axes())
    assert {ax.get_xlabel(), ax.get_ylabel()} == {"x1", "x2"}
    for points in ax.collections:
        arm = style.COLOURS.index(to_hex(points.get_facecolor()[0])) + 1
        given = TRIAL[three.predict() == arm][[ax.get_xlabel(), ax.get_ylabel()]]
        assert np.allclose(points.get_offsets(), given)
    for name in ("x1", "sex", "best"):
        bars = three.plot("rule", axes(), covariates=name).containers
        assert [sum(bar.datavalues) for bar in bars] == list(np.bincount(three.predict())[1:])


def test_simplex_points_give_back_the_scores(three):
    points = np.concatenate([c.get_offsets() for c in three.plot("simplex", axes()).collections])
    scores = np.sort(np.asarray(points) @ simplex(3).T, axis=0)
    assert np.allclose(scores, np.sort(three.decision_function(), axis=0))


def test_a_large_study_is_sampled_and_says_so(three):
    new = TRIAL.sample(60_000, replace=True, random_state=0)
    for kind in ("rule", "simplex"):
        ax = three.plot(kind, axes(), new=new)
        assert sum(len(c.get_offsets()) for c in ax.collections) == patients.MOST_POINTS
        assert ax.get_title("left") == "A random 3,000 of 60,000 patients"


def test_fifty_arms_all_look_different():
    assert len({tuple(style.look(j).values()) for j in range(50)}) == 50


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"method": "owl_ovo"}, {"coef", "path"}),
        ({"method": "fbsvm", "lam": 0.01}, {"coef", "path", "tuning"}),
        ({"method": "qlearning"}, set()),
        ({"kernel": "gaussian"}, {"coef", "path"}),
        ({"lam": 1e3}, {"path", "tuning"}),
    ],
)
def test_other_methods_draw_or_say_why_not(options, refused):
    result = fit(**options)
    for kind in KINDS:
        if kind in refused:
            with pytest.raises(MomlError):
                result.plot(kind)
            assert not plt.get_fignums()
        else:
            assert result.plot(kind, axes()).has_data()


def test_a_saved_rule_draws_what_needs_no_patients(three, tmp_path):
    three.save(tmp_path / "rule")
    saved = load(tmp_path / "rule")
    for kind in ("value", "coef", "path", "tuning"):
        assert saved.plot(kind, axes()).has_data()
    for kind in ("rule", "ratio", "simplex"):
        assert saved.plot(kind, axes(), new=TRIAL).has_data()
    for kind in ("rule", "ratio", "simplex", "overlap", "balance"):
        with pytest.raises(MomlError, match="saved rule"):
            saved.plot(kind)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("pie", {}, "kind='pie'"),
        ("coef", {"level": 0.9}, "no options"),
        ("rule", {"ax": "x1"}, "by name"),
        ("rule", {"covariates": ["x1", "x2", "x3"]}, "one or two"),
        ("rule", {"covariates": "weight"}, "weight"),
        ("rule", {"new": TRIAL.assign(x1=np.nan)}, "No patient"),
        ("ratio", {"scale": "odds"}, "scale="),
    ],
)
def test_bad_options(three, kind, options, message):
    with pytest.raises(MomlError, match=message):
        three.plot(kind, **options)
