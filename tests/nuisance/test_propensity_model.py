"""Each member of `fit.propensity.model` agrees with the fit, or is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from simulated import trial

from moml import MomlError, moml

DESIGNS = {
    "plain": {},
    "weights": {"weights": "w"},
    "cluster": {"cluster": "ward"},
    "eligible": {"eligible": {"C": "x1 > 0"}},
    "first-arm": {"eligible": {"A": "x1 > 0"}, "weights": "w", "cluster": "ward"},
}


def unconfounded(seed, design, n=400):
    """Simulated arms that depend on the covariates only through eligibility."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), 7 + 2 * np.arange(n), ["x1", "x2", "y"])
    data = data.assign(w=np.exp(rng.normal(size=n)), ward=np.arange(n) % 50)
    draws = rng.random((n, 3))
    if "cluster" in DESIGNS[design]:
        draws = draws[data.ward]
        data[["x1", "x2"]] += 2 * rng.normal(size=(50, 2))[data.ward]
    for arm in DESIGNS[design].get("eligible", ()):
        draws[data.x1 <= 0, "ABC".index(arm)] = -1
    return data.assign(arm=np.array(list("ABC"))[draws.argmax(axis=1)])


def propensity(data, formula="y ~ x1 + x2", **settings):
    return moml(formula, data, treatment="arm", lam=1, **settings).propensity


pytestmark = pytest.mark.filterwarnings("ignore::moml.MomlWarning")


