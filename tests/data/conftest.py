import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

LIBRARIES = {
    "pandas": lambda table: table.to_pandas(types_mapper=nullable, date_as_object=False),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-object": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "polars": pl.from_arrow,
    "pyarrow": lambda table: table,
    "pyarrow-chunked": lambda table: pa.concat_tables([table[:1], table[1:]]),
}


def nullable(dtype):
    return {
        pa.bool_(): pd.BooleanDtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.uint64(): pd.UInt64Dtype(),
        pa.string(): pd.StringDtype("python"),
    }.get(dtype)


@pytest.fixture(params=LIBRARIES)
def frame(request):
    """Builds a frame of each library in turn from lists or Arrow arrays."""
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


@pytest.fixture(params=[1, 40, 1_100], ids=["short", "middling", "long"])
def copies(request):
    """Columns of different lengths are read by different routes."""
    return request.param
