"""The stored schema, what a file discloses, and files that do not fit it."""

import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest
from saved_rules import SAVED, schema
from simulated import trial

from moml import MomlError, load, moml
from moml.saving.schema import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::moml.MomlWarning")


def test_the_schema_holds_all_that_the_format_was_released_with():
    released, now = json.loads((SAVED / "format-2" / "schema.txt").read_text()), schema()
    for name, fields in released.items():
        assert fields.items() <= now[name].items()
        kind = KINDS[name]
        needed = {f.name for f in dataclasses.fields(kind.cls) if f.default is f.default_factory}
        assert needed <= {kind.attribute(stored) for stored in fields}


def test_every_field_of_a_saved_class_is_stored_or_known_to_be_left_out():
    left_out = {
        f"{name}.{field.name}"
        for name, kind in KINDS.items()
        for field in dataclasses.fields(kind.cls)
        if field.name not in map(kind.attribute, kind.fields)
    }
    assert left_out == {"Expression.functions"}


def rewritten(path, target, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, change(name, source.read(name)))
    return target


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("rule", ["linear", "gaussian", "overlap", "fbsvm", "owl_ovr"])
def test_any_array_of_the_wrong_shape_is_refused_on_loading(version, rule, tmp_path):
    path = SAVED / f"format-{version}" / f"{rule}.moml"
    with np.load(path) as members:
        arrays = {f"{name}.npy": members[name] for name in members if name != "moml.json"}
    for member, array in arrays.items():
        for wrong in (array[None], array[:-1]) if array.ndim and len(array) > 1 else ():
            buffer = io.BytesIO()
            np.save(buffer, wrong)
            swap = {member: buffer.getvalue()}.get
            with pytest.raises(MomlError, match="damaged"):
                load(rewritten(path, tmp_path / "edited", swap))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"LinearRule"', b'"Unknown"'),
        (b'"nobs"', b'"other"'),
        (b'"reference": 0', b'"reference": 3'),
    ],
)
def test_unknown_kinds_and_fields_and_wrong_values_are_refused(old, new, tmp_path):
    path = SAVED / "format-2" / "linear.moml"
    with pytest.raises(MomlError, match="damaged"):
        load(rewritten(path, tmp_path / "edited", lambda _, content: content.replace(old, new)))


def numbers_in(path):
    with np.load(path) as members:
        found = [members[name].ravel() for name in members if name != "moml.json"]
    floats = []
    with zipfile.ZipFile(path) as archive:
        text = archive.read("moml.json").decode()
    json.loads(text, parse_float=lambda one: floats.append(float(one)))
    return np.concatenate([*found, floats]), text


@pytest.mark.parametrize("kernel", ["linear", "auto"])
def test_a_file_holds_no_row_label_outcome_or_extreme(kernel, tmp_path):
    data = trial(300).rename(lambda i: f"MRN{i}").assign(lab=lambda d: np.exp(d.x4))
    data.loc["MRN41", "y"] = 987.654
    fit = moml("y ~ ns(x1, 3) + bs(x2, 4) + cr(x3, 3) + lab", data, treatment="arm", kernel=kernel)
    fit.save(tmp_path / "open", allow_patient_data=True)
    assert "MRN41" in str(fit.summary()) and "MRN41" in str(load(tmp_path / "open").summary())
    for rule in (fit, load(tmp_path / "open")):
        rule.save(tmp_path / "rule")
        numbers, text = numbers_in(tmp_path / "rule")
        assert "MRN" not in text and "987.6" not in text
        extremes = data[["x1", "x2", "x3", "lab", "y"]].agg(["min", "max"]).to_numpy().ravel()
        assert not np.isclose(numbers[:, None], extremes, rtol=1e-7, atol=0).any()
