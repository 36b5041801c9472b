import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from moml import MomlError, datasets, load, moml
from moml.learners.imitation import round_cut


def study(n=900, seed=0):
    """Arm a is best over 60; below that, b for women and c for men."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.integers(30, 90, n),
            "sex": rng.choice(["f", "m"], n),
            "race": rng.integers(1, 4, n),
            "egfr": rng.uniform(10, 100, n),
            "arm": rng.choice(list("abc"), n),
            "w": rng.uniform(0.5, 2, n),
            "site": rng.integers(60, size=n),
        },
        index=rng.permutation(n) + 1000,
    )
    data["best"] = np.where(data.age > 60, "a", np.where(data.sex == "f", "b", "c"))
    return data.assign(y=3.0 * (data.arm == data.best) + rng.normal(size=n))


DATA = study()


def fit(formula="y ~ age + sex + C(race)", data=DATA, **options):
    return moml(formula, data, treatment="arm", **options)


@pytest.fixture(scope="module")
def plain():
    return fit()


def test_baseline_matches_pandas(plain):
    table = (
        plain.subgroups().baseline().set_index(["variable", "level", "recommended"]).sort_index()
    )
    groups = DATA.groupby(plain.predict())
    assert table.loc["age", ""]["mean"].tolist() == pytest.approx(groups.age.mean().tolist())
    assert table.loc["age", ""].sd.tolist() == pytest.approx(groups.age.std().tolist())
    assert table.loc["race", "2"].n.tolist() == groups.race.agg(lambda r: sum(r == 2)).tolist()
    women = groups.sex.agg(lambda s: np.mean(s == "f"))
    assert table.loc["sex", "f"].share.tolist() == pytest.approx(women.tolist())


def test_other_columns_and_their_gaps_can_be_described():
    data = DATA.assign(egfr=DATA.egfr.mask(DATA.race == 1))
    result = fit(data=data)
    table = result.subgroups("egfr").baseline()
    assert table.n[table.level == "(missing)"].sum() == (DATA.race == 1).sum()
    assert table.n.sum() == len(DATA)
    with pytest.raises(MomlError, match="egrf"):
        result.subgroups(["egrf"])


def test_outcomes_match_weighted_least_squares():
    result = fit(weights="w", cost={"a": 0.1})
    chance = result.propensity.probabilities
    for (recommended, received), row in result.subgroups().outcomes().iterrows():
        cell = DATA[(result.held_out.recommended == recommended) & (DATA.arm == received)]
        weight = cell.w / chance[received][cell.index]
        found = sm.WLS(cell.y, np.ones(len(cell)), weight).fit(cov_type="HC1")
        assert row.tolist() == pytest.approx([len(cell), found.params.iloc[0], found.bse.iloc[0]])


def test_outcomes_are_weighted_for_dropout():
    data = study(6000)
    data["y"] += data.egfr / 10
    seen = np.random.default_rng(1).random(len(data)) < 1 / (1 + np.exp((data.egfr - 60) / 25))
    result = fit("y ~ age + sex", data.assign(y=data.y.where(seen)), adjust="~ egfr")
    truth = data.y.groupby([result.held_out.recommended, data.arm])
    error = result.subgroups().outcomes().estimate.to_numpy() - truth.mean().to_numpy()
    assert abs(error.mean()) < 0.15 < 0.7 < data.y.mean() - data.y[seen].mean()


def test_the_tree_recovers_the_truth_and_does_what_it_prints(plain):
    tree, new = plain.as_tree(2), study(seed=1)
    chosen = tree.predict(new)
    assert (chosen == new.best).mean() > 0.9
    assert tree.agreement == pytest.approx((tree.predict(DATA) == plain.predict()).mean())
    assert tree.predict().equals(tree.predict(DATA))
    covered = 0
    for leaf in tree.tidy().itertuples():
        query = leaf.condition.replace("is not m", "!= 'm'").replace("is m", "== 'm'")
        assert set(chosen[new.eval(query)]) == {leaf.arm}
        covered += new.eval(query).sum()
    assert covered == len(new)


def test_the_tree_is_in_the_covariates_own_units():
    shifted = DATA.assign(age=1e-9 * (DATA.age + 1000))
    tree, usual = (
        fit("y ~ ns(age, 4) + sex", shifted).as_tree(),
        fit("y ~ ns(age, 4) + sex").as_tree(),
    )
    assert (tree.predict() == usual.predict()).mean() > 0.97
    assert "ns(" not in str(tree) and "age > 1.06" in str(tree)


def test_the_tree_respects_eligibility_and_gaps():
    tree = fit(eligible={"a": "egfr > 30"}).as_tree()
    new = study(seed=2).astype({"age": float})
    new.iloc[0, 0] = np.nan
    chosen = tree.predict(new)
    assert chosen.index.equals(new.index)
    assert chosen.isna().tolist() == [True] + [False] * 899
    assert "a" not in set(chosen[new.egfr <= 30])
    assert "if not eligible" in str(tree)
    assert tree.predict(new.iloc[:0]).empty


def test_the_tree_imputes_as_the_rule_does():
    data = DATA.assign(age=DATA.age.mask(DATA.site < 6), sex=DATA.sex.mask(DATA.site > 55))
    tree = fit(data=data, missing="impute").as_tree(3)
    assert tree.predict(data).equals(tree.predict())
    assert tree.predict(data).notna().all()
    assert f"A missing age counts as {data.age.median():g}." in str(tree)


def test_the_trees_value_is_near_the_truth_and_beside_the_rules(plain):
    tree, new = plain.as_tree(), study(20_000, seed=3)
    table = tree.value()
    assert table.lower["tree"] < 3 * (tree.predict(new) == new.best).mean() < table.upper["tree"]
    assert table.estimate["full rule"] == pytest.approx(plain.value().estimate["rule"])
    assert plain.as_tree(1).value().gain_upper["full rule"] < 0


def test_a_tree_of_noise_gains_nothing_out_of_sample():
    gains = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(200, 16))).add_prefix("x")
        data["arm"] = rng.integers(2, size=200)
        tree = fit("x0 ~ .", data, lam=1e-4, penalty="l2", propensity="~ 1").as_tree(6)
        gains.append(tree.value().gain["observed"])
    assert np.mean(gains) < 0.08


def test_a_constant_rule_is_one_leaf():
    result = fit("y + 9 * (arm == 'b') ~ egfr", lam=100)
    assert result.as_tree().tidy()[["condition", "arm"]].values.tolist() == [["everyone", "b"]]
    assert "Recommended to nobody: a, c." in str(result.subgroups())


def test_rounding_a_cut_moves_few_patients():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = (rng.normal(size=400) + rng.normal(scale=5)) * 10 ** rng.uniform(-12, 12)
        left = int(rng.integers(8, 392))
        assert abs((values <= round_cut(values, left)).sum() - left) <= 2
    assert round_cut(np.array([63.0, 65, 65, 66, 70]), 3) == 65


def test_labels_stay_text_and_saved_rules_refuse(plain, tmp_path):
    result = fit(data=DATA.replace({"arm": {"a": "<i>a_1"}}), cluster="site")
    for report in (result.subgroups(), result.as_tree()):
        assert "&lt;i&gt;a_1" in report._repr_html_()
        assert "a_1" not in report._repr_latex_()
        assert max(map(len, str(report).splitlines())) <= 80
    plain.save(tmp_path / "rule")
    for member in ("subgroups", "as_tree"):
        with pytest.raises(MomlError, match="saved rule"):
            getattr(load(tmp_path / "rule"), member)()
    with pytest.raises(MomlError, match="depth"):
        plain.as_tree(0)


def test_the_tree_reports_the_full_rules_own_interval_and_exports():
    fit = moml("y ~ x1 + x2", datasets.simulate(1), treatment="arm")
    tree = fit.as_tree()
    assert tree.value().upper["full rule"] == pytest.approx(fit.value().upper["rule"])
    assert "tabular" in tree.as_latex() and "<table" in fit.subgroups().as_html()
