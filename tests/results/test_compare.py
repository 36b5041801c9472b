import pickle

import numpy as np
import pandas as pd
import pytest

from moml import MomlError, compare, datasets, load, moml

TRIAL = datasets.simulate(1, n=300).assign(site=np.arange(300) // 5, w=1 + np.arange(300) % 3)


def fit(formula="y ~ x1 + x2", data=TRIAL, **options):
    return moml(formula, data, treatment="arm", **{"propensity": "~ 1"} | options)


@pytest.fixture(scope="module")
def fits():
    return {"noise": fit("y ~ x3"), "signal": fit("y ~ x1 + x2 + x3"), "half": fit("y ~ x1")}


@pytest.mark.parametrize("estimator", ["doubly_robust", "ipw"])
def test_the_scoring_fit_has_its_own_value(fits, estimator):
    table = compare(fits, 2, estimator=estimator).tidy()
    own = fits["signal"].value(estimator=estimator, repeats=2).loc["rule"]
    first = fits["signal"].value(estimator=estimator, repeats=1).estimate["rule"]
    row = table.loc["signal"]
    assert [row.validation, row.se, row.lower] == pytest.approx([own.estimate, own.se, own.lower])
    assert row.validation_sd == pytest.approx(np.std([first, 2 * own.estimate - first], ddof=1))
    assert list(table.validation.sort_values().index) == ["noise", "half", "signal"]


def test_values_match_refits_made_by_hand():
    big, small = (
        fit(propensity={1: 1 / 3, 2: 1 / 3, 3: 1 / 3}),
        fit("y ~ x1", lam=0.01, reward="raw"),
    )
    fold, chosen, inside = big.held_out.fold, [], []
    for f in range(5):
        rest = TRIAL[fold != f]
        # The shares of the whole trial, which is what the refits in compare() weight by.
        shares = TRIAL.arm.value_counts(normalize=True).to_dict()
        part = fit("y ~ x1", rest, lam=0.01, reward="raw", propensity=shares)
        chosen.append(part.predict(TRIAL[fold == f]))
        inside.append(rest.y[part.predict() == rest.arm].mean())
    row = compare({"big": big, "small": small}, 1, estimator="ipw").tidy().loc["small"]
    assert row.validation == pytest.approx(
        TRIAL.y[pd.concat(chosen)[TRIAL.index] == TRIAL.arm].mean()
    )
    assert row.training == pytest.approx(np.mean(inside))


def test_differences_are_paired_and_shares_are_the_rules(fits):
    result = compare(fits, 1)
    table, pairs = result.tidy(), result.differences()
    for (a, b), row in pairs.iterrows():
        assert row.gain == pytest.approx(table.validation[a] - table.validation[b])
    assert pairs.upper["noise", "signal"] < 0
    shares = fits["half"].predict().value_counts(normalize=True)
    assert result.shares().loc["half"][shares.index].tolist() == pytest.approx(shares.tolist())
    backwards = compare(dict(reversed(fits.items())), 1).differences()
    assert backwards.lower["signal", "noise"] == pytest.approx(-pairs.upper["noise", "signal"])


def test_the_order_of_rows_and_arms_does_not_matter():
    options = {"cluster": "site", "weights": "w", "cost": {1: 0.5}}
    turned = TRIAL.sample(frac=1, random_state=1)
    turned["arm"] = pd.Categorical(turned.arm, [3, 1, 2])
    result = compare({"a": fit(**options), "b": fit(data=turned, **options)}, 2)
    for table in (result.tidy(), result.shares()):
        assert table.loc["a"].tolist() == pytest.approx(table.loc["b"].tolist())
    assert result.differences().gain.iloc[0] == 0


def test_a_gain_is_positive_for_the_better_fit_when_lower_is_better():
    pair = {"signal": fit("-y ~ x1 + x2", maximize=False), "noise": fit("-y ~ x3", maximize=False)}
    result = compare(pair, 1)
    assert result.tidy().validation.idxmin() == "signal"
    assert result.differences().lower.iloc[0] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": TRIAL.iloc[1:]}, "different patients: 299 and 300"),
        ({"data": TRIAL.set_axis(TRIAL.index + 1)}, "indexes"),
        ({"data": TRIAL.assign(arm=TRIAL.arm + 1)}, "different arms"),
        ({"data": TRIAL.assign(arm=TRIAL.arm % 3 + 1)}, "arms that patients received"),
        ({"formula": "y + 1 ~ x1"}, "the outcome"),
        ({"maximize": False}, "maximize="),
        ({"cost": {1: 1}}, "cost="),
        ({"weights": "w"}, "weights="),
        ({"cluster": "site"}, "cluster="),
    ],
)
def test_fits_of_different_questions_are_refused(fits, change, message):
    with pytest.raises(MomlError, match=message):
        compare({"a": fits["signal"], "b": fit(**change)})


def test_bad_arguments(fits, tmp_path):
    fits["half"].save(tmp_path / "rule")
    for given, message in [
        ({}, "names and fits"),
        (list(fits.values()), "names and fits"),
        ({"a": 1}, "result of moml"),
        ({"a": load(tmp_path / "rule")}, "saved rule"),
    ]:
        with pytest.raises(MomlError, match=message):
            compare(given)
    with pytest.raises(MomlError, match="repeats"):
        compare(fits, 0)


def test_it_displays_and_pickles(fits):
    result = compare({"<b>&": fits["signal"], "50%": fits["half"]}, 2)
    assert "&lt;b&gt;&amp;" in result._repr_html_()
    assert r"50\%" in result._repr_latex_()
    assert max(map(len, str(result).splitlines())) <= 80
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "Paired" not in str(compare({"only": fits["half"]}, 1))
