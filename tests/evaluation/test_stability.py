from dataclasses import replace

import numpy as np
import pytest

from moml import MomlError, datasets, load, moml
from moml.evaluation.stability import halves

TRIAL = datasets.simulate(1, n=800).assign(group=list("abcd") * 200)


@pytest.fixture(scope="module")
def fit():
    return moml("y ~ x1 + x2 + x3 + x4 + group", TRIAL, treatment="arm", propensity="~ 1")


def test_true_terms_are_stable_and_noise_is_not(fit):
    shares = fit.stability(12)
    assert list(shares.index) == ["x1", "x2", "x3", "x4", "group"]
    assert shares[:2].min() > 0.9
    assert shares[2:].mean() < 0.4
    assert shares.equals(fit.stability(12))


def test_a_kernel_rule_is_resampled_with_its_screening():
    trial = datasets.simulate(5, n=1000)
    kernel = moml("y ~ x1 + x2 + x3 + x4", trial, treatment="arm", kernel="gaussian")
    shares = kernel.stability(4)
    assert shares[:2].min() > shares[2:].max()


def test_halves_are_even_in_each_arm_and_seeded(fit):
    study = fit._analysis.refits.prepared.study
    masks = halves(study, 5, seed=0)
    assert len({mask.tobytes() for mask in masks}) == 5
    for mask in masks:
        assert np.abs(2 * np.bincount(study.arm[mask]) - np.bincount(study.arm)).max() <= 1
    assert not np.array_equal(masks, halves(study, 5, seed=1))


def test_clusters_stay_whole(fit):
    study = replace(fit._analysis.refits.prepared.study, cluster=np.arange(800) % 40)
    for mask in halves(study, 4, seed=0):
        assert not set(study.cluster[mask]) & set(study.cluster[~mask])
        assert mask.sum() == 400


def test_what_cannot_be_resampled_is_refused(fit, tmp_path):
    rare = TRIAL.drop(TRIAL.index[TRIAL.arm == 1][3:])
    with pytest.raises(MomlError, match="arm 1 with 1 outcomes"):
        moml("y ~ x1", rare, treatment="arm", propensity="~ 1", cv=2).stability()
    with pytest.raises(MomlError, match="resamples"):
        fit.stability(0)
    fit.save(tmp_path / "rule")
    with pytest.raises(MomlError, match="saved rule"):
        load(tmp_path / "rule").stability()
