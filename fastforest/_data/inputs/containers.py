"""Takes cells from a user's table, and writes them back in its own library and types."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries

from .column import value_list
from .from_records import Records, as_records, record_keys
from .table import as_table


class Filling(NamedTuple):
    """What goes in the gaps of one column."""

    rows: np.ndarray
    cells: np.ndarray | list[Any]
    """An array of floats, or a list of cells that training held."""
    training_dtype: Any
    """For a column of nothing but gaps, such as a single row's, whose own dtype says nothing."""


class ArrayTable:
    def __init__(self, array: np.ndarray) -> None:
        self.table = array

    def dtype(self, position: int) -> Any:
        return None

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        column = np.asarray(self.table)[rows, position]
        return value_list(column)

    def filled(self, positions: Sequence[int], fillings: Mapping[int, Filling]) -> Any:
        """A copy of these columns. `fillings` is by place in `positions`."""
        array = np.array(self.table)
        for column, (rows, cells, _) in fillings.items():
            found = np.asarray(cells)
            if array.dtype.kind != "O" and not np.can_cast(found.dtype, array.dtype, "same_kind"):
                is_number = found.dtype.kind == "f" and array.dtype.kind in "iub"
                array = array.astype(float if is_number else object)
            elif array.dtype.kind == "U":
                array = array.astype(np.result_type(array, found))
            array[rows, column] = cells
        return array


class PandasTable:
    def __init__(self, frame: Any) -> None:
        self.table = frame

    def dtype(self, position: int) -> Any:
        return self.table.dtypes.iloc[position]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self.table.iloc[rows, position].tolist()

    def filled(self, positions: Sequence[int], fillings: Mapping[int, Filling]) -> Any:
        frame = self.table.iloc[:, list(positions)].copy()
        for column, filling in fillings.items():
            frame.isetitem(column, self._fill(frame.iloc[:, column], filling))
        return frame

    def _fill(self, series: Any, filling: Filling) -> Any:
        pandas, (rows, cells, dtype) = libraries.get_pandas(), filling
        if len(rows) == len(series):
            is_ours = isinstance(dtype, np.dtype | pandas.api.extensions.ExtensionDtype)
            return pandas.Series(cells, series.index, dtype if is_ours else None)
        dtype = series.dtype
        if isinstance(dtype, pandas.CategoricalDtype):
            series = series.cat.add_categories(pandas.Index(cells).difference(dtype.categories))
        elif pandas.api.types.is_integer_dtype(dtype) and _has_floats(cells):
            series = series.astype("Float64")
        array = series.array.copy()
        array[rows] = pandas.Series(cells, dtype=series.dtype).array
        return pandas.Series(array, series.index, series.dtype)


class PolarsTable:
    def __init__(self, frame: Any) -> None:
        self.table = frame

    def dtype(self, position: int) -> Any:
        return self.table.dtypes[position]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self.table.to_series(position).gather(rows).to_list()

    def filled(self, positions: Sequence[int], fillings: Mapping[int, Filling]) -> Any:
        frame = self.table[:, list(positions)]
        return frame.with_columns(self._fill(frame.to_series(j), fillings[j]) for j in fillings)

    def _fill(self, series: Any, filling: Filling) -> Any:
        polars, (rows, cells, dtype) = libraries.get_polars(), filling
        added = polars.Series(series.name, cells, strict=False)
        if len(rows) == len(series):
            return added.cast(dtype) if isinstance(dtype, polars.DataType) else added
        if isinstance(series.dtype, polars.Enum):
            levels = dict.fromkeys([*series.dtype.categories, *cells])
            series = series.cast(polars.String).cast(polars.Enum(list(levels)))
        elif series.dtype.is_integer() and _has_floats(cells):
            series = series.cast(polars.Float64)
        joined = polars.concat([series, added.cast(series.dtype)])
        return joined.gather(_sources(len(series), rows))


class ArrowTable:
    def __init__(self, table: Any) -> None:
        self.table = table

    def dtype(self, position: int) -> Any:
        return self.table.schema.types[position]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self.table.column(position).take(rows).to_pylist()

    def filled(self, positions: Sequence[int], fillings: Mapping[int, Filling]) -> Any:
        table = self.table.select(list(positions))
        for j, filling in fillings.items():
            column = self._fill(table.column(j), filling)
            if column.type != table.field(j).type:  # pandas keeps the old dtype there
                table = table.replace_schema_metadata()
            table = table.set_column(j, table.field(j).with_type(column.type), column)
        return table

    def _fill(self, column: Any, filling: Filling) -> Any:
        arrow, (rows, cells, dtype) = libraries.get_pyarrow(), filling
        if len(rows) == len(column):
            return self._array(cells, dtype if isinstance(dtype, arrow.DataType) else None)
        if isinstance(column, arrow.ChunkedArray):
            column = column.combine_chunks()
        if arrow.types.is_integer(column.type) and _has_floats(cells):
            column = column.cast(arrow.float64())
        joined = arrow.concat_arrays([column, self._array(cells, column.type)])
        return joined.take(_sources(len(column), rows))

    @staticmethod
    def _array(cells: Any, dtype: Any) -> Any:
        arrow = libraries.get_pyarrow()
        array = arrow.array(cells)
        if dtype is not None and arrow.types.is_dictionary(dtype):
            array = array.dictionary_encode()
        return array if dtype is None else array.cast(dtype)


class RecordTable:
    """A list of dicts, or one dict."""

    def __init__(self, table: Any, records: Records) -> None:
        self.table, self.records, self.keys = table, records, record_keys(records)

    def dtype(self, position: int) -> Any:
        return None

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return [self.records[row].get(self.keys[position]) for row in rows.tolist()]

    def filled(self, positions: Sequence[int], fillings: Mapping[int, Filling]) -> Any:
        keys = [self.keys[position] for position in positions]
        records = [{key: record.get(key) for key in keys} for record in self.records]
        for column, (rows, cells, _) in fillings.items():
            items = cells.tolist() if isinstance(cells, np.ndarray) else cells
            for row, cell in zip(rows.tolist(), items, strict=True):
                records[row][keys[column]] = cell
        return records[0] if isinstance(self.table, Mapping) else records


Container = ArrayTable | PandasTable | PolarsTable | ArrowTable | RecordTable


def open_container(X: Any) -> Container:
    """A frame of another library is converted to pyarrow, and a list of lists to an array."""
    if isinstance(X, nw.DataFrame):
        X = X.to_native()
    arrow = libraries.get_pyarrow()
    if libraries.is_pandas_dataframe(X):
        return PandasTable(X)
    if libraries.is_polars_dataframe(X):
        return PolarsTable(X)
    if arrow is not None and isinstance(X, arrow.Table | arrow.RecordBatch):
        return ArrowTable(X)
    if libraries.is_into_dataframe(X):
        return ArrowTable(nw.from_native(X, eager_only=True).to_arrow())
    if (records := as_records(X)) is not None:
        return RecordTable(X, records)
    matrix = as_table(X).matrix
    return ArrayTable(X if matrix is None else matrix)


def _has_floats(cells: np.ndarray | list[Any]) -> bool:
    """Whether a column of integers could not hold them."""
    return isinstance(cells, np.ndarray) or any(cell % 1 for cell in cells)


def _sources(n_rows: int, gaps: np.ndarray) -> np.ndarray:
    """Each row's place in a column that has its fillings appended."""
    sources = np.arange(n_rows)
    sources[gaps] = n_rows + np.arange(len(gaps))
    return sources
