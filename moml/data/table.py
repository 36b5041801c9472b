"""The user's data frame, read one column at a time as numbers or labels."""

import datetime
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import MomlError
from .labels import as_number, decoded, in_order, listing, plain, spelt, suggestion, tidy, typed

VAST = 10_000  # more labels than this are not examined one by one
BLANK = ("", ".")
MISSING_CODES = frozenset(
    ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NULL!")
)
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64, pd.Period)


@dataclass(frozen=True)
class Labels:
    """A column of categories: each row's position in `levels`, or -1 where it is missing."""

    codes: Array
    levels: tuple[Any, ...]
    declared: bool = False  # the user made it a categorical, and so chose its order
    ordered: bool = False
    reference: bool = False  # the user named the first level as the reference
    numeric: str = ""  # what as.numeric() gives: "positions" or "labels"; else it is unclear

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared, self.ordered)

    def counts(self) -> Array:
        """The number of rows at each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def spread(self, per_level: Any, missing: Any = np.nan) -> Array:
        """One value per row, from one value per level."""
        return np.array([*per_level, missing])[self.codes]

    def select(self, kept: Any) -> "Labels":
        """With only the levels at the given positions, in that order; other rows are missing."""
        moved = np.full(len(self.levels) + 1, -1)
        moved[kept] = np.arange(len(kept))
        levels = tuple(self.levels[j] for j in kept)
        return Labels(moved[self.codes], levels, self.declared, self.ordered)

    def used(self) -> "Labels":
        """Without the levels that no row has."""
        return self.select(np.flatnonzero(self.counts()))


Values = Array | Labels


def gaps(values: Values) -> Array:
    """Which rows are missing."""
    return values.codes < 0 if isinstance(values, Labels) else np.isnan(values)


def as_labels(values: Values) -> Labels:
    """Numbers as categories, in increasing order."""
    if isinstance(values, Labels):
        return values
    codes, levels = pd.factorize(values, sort=True)
    return Labels(codes, tuple(map(plain, levels)))


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """A pandas, polars or Arrow table as a pandas frame. The input is never changed.

    Examples
    --------
    >>> as_frame([1, 2])
    Traceback (most recent call last):
    moml.errors.MomlError: data must be a data frame (pandas, polars or Arrow), not list. ...
    """
    library, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if library == "polars" and kind == "DataFrame":
        data = pd.DataFrame({column.name: _from_polars(column) for column in data})
    elif library == "pyarrow" and kind in ("Table", "RecordBatch"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        remedy = {
            "str": "Read the file first, as in pandas.read_csv(path).",
            "dict": "Use pandas.DataFrame(columns), or pandas.DataFrame([patient]) for one row.",
            "Series": "For one patient, use frame.loc[[label]], with double brackets.",
            "LazyFrame": "Call .collect() first.",
        }.get(kind, "Build one with named columns, as in pandas.DataFrame(values, columns=names).")
        raise MomlError(
            f"{argument} must be a data frame (pandas, polars or Arrow), not {kind}. {remedy}"
        )
    if data.columns.nlevels > 1:
        raise MomlError(
            f"{argument} has {data.columns.nlevels} levels of column names. Give each column one."
        )
    return data


def _from_polars(column: Any) -> Any:
    """One column, without the pyarrow that polars' own conversion needs."""
    if isinstance(column.dtype, sys.modules["polars"].Enum):
        levels = column.dtype.categories.to_list()
        return pd.Categorical(column.to_numpy(), categories=levels, ordered=True)
    return pd.Series(column.to_list()) if column.dtype.is_nested() else column.to_numpy()


