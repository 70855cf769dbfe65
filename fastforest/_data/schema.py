"""What a model knows about the columns it was fitted on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from . import sparse
from .features import EMPTY, NUMBER, Feature, Kind, infer_feature, no_values, read_feature
from .inputs.column import FEW_ROWS, UnusableColumnError
from .inputs.doubles import LARGEST_EXACT_INTEGER, fits_double
from .inputs.from_numpy import native_numbers
from .inputs.from_sparse import read_sparse
from .inputs.selection import check_unique, chosen_categories, match_columns
from .inputs.table import Name, Table, as_table
from .limits import check_code_count, check_level_count, check_shape
from .one_record import read_one_record
from .state import State, decode_schema, encode_schema
from .union import check_same_names, join_features
from .values import Values, collect_columns

Recoding = dict[int, np.ndarray]
"""For each category column whose codes change, the new code of each old one."""

PLAIN_KINDS = frozenset({"number", "empty"})
SCANNED_CELLS = 1 << 20
"""Of a matrix at a time, in the search for its empty columns."""


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """The names, kinds and levels of a model's columns. `names` is None for plain arrays.

    A "category" column is read as int32 codes: 0 for an unseen level, 1 for missing, and 2 + i
    for `levels[i]`. An "ordered" one is read as the position in its levels, or NaN.
    """

    names: tuple[Name, ...] | None
    features: tuple[Feature, ...]

    @classmethod
    def infer(
        cls,
        X: Any,
        categorical_features: Any = "from_dtype",
        like: Schema | None = None,
        keep_rare: bool = False,
    ) -> tuple[Schema, Values]:
        """The schema of training data, and its values.

        With `like`, the columns are that schema's, in its order and under its names. Its categories
        stay categories, and a column with no values keeps its kind. The other kinds and all the
        levels come from X; `union` reconciles the two. Rare levels are read as unseen, unless
        `keep_rare` says that X is only a part of the table.
        """
        table = _feature_table(X)
        names = table.names if like is None else like.names
        n_columns = table.shape[1] if like is None else like.n_columns
        check_unique(names or ())
        positions = match_columns(table, names, n_columns, "the fitted model")
        chosen = chosen_categories(categorical_features, names, n_columns)

        if sparse.issparse(X):
            if chosen:
                raise ValueError(
                    "categorical_features cannot be used with sparse X. Pass a dense array or a "
                    "frame, or leave categorical_features at its default."
                )
            return cls(names, (NUMBER,) * n_columns), read_sparse(X)
        is_plain = not chosen and (like is None or like.takes_plain_arrays)
        if is_plain and (matrix := _plain_matrix(table, positions)) is not None:
            return cls(names, _matrix_features(matrix)), matrix

        features, pairs, typed = [], [], table.names is not None
        for j, position in enumerate(positions):
            is_category = None if chosen is None else j in chosen
            try:
                earlier = None if like is None else like.features[j]
                column = table.read_column(position)
                feature, pair = infer_feature(column, is_category, typed, earlier)
            except UnusableColumnError as error:
                raise error.about(f"Column {_label(names, j)!r}") from None
            features.append(feature)
            pairs.append(pair)
        schema = cls(names, tuple(features))
        if not keep_rare:
            schema, recoding = schema.without_rare_levels()
            for j, codes in recoding.items():
                pairs[j] = codes.take(pairs[j][0]), None
        for j, levels in enumerate(schema.levels):
            if levels is not None:
                check_level_count(len(levels), _label(names, j))
        return schema, collect_columns(pairs)

    def read(self, X: Any, owner: str, is_training: bool = False) -> Values:
        """The values of X, read as in training. `owner` names the estimator in errors.

        Unless it `is_training` data, a column with far more new levels than usual gets a warning.
        """
        record = X[0] if type(X) is list and len(X) == 1 else X
        if type(record) is dict and self.names is not None:
            row = read_one_record(record, self.names, self.features, self.takes_plain_arrays)
            if row is not None:
                return row
        table = _feature_table(X)
        positions = match_columns(table, self.names, self.n_columns, owner)
        if sparse.issparse(X):
            if not self.takes_plain_arrays:
                j = next(j for j, kind in enumerate(self.kinds) if kind not in PLAIN_KINDS)
                raise ValueError(
                    f"{owner} was fitted with {self.features[j].describe()} in column "
                    f"{self.labels[j]!r}, which sparse X cannot hold. Pass dense data."
                )
            return read_sparse(X)
        if self.takes_plain_arrays:
            for read_whole in (_plain_matrix, _few_rows):
                if (matrix := read_whole(table, positions)) is not None:
                    return matrix

        pairs, typed = [], table.names is not None
        readers = {"text": table.read_text, "datetime": table.read_dates}
        try:
            for feature, label, position in zip(self.features, self.labels, positions, strict=True):
                if feature.kind == "empty":
                    pairs.append(no_values(table.shape[0]))
                    continue
                column = (readers.get(feature.content) or table.read_column)(position)
                pairs.append(read_feature(feature, column, typed, None if is_training else label))
        except UnusableColumnError as error:
            raise error.about(f"Column {_label(self.names or table.names, len(pairs))!r}") from None
        return collect_columns(pairs)

    def with_levels(self, kept: Mapping[int, np.ndarray]) -> tuple[Schema, Recoding]:
        """The schema with only the marked levels of these category columns."""
        features, recoding = list(self.features), {}
        for j, marks in kept.items():
            if (levels := features[j].levels) is not None and not marks.all():
                levels, recoding[j] = levels.subset(marks)
                features[j] = Feature("category", levels)
        return Schema(self.names, tuple(features)) if recoding else self, recoding

    def without_rare_levels(self) -> tuple[Schema, Recoding]:
        levels = enumerate(feature.levels for feature in self.features)
        return self.with_levels({j: each.are_common() for j, each in levels if each is not None})

    @classmethod
    def union(cls, schemas: Sequence[Schema]) -> tuple[Schema, list[Recoding]]:
        """The schema with every level of `schemas`, and how each one's codes change."""
        if not schemas:
            raise ValueError("There are no schemas to join. Pass at least one.")
        first = schemas[0]
        for other in schemas[1:]:
            check_same_names(first.names, first.n_columns, other.names, other.n_columns)
        features = []
        recodings: list[Recoding] = [{} for _ in schemas]
        for j, parts in enumerate(zip(*(schema.features for schema in schemas), strict=True)):
            feature, changes = join_features(parts, _label(first.names, j))
            features.append(feature)
            for index, codes in changes.items():
                recodings[index][j] = codes
        return cls(first.names, tuple(features)), recodings

    def to_state(self) -> State:
        """A JSON-able dict and plain numeric arrays, from which `from_state` rebuilds this."""
        return encode_schema(self.names, self.features)

    @classmethod
    def from_state(cls, meta: Any, arrays: Any) -> Schema:
        """Rebuild a schema; ValueError for anything that `to_state` could not have written."""
        return cls(*decode_schema(meta, arrays))

    def __reduce__(self) -> tuple[Any, State]:
        return Schema.from_state, self.to_state()

    def __repr__(self) -> str:
        return f"<Schema of {self.n_columns} columns>"

    @property
    def n_columns(self) -> int:
        return len(self.features)

    @property
    def feature_names(self) -> np.ndarray | None:
        """A new array for scikit-learn's `feature_names_in_`; None unless all names are str."""
        if self.names is None or not all(isinstance(name, str) for name in self.names):
            return None
        return np.array(self.names, dtype=object)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Names for display: "x0", "x1" and so on for a plain array."""
        return tuple(_label(self.names, j) for j in range(self.n_columns))

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(feature.kind for feature in self.features)

    @cached_property
    def levels(self) -> tuple[np.ndarray | None, ...]:
        return tuple(None if each.levels is None else each.levels.values for each in self.features)

    @cached_property
    def n_codes(self) -> np.ndarray:
        """The number of codes of each unordered category, and 0 for every other column."""
        if self.takes_plain_arrays:  # thousands of columns would cost a small fit a tenth
            return np.frombuffer(bytes(4 * self.n_columns), np.int32)
        counts = [
            each.levels.n_codes if each.levels is not None and each.kind == "category" else 0
            for each in self.features
        ]
        check_code_count(sum(counts))
        array = np.array(counts, np.int32)
        array.flags.writeable = False
        return array

    @cached_property
    def takes_plain_arrays(self) -> bool:
        """Whether a 2-D float array of the right width can go to the kernels as it is."""
        return self.features.count(NUMBER) == self.n_columns or set(self.kinds) <= PLAIN_KINDS

    @cached_property
    def plain_row_shape(self) -> tuple[int] | None:
        """The shape of a row of such an array, or None if there is no such array."""
        return (self.n_columns,) if self.takes_plain_arrays else None


def _label(names: tuple[Name, ...] | None, position: int) -> str:
    return f"x{position}" if names is None else str(names[position])


def _no_column(position: int) -> NoReturn:
    raise AssertionError("Sparse input is not read by column.")


def _feature_table(X: Any) -> Table:
    # Sparse input takes part in the checks of shape and width, and is then read whole.
    table = Table(X.shape, _no_column) if sparse.issparse(X) else as_table(X)
    check_shape(table.shape)
    return table


def _plain_matrix(table: Table, positions: Sequence[int]) -> np.ndarray | None:
    """The table as one array that the kernels can read, if it is one with its columns in order."""
    matrix = table.matrix
    if matrix is None or matrix.dtype.kind not in "fiub" or positions != range(table.shape[1]):
        return None
    return native_numbers(matrix) if fits_double(matrix) else None


def _matrix_features(matrix: np.ndarray) -> tuple[Feature, ...]:
    empty = np.flatnonzero(matrix[0] != matrix[0])
    start, size = 1, 1
    while len(empty) and start < len(matrix):
        empty = empty[np.isnan(matrix[start : start + size, empty]).all(axis=0)]
        start, size = start + size, min(8 * size, 1 + SCANNED_CELLS // (1 + len(empty)))
    features = [NUMBER] * matrix.shape[1]
    for j in empty.tolist():
        features[j] = EMPTY
    return tuple(features)


def _few_rows(table: Table, positions: Sequence[int]) -> np.ndarray | None:
    """A short frame of numbers as one array, which saves some microseconds a column."""
    if table.shape[0] > FEW_ROWS or not table.read_doubles or positions != range(table.shape[1]):
        return None
    matrix = table.read_doubles()
    return None if matrix is None or (abs(matrix) >= LARGEST_EXACT_INTEGER).any() else matrix
