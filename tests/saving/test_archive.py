"""The file format: exact round trips, atomic writes and clear refusals."""

import io
import json
import os
import pickle
import zipfile
from collections import namedtuple
from datetime import date

import numpy as np
import pytest

from moml.errors import MomlError
from moml.saving import archive


def Rule(coef, label="a"):
    return archive.Record("rule", {"coef": coef, "label": label})


def as_stored(value, version):
    return value, version


MATRIX = np.random.default_rng(0).normal(size=(7, 5))
VALUES = [
    *(None, True, 1, -(10**30), 0.1, -0.0, 1.0, float("nan"), -float("inf"), "", "é薬\0\ud800"),
    *(np.float32(0.1), np.float64(2), np.int8(3), np.bool_(True), np.str_("a"), np.str_("")),
    *((), [], {}, ("float", "nan"), ["tuple"], {1: 2, "1": 3, (None, 2.5): [4], np.int64(7): 0}),
    *(MATRIX, MATRIX.T, MATRIX[:0], np.array(2.0), np.array(["a", "bé"]), MATRIX > 0),
    Rule(Rule(MATRIX.astype(">f4")), {False: (1,)}),
]


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, np.ndarray):
        assert (a.dtype, a.shape, a.tobytes("A")) == (b.dtype, b.shape, b.tobytes("A"))
    elif isinstance(a, archive.Record):
        assert_same(vars(a), vars(b))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, tuple | list):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        assert repr(a) == repr(b)


@pytest.fixture
def path(tmp_path):
    archive.write(tmp_path / "rule.moml", Rule(MATRIX), 1)
    return tmp_path / "rule.moml"


def forge(path, value, member=b""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("moml.json", json.dumps({"version": 1, "value": value}))
        file.writestr("0.npy", member)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_values_come_back_exactly_and_give_the_same_bytes(path):
    archive.write(str(path), VALUES, 2)
    before = path.read_bytes()
    value, version = archive.read(str(path), 3, as_stored)
    assert_same(value, VALUES)
    archive.write(path, value, version)
    assert path.read_bytes() == before
    assert {member.date_time[0] for member in zipfile.ZipFile(path).filelist} == {1980}


def test_a_slice_keeps_its_memory_order(path):
    archive.write(path, np.asfortranarray(MATRIX)[1:], 1)
    assert archive.read(path, 1, as_stored)[0].flags.f_contiguous


def test_a_failed_save_changes_nothing(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before, loop = path.read_bytes(), []
    loop.append(loop)
    pair = namedtuple("Pair", "a b")(1, 2)
    for value in ({1}, b"", date(2020, 1, 1), np.array([None]), np.ma.array([1]), pair, len, loop):
        with pytest.raises(MomlError, match="cannot be saved"):
            archive.write(path, Rule(value), 1)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MomlError, match="No space"):
        archive.write(path, 1, 1)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_permissions_are_those_of_any_file_and_survive_a_new_save(path):
    plain = path.with_name("plain")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    mode = path.stat().st_mode
    archive.write(path, 1, 1)
    assert path.stat().st_mode == mode


def test_unusable_paths(tmp_path):
    (tmp_path / "folder").mkdir()
    for bad in (tmp_path / "no" / "rule", tmp_path / "folder", "", None, 3):
        with pytest.raises(MomlError, match="file name"):
            archive.write(bad, 1, 1)
        with pytest.raises(MomlError, match="path"):
            archive.read(bad, 1, as_stored)
    assert os.listdir(tmp_path) == ["folder"]


def test_a_newer_file_asks_for_an_upgrade(path):
    with pytest.raises(MomlError, match="format 1.*Upgrade"):
        archive.read(path, 0, as_stored)


def test_foreign_and_truncated_files(path):
    whole, other = path.read_bytes(), io.BytesIO()
    np.savez(other, a=MATRIX)
    cut = [whole[:end] for end in range(0, len(whole), 13)]
    for content in (pickle.dumps(MATRIX), b"a,b\n1,2\n", other.getvalue(), *cut):
        path.write_bytes(content)
        with pytest.raises(MomlError, match="not a file saved by moml"):
            archive.read(path, 1, as_stored)


def test_no_damaged_byte_gives_a_wrong_value(path):
    whole, refused = path.read_bytes(), 0
    for i, byte in enumerate(whole):
        path.write_bytes(whole[:i] + bytes([byte ^ (1 << i % 8)]) + whole[i + 1 :])
        try:
            assert_same(archive.read(path, 1, as_stored)[0], Rule(MATRIX))
        except MomlError:
            refused += 1
    assert refused > len(whole) / 2


@pytest.mark.parametrize(
    ("value", "member"),
    [
        (["array", "0.npy", [7, 4]], npy(MATRIX)),
        ({"a": 1}, b""),
        (["array", "0.npy"], npy(np.array([None]))),
        (
            ["array", "0.npy"],
            npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"),
        ),
        (["array", "0.npy"], npy(np.zeros(1)).replace(b"}", b"(")),
        (["list", ["array", "0.npy"], ["array", "0.npy"]], npy(MATRIX)),
    ],
    ids=["other shape", "entry", "pickled array", "false shape", "header", "repeated member"],
)
def test_content_that_save_never_writes(path, value, member):
    forge(path, value, member)
    with pytest.raises(MomlError, match="damaged"):
        archive.read(path, 1, as_stored)


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 10**5)
    with pytest.raises(MomlError, match="too large"):
        archive.write(path, np.zeros(10**5), 1)
    forge(path, ["array", "0.npy"], npy(np.zeros(10**5)))
    assert path.stat().st_size < 10**4
    with pytest.raises(MomlError, match="too large"):
        archive.read(path, 1, as_stored)