class Table:
    """A frame whose columns are found by their tidied names, and each read once."""

    def __init__(self, data: Any, argument: str = "data") -> None:
        self.frame = as_frame(data, argument)
        self.argument = argument
        self.n = len(self.frame)
        self._read: dict[str, Values] = {}

    @cached_property
    def headers(self) -> dict[str, list[Any]]:
        """The frame's own column labels, under each tidied name."""
        found: dict[str, list[Any]] = {}
        for label in self.frame.columns.tolist():
            found.setdefault(tidy(decoded(label, "A column's name")), []).append(label)
        return found

    @cached_property
    def rows(self) -> Array:
        """Each row's position in the frame that the user gave."""
        return np.arange(self.n)

    def take(self, keep: Array) -> "Table":
        """The rows where `keep` is true."""
        if keep.all():
            return self
        part = Table(self.frame.take(np.flatnonzero(keep)), self.argument)
        part.rows = self.rows[keep]
        return part

    def where(self, marked: Any, among: Any = slice(None)) -> str:
        """Words for the rows where `marked` is true. It may cover only the rows `among`."""
        rows = np.zeros(self.n, dtype=bool)
        rows[among] = marked
        first, count = self.frame.index[[int(np.argmax(rows))]].tolist()[0], int(rows.sum())
        return f"row {first!r}" + (f" and {count - 1:,} more" if count > 1 else "")

    def name(self, label: Any, argument: str) -> str:
        """The tidied name of the column that an argument gives."""
        label = decoded(label, f"{argument}=")
        if not isinstance(label, str | int):
            raise MomlError(
                f"{argument}= must be the name of a column, not a {type(label).__name__}. "
                "Put the values in the data and give that column's name."
            )
        name = tidy(label)
        if name not in self.headers:
            raise self.absent(name, f"{argument}=")
        return name

    def absent(self, name: str, user: str) -> MomlError:
        """The error for a column that is not there, with its likeliest cause."""
        start = f"{user} needs the column {name!r}, which is not in {self.argument}."
        for header in self.headers:
            for mark, word in ((";", "semicolons"), ("\t", "tabs"), (",", "commas"), ("|", "bars")):
                raw = str(self.headers[header][0])
                if mark in raw and (len(self.headers) == 1 or name in map(tidy, raw.split(mark))):
                    return MomlError(
                        f"{start} The header {raw[:60]!r} shows that the file is separated by "
                        f"{word}. Read it again with sep={mark!r}"
                        + (", and decimal=',' if it has decimal commas." if mark == ";" else ".")
                    )
        if name in self.frame.index.names:
            return MomlError(f"{start} It is in the index: call reset_index() first.")
        top = self.frame.head(5)
        cells = [*top.to_numpy(object).ravel(), *top.index.to_frame().to_numpy(object).ravel()]
        if name in map(tidy, cells):
            return MomlError(
                f"{start} It is among the first rows' values, so the header is not the file's "
                "first line. Read it again with skiprows= or header=."
            )
        for header in self.headers:
            if name == header.encode("cp1252", "ignore").decode("utf-8", "ignore"):
                return MomlError(f"{start} It has {header!r}: read the file with encoding='utf-8'.")
            if name in header.replace("-", " ").split() and spelt(header) != header:
                return MomlError(f"{start} Write a name like {spelt(header)} in backticks.")
        hint = suggestion(name, self.headers) or f" Its columns are {listing(self.headers, 12)}."
        return MomlError(start + hint)

    def series(self, name: str) -> pd.Series:
        """The column of that tidied name."""
        if name not in self.headers:
            raise self.absent(name, "The model")
        labels = self.headers[name]
        if len(labels) > 1:
            raise MomlError(
                f"{self.argument} has {len(labels)} columns named {name!r} ({listing(labels)}). "
                "Rename or drop all but one."
            )
        return self.frame[labels[0]]

    def column(self, name: str) -> Values:
        """A column as float64, which may be a view of the user's data, or as labels."""
        if name not in self._read:
            series = self.series(name)
            if series.dtype.kind == "f":
                self._read[name] = _decimals(series)
            elif series.dtype.kind in "iu":
                self._read[name] = series.to_numpy(np.float64, na_value=np.nan)
            else:
                self._read[name] = self.labels(name)
        return self._read[name]

    def labels(self, name: str) -> Labels:
        """A column as labels, in the user's spelling. Blank cells are missing."""
        series = self.series(name)
        codes, found = self.factorize(name)
        if series.dtype.kind in "mM" or any(issubclass(t, TIMES) for t in set(map(type, found))):
            raise MomlError(
                f"Column {name!r} holds dates or times{_example(found)}. Turn it into a number, "
                "such as days since enrolment, or leave it out."
            )
        if series.dtype.kind == "c":
            raise MomlError(f"Column {name!r} holds complex numbers. Use their real part.")
        _refuse_identifiers(name, series, codes, found)
        declared = isinstance(series.dtype, pd.CategoricalDtype) or hasattr(
            getattr(series.dtype, "pyarrow_dtype", None), "ordered"
        )
        levels = tuple(map(plain, found))
        ordered = bool(getattr(series.dtype, "ordered", False))
        labels = Labels(codes, levels, declared, ordered)
        self._check_header(name, labels)
        order = range(len(levels)) if declared else in_order(levels)
        return labels.select([j for j in order if not _is_blank(levels[j])])

    def factorize(self, name: str) -> tuple[Array, list[Any]]:
        """Codes, and the values that they stand for, with text decoded and decimals as typed."""
        series = self.series(name)
        if series.dtype.kind == "f":
            codes, found = pd.factorize(self.column(name))
            return codes, found.tolist()
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, found = series.array.codes.astype(np.intp), series.array.categories
        else:
            try:
                codes, found = series.array.factorize()
            except (TypeError, NotImplementedError) as error:
                raise MomlError(
                    f"Column {name!r} holds lists or other containers. Give one value per cell."
                ) from error
        values = (_decimals(found) if found.dtype.kind == "f" else found).tolist()
        if not any(issubclass(t, bytes | float | np.floating) for t in set(map(type, values))):
            return codes, values
        cells = pd.Series([decoded(one, f"Column {name!r}") for one in values], dtype=object)
        floats = np.array([isinstance(one, float | np.floating) for one in values])
        cells[floats] = typed(np.array([float(plain(one)) for one in cells[floats]]))
        moved, found = pd.factorize(cells)
        return np.append(moved, -1)[codes], found.tolist()

    def check_aligned(self) -> None:
        """Refuse a file whose rows end in a separator that its header lacks.

        pandas then makes the first column the index and moves every other under the wrong name.
        """
        index = self.frame.index
        if self.n < 2 or self.frame.shape[1] < 2 or any(index.names):
            return
        last = tidy(self.frame.columns[-1])
        from_one = index.equals(pd.RangeIndex(1, self.n + 1))
        filtered = index.dtype.kind == "i" and index.is_unique and not from_one
        if filtered or last.startswith("Unnamed: "):
            return
        if self.frame.iloc[:, -1].isna().all():
            raise MomlError(
                f"The last column of {self.argument}, {last!r}, is empty and the index holds "
                f"values such as {index.tolist()[0]!r}, so the columns may have slipped by one: "
                "pandas does that when rows end in a comma and the header does not. Read the "
                f"file with index_col=False, or drop {last!r} if it is really empty."
            )

    def empty_rows(self, suspects: Array) -> Array:
        """Which of the suspected rows hold nothing at all."""
        empty = suspects.copy()
        if empty.any():
            named = [not tidy(label).startswith("Unnamed: ") for label in self.frame.columns]
            cells = self.frame.iloc[np.flatnonzero(suspects), named].astype(object)
            empty[suspects] = (cells.isna() | cells.map(_is_blank)).to_numpy(bool).all(axis=1)
        return empty

    def _check_header(self, name: str, labels: Labels) -> None:
        for j, level in enumerate(labels.levels):
            if isinstance(level, str) and tidy(level) == name and (labels.codes == j).any():
                row = self.frame.iloc[int(np.argmax(labels.codes == j))]
                if sum(tidy(cell) == tidy(label) for label, cell in row.items()) > 1:
                    raise MomlError(
                        f"The header is repeated in {self.where(labels.codes == j)} of "
                        f"{self.argument}, where column {name!r} has the value {level!r}, as when "
                        "files are pasted together. Delete those lines and read the file again."
                    )


