"""A file for nested values and arrays, which runs no code when it is read.

It is a zip archive. `moml.json` holds the format's version and the value, and each array is a
member `0.npy`, `1.npy` and so on. In the JSON, null, booleans, integers, finite floats and strings
stand for themselves, and anything else is a list that starts with its kind:

    ["float", "nan"]    ["tuple", item, ...]    ["list", item, ...]    ["dict", [key, item], ...]
    ["array", member, shape]    ["scalar", member]    ["object", name, {field: item, ...}]
"""

import io
import json
import math
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from .._version import __version__
from ..errors import MomlError

INDEX = "moml.json"
MAX_BYTES = 2**30  # of all members, unpacked
MAX_INDEX_BYTES = 2**25

# What zipfile, json, NumPy and the builders raise on content that is not ours.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError, SyntaxError, TokenError),
)


@dataclass(frozen=True)
class Record:
    """An object as it is stored: the name of its kind, and its fields."""

    name: str
    fields: dict[str, Any]


def write(path: str | os.PathLike[str], value: Any, version: int) -> None:
    """Store `value`. The same value gives the same bytes, and a failure changes nothing."""
    target = Path(os.path.realpath(_path(path)))
    encoder = _Encoder()
    try:
        index = {"version": version, "written_by": __version__, "value": encoder.encode(value)}
        members = {INDEX: json.dumps(index).encode(), **encoder.members}
    except RecursionError:
        raise MomlError("The value cannot be saved: it contains itself.") from None
    _check_size(path, {name: len(content) for name, content in members.items()})
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".moml-") as folder:
            draft = Path(folder, "draft")
            _write_zip(draft, members)
            if target.is_file():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise MomlError(
            f"Cannot save to '{path}': {error.strerror or error}. Nothing was changed. Give a "
            "file name in a folder that exists, has room and can be written to."
        ) from error


def read(
    path: str | os.PathLike[str], newest_version: int, build: Callable[[Any, int], Any]
) -> Any:
    """What `build` makes of the stored value and its version. Its errors mean damage too."""
    try:
        file = _path(path).open("rb")
    except OSError as error:
        raise MomlError(f"Cannot open '{path}': {error.strerror}. Check the path.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            _check_size(path, {member.filename: member.file_size for member in archive.filelist})
            decoder = _Decoder(archive)
            index = json.loads(decoder.take(INDEX))
            if index["version"] > newest_version:
                raise MomlError(
                    f"'{path}' was saved by a newer moml ({index.get('written_by')}) in format "
                    f"{index['version']}, and this one ({__version__}) reads formats up to "
                    f"{newest_version}. Upgrade moml to open it."
                )
            return build(decoder.decode(index["value"]), index["version"])
    except MomlError:
        raise
    except DAMAGE as error:
        raise MomlError(
            f"'{path}' is not a file saved by moml, or it is damaged or cut short "
            f"({type(error).__name__}: {error}). Use a whole copy of a file written by save(); "
            "pickles are never opened."
        ) from error


def _path(path: Any) -> Path:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise MomlError(f"path={path!r} cannot be used. Give a file name, such as 'rule.moml'.")
    return Path(os.path.expanduser(name))


def _check_size(path: Any, sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_BYTES or sizes.get(INDEX, 0) > MAX_INDEX_BYTES:
        raise MomlError(
            f"'{path}' is too large for a saved rule: the limits are {MAX_BYTES:,} bytes unpacked "
            f"and {MAX_INDEX_BYTES:,} for its index. Check the file, or fit a smaller rule."
        )


def _write_zip(path: Path, members: dict[str, bytes]) -> None:
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                member = zipfile.ZipInfo(name)  # dated 1980, not now
                member.create_system, member.external_attr = 3, 0o644 << 16
                archive.writestr(member, content)
        file.flush()
        os.fsync(file.fileno())


class _Encoder:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)  # exactly: a subclass would come back as something else
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else ["float", str(value)]
        if kind in (tuple, list):
            return [kind.__name__, *map(self.encode, value)]
        if kind is dict:
            return ["dict", *([self.encode(key), self.encode(value[key])] for key in value)]
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            member = self._store(value)
            return ["array", member, value.shape] if kind is np.ndarray else ["scalar", member]
        if kind is Record:
            return ["object", value.name, {k: self.encode(v) for k, v in value.fields.items()}]
        what = f"array of {value.dtype}" if kind is np.ndarray else kind.__name__
        raise MomlError(
            f"A value of type {what} cannot be saved: {value!r:.80}. Use text, numbers or "
            "booleans, for labels too."
        )

    def _store(self, value: Any) -> str:
        name, buffer = f"{len(self.members)}.npy", io.BytesIO()
        # order="K" keeps a slice of a column-major array column-major.
        np.lib.format.write_array(buffer, np.array(value, order="K"), (1, 0), allow_pickle=False)
        self.members[name] = buffer.getvalue()
        return name


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {member.filename: member for member in archive.filelist}

    def take(self, name: str) -> bytes:
        """A member's bytes: only once, and no more than it declares, so the size limit holds."""
        member = self.unread.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} has an unknown compression")
        with self.archive.open(member) as file:
            return file.read(member.file_size + 1)

    def decode(self, node: Any) -> Any:
        match node:
            case None | int() | float() | str():
                return node
            case ["float", str(text)]:
                return float(text)
            case ["tuple", *items]:
                return tuple(map(self.decode, items))
            case ["list", *items]:
                return list(map(self.decode, items))
            case ["dict", *items]:
                return {self.decode(key): self.decode(item) for key, item in items}
            case ["array", name, *shape]:  # format 1 gave no shape
                array = self._array(name)
                if shape not in ([], [list(array.shape)]):
                    raise ValueError(f"{name} has the shape {array.shape}, not {shape[0]}")
                return array
            case ["scalar", name]:
                return self._array(name)[()]
            case ["object", name, stored]:
                return Record(name, {key: self.decode(stored[key]) for key in stored})
        raise ValueError(f"unknown entry {node!r:.40}")

    def _array(self, name: str) -> np.ndarray:
        content = self.take(name)
        file = io.BytesIO(content)
        # NumPy allocates what the header asks for before it reads, so check the header first.
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(f"{name} has an unknown header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if math.prod(shape) * dtype.itemsize != len(content) - file.tell():
            raise ValueError(f"{name} is not of its stated size")
        return np.load(io.BytesIO(content), allow_pickle=False)