@pytest.mark.parametrize("design", DESIGNS)
def test_members_agree_with_the_probabilities(design):
    data = unconfounded(0, design)
    found = propensity(data, **DESIGNS[design])
    result, chance = pickle.loads(pickle.dumps(found.model)), found.probabilities
    received, best = pd.get_dummies(data.arm), chance.idxmax(axis=1)
    weight = data.w / data.w.mean() if "weights" in DESIGNS[design] else 1
    np.testing.assert_allclose(result.predict(), chance, atol=1e-10)
    np.testing.assert_allclose(result.resid_response, received - chance, atol=1e-10)
    np.testing.assert_array_equal(
        result.pred_table(), received.T.astype(int) @ np.eye(3)[chance.to_numpy().argmax(axis=1)]
    )
    assert result.resid_misclassified.equals((best != data.arm).astype(float))
    assert result.llf == pytest.approx((weight * np.log((chance * received).sum(axis=1))).sum())
    assert result.llr == pytest.approx(2 * (result.llf - result.llnull)) and result.llr > 0
    for table in (result.params, result.bse, result.tvalues, result.pvalues):
        assert list(table) == ["B", "C"] and list(table.index) == ["Intercept", "x1", "x2"]
    p = result.pvalues.C.x2
    assert result.t_test("yC_x2 = 0").pvalue == pytest.approx(p)
    assert result.wald_test("yC_x2 = 0", scalar=True).pvalue == pytest.approx(p)
    assert result.conf_int(p).loc["C", "x2"].abs().min() == pytest.approx(0, abs=1e-8)
    assert "C against A" in str(result.summary()) and str(result.summary2()) == str(
        result.summary()
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_every_member_answers_or_is_refused_by_name(design):
    result = propensity(unconfounded(0, design), **DESIGNS[design]).model
    refused = set()
    for owner in (result, result.model):
        for name in (name for name in dir(owner) if not name.startswith("_")):
            try:
                member = getattr(owner, name)
                if callable(member):
                    member()
            except MomlError as error:
                assert name in str(error)
                refused.add(name)
            except TypeError as error:
                assert "required positional" in str(error)
    assert {"get_influence", "score_test", "fit", "initialize"} <= refused
    assert ("aic" in refused) == bool({"weights", "cluster"} & set(DESIGNS[design]))
    assert ("fittedvalues" in refused) == ("eligible" in DESIGNS[design])
    assert ("get_margeff" in refused) == (design != "plain")


def test_a_plain_study_matches_statsmodels():
    data = trial(2000, confounding=0.05).assign(x2=lambda d: 2e9 + 1e5 * d.x2)
    result = propensity(data).model
    design = sm.add_constant(data[["x1"]].assign(x2=(data.x2 - 2e9) / 1e5))
    peer = sm.MNLogit(data.arm, design).fit(disp=False, cov_type="HC0")
    for name in ("llf", "llnull", "llr_pvalue", "prsquared", "aic", "bic"):
        assert getattr(result, name) == pytest.approx(getattr(peer, name), rel=5e-3)
    np.testing.assert_allclose(result.pvalues[1:], peer.pvalues[1:], atol=2e-3)
    np.testing.assert_allclose(result.fittedvalues, design @ peer.params, atol=1e-3)
    np.testing.assert_allclose(
        result.get_margeff().margeff[0], peer.get_margeff().margeff[0], atol=1e-4
    )
    new = data[["x2", "y", "x1"]].tail(3)
    np.testing.assert_allclose(result.predict(new), peer.predict()[-3:], atol=1e-4)
    with pytest.raises(MomlError, match="x2"):
        result.predict(new[["x1"]])


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("cluster", [None, "ward"])
def test_errors_match_a_weighted_robust_glm(cluster):
    data = unconfounded(1, "weights", 2000).query("arm != 'C'")
    result = propensity(data, weights="w", cluster=cluster).model
    robust = (
        {"cov_type": "cluster", "cov_kwds": {"groups": data.ward}}
        if cluster
        else {"cov_type": "HC0"}
    )
    design = sm.add_constant(data[["x1", "x2"]])
    peer = sm.GLM(data.arm == "B", design, sm.families.Binomial(), var_weights=data.w).fit(**robust)
    np.testing.assert_allclose(result.params.B, peer.params, atol=1e-3)
    np.testing.assert_allclose(result.bse.B, peer.bse, rtol=5e-3)


def test_weights_clusters_and_eligibility_together_match_r():
    """R's survival::coxph as a conditional logit on the open arms, its variance times 50 / 49."""
    data = unconfounded(3, "eligible", 2000)
    result = propensity(data, weights="w", cluster="ward", **DESIGNS["eligible"]).model
    params = [[-0.0931, 0.0848, -0.0790], [0.1137, -0.1786, -0.0635]]
    errors = [[0.0822, 0.0810, 0.0842], [0.2032, 0.2178, 0.1074]]
    np.testing.assert_allclose(result.params.T, params, atol=5e-4)
    np.testing.assert_allclose(result.bse.T, errors, atol=5e-4)


def test_a_real_association_is_found_with_weights_and_clusters():
    data = trial(400, confounding=0.7).assign(w=lambda d: 1 + d.x3.abs(), ward=np.arange(400) % 20)
    assert propensity(data, weights="w", cluster="ward").model.llr_pvalue < 0.01


@pytest.mark.parametrize("design", ["weights", "cluster", "eligible"])
def test_tests_keep_their_size(design):
    results = [
        propensity(unconfounded(seed, design), **DESIGNS[design]).model for seed in range(60)
    ]
    overall = np.array([result.llr_pvalue for result in results])
    assert np.mean([result.pvalues[1:] < 0.05 for result in results]) < 0.12
    assert (overall < 0.05).mean() < 0.12 and 0.38 < overall.mean() < 0.62


def test_coefficients_on_which_the_data_are_silent_are_not_significant():
    data = unconfounded(0, "eligible").assign(old=lambda d: d.x1 > 0)
    data["rare"] = (data.arm != "B") & (data.x2 > 2)
    result = propensity(data, "y ~ old + rare", **DESIGNS["eligible"]).model
    assert result.pvalues.C.iloc[1] > 0.5 and result.pvalues.B.iloc[2] > 0.05
    with pytest.raises(MomlError, match="predict"):
        result.predict([[1, 0, 0]])


def test_summary_works_with_eligibility_alone():
    result = propensity(unconfounded(0, "eligible"), "y ~ 1", **DESIGNS["eligible"]).model
    assert result.llr == pytest.approx(0, abs=1e-6) and "Intercept" in str(result.summary())


def test_labels_stay_text():
    data = trial(300).replace({"arm": {"B": "B <5% & b"}})
    result = propensity(data).model
    for summary in (result.summary(), result.summary2(), result.get_margeff().summary()):
        assert "B &lt;5% &amp; b" in summary.as_html()
        assert r"B \textless{}5\% \& b" in summary.as_latex()