def _decimals(floats: Any) -> Array:
    """A pandas column of floats, however it is stored, as the decimals that were typed."""
    stored = getattr(floats.dtype, "numpy_dtype", getattr(floats.dtype, "subtype", floats.dtype))
    return typed(floats.to_numpy(stored, na_value=np.nan))


def _refuse_identifiers(name: str, series: pd.Series, codes: Array, found: list[Any]) -> None:
    """Refuse a vast number of labels from a sample of them, unless they may spell numbers."""
    if len(found) <= VAST or (count := len(pd.unique(codes))) <= VAST:
        return
    words = [one for one in found[:100] if as_number(str(one).replace(",", "")) is None]
    if series.dtype.kind in "iuf" or len(words) > 50:
        raise MomlError(
            f"Column {name!r} has {count:,} different values, such as {plain(found[0])!r}, too "
            "many for categories. Leave out an identifier, and group a dose or make it a number."
        )


def _is_blank(cell: Any) -> bool:
    """Whether a cell is empty, a full stop, or a missing-value code that spaces hid from pandas."""
    if isinstance(cell, bytes):
        return not cell.strip()
    if not isinstance(cell, str):
        return isinstance(cell, float) and cell != cell
    text = tidy(cell)
    return text in BLANK or (text != cell and text in MISSING_CODES)


def _example(found: list[Any]) -> str:
    return f", such as {found[0]}" if found else ""
