"""Saving and loading whole rules."""

import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from saved_rules import PLAIN, RULES, SAVED, fitted, patients, results

from moml import MomlError, load, moml

pytestmark = pytest.mark.filterwarnings("ignore::moml.MomlWarning")


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.moml")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_files_of_every_release_open(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    rule, new = load(path), pd.read_csv(path.with_name("patients.csv"))
    found = results(rule, new)
    if path.match("format-1/raw.moml"):
        # Format 1 gave no answer for a gap in x2, which this rule does not use.
        assert "x2" not in rule.selected and "missing" not in found["predict"]
        found = results(rule, new.mask(new.x2.isna(), axis=0))
    for name, values in expected.pop("numbers").items():
        np.testing.assert_allclose(found["numbers"][name], values, rtol=1e-7, atol=1e-9)
    assert found.pop("summary").split() == expected.pop("summary").split()
    assert expected.items() <= found.items()


@pytest.mark.parametrize("name", RULES)
def test_a_loaded_rule_is_identical(name, tmp_path):
    fit, new = fitted(name), patients(30, 2)
    fit.save(tmp_path / "rule.moml", allow_patient_data=name == "exact")
    for copy in (load(tmp_path / "rule.moml"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_equal(results(copy, new), results(fit, new))
        pd.testing.assert_frame_equal(copy.glance(), fit.glance())
        pd.testing.assert_frame_equal(copy.tuning, fit.tuning)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "rule.moml"
    fitted("linear").save(path)
    return path


def test_loads_in_a_new_process(path):
    code = "import sys, moml; print(moml.load(sys.argv[1]).value().estimate.sum())"
    printed = subprocess.run(
        [sys.executable, "-c", code, path], capture_output=True, check=True
    ).stdout
    assert float(printed) == load(path).value().estimate.sum()


@pytest.mark.parametrize(
    "use",
    [
        lambda rule: rule.predict(),
        lambda rule: rule.held_out,
        lambda rule: rule.propensity,
        lambda rule: rule.value(repeats=3),
        lambda rule: rule.stability(),
        lambda rule: rule.subgroups(),
    ],
)
def test_what_needs_the_fitted_rows_says_so(path, use):
    with pytest.raises(MomlError, match="rows that were fitted"):
        use(load(path))


def test_the_file_does_not_grow_with_the_patients(tmp_path):
    moml(PLAIN, patients(3000, 0), treatment="arm", kernel="gaussian").save(tmp_path / "rule")
    with np.load(tmp_path / "rule") as members:
        assert (
            max(max(members[name].shape, default=0) for name in members if name != "moml.json")
            < 100
        )


def test_an_exact_kernel_needs_consent(tmp_path):
    with pytest.raises(MomlError, match="allow_patient_data=True"):
        fitted("exact").save(tmp_path / "rule.moml")
    assert not list(tmp_path.iterdir())


def test_a_users_function_cannot_be_saved(tmp_path):
    def twice(x):
        return 2 * x

    fit = moml("y ~ twice(x1)", patients(100, 0), treatment="arm")
    with pytest.raises(MomlError, match="twice"):
        fit.save(tmp_path / "rule.moml")


def test_code_in_a_saved_formula_is_not_run(path, tmp_path):
    marker, edited = tmp_path / "ran", tmp_path / "edited.moml"
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            code = f"open('{marker}', 'w')".encode()
            target.writestr(name, source.read(name).replace(b"log(egfr)", code))
    with pytest.raises(MomlError):
        load(edited).predict(patients(5, 1))
    assert not marker.exists()
