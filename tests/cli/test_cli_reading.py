"""Files as people save them give the values that they show, or a message that names the fix."""

import gzip
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from fastforest.cli.sources import open_source
from fastforest.cli.training import Request, TrainingFile


def write_column(cells: list[str], separator: str = ",") -> Path:
    rows = [f'"{cell}"{separator}{index % 2}' for index, cell in enumerate(cells)]
    Path("table.csv").write_text("\n".join([f"x{separator}y", *rows]), encoding="utf-8")
    return Path("table.csv")


def read(path: Path, target: str = "y", **flags: object) -> dict[str, list]:
    with open_source(path, [target]) as source:
        rows = TrainingFile(source, Request(target, **flags)).read()
    columns = {name.lower(): cells for name, cells in rows.X.to_pydict().items()}
    return columns | {target: rows.y.to_pylist()}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "n/a", "NULL", "?", "-", "#DIV/0!", ""], [1, 2, *[None] * 6]),
        (["1.5", "1e3", "-inf", "+2"], [1.5, 1000, float("-inf"), 2]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1,234.5", "12", "1,23,456"], [1234.5, 12, 123456]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["$1,200.50", "($3.00)", "-$4", "5"], [1200.5, -3, -4, 5]),
        (["\u22121.5", "2.5-", "\uff11\uff12"], [-1.5, -2.5, 12]),
        (["12%", "7.5%"], [12, 7.5]),
        (["12 kg", "7.5 kg", "NA"], [12, 7.5, None]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["007", "12"], ["007", "12"]),
        (["NA", " DE", "", "Zu\u0308rich"], ["NA", "DE", None, "Zürich"]),
        (["10.0.0.1", "1.2.3"], ["10.0.0.1", "1.2.3"]),
        (["1st", "2nd"], ["1st", "2nd"]),
        (["09:30", "1:00:01 PM"], [timedelta(hours=9.5), timedelta(hours=13, seconds=1)]),
    ],
)
def test_values(cells: list[str], values: list) -> None:
    assert read(write_column(cells))["x"] == values


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M UTC",
    ],
)
def test_dates(spelling: str) -> None:
    dates = [datetime(2024, 1, 2, 0, 30), datetime(2023, 12, 31, 17, 5)]
    cells = [date.strftime(spelling) for date in dates]
    assert read(write_column([*cells, "n/a"]))["x"] == [*dates, None]


def test_zones_are_taken_off() -> None:
    cells = ["2024-01-01 12:00", "2024-01-01T17:30+05:30", "2024-01-01 08:30:00 -0330"]
    assert read(write_column(cells))["x"] == [datetime(2024, 1, 1, 12)] * 3


@pytest.mark.parametrize(
    ("cell", "separator", "flag", "choice", "value"),
    [
        ("1,234", ",", "decimal", "comma", 1.234),
        ("1,234", ",", "decimal", "point", 1234),
        ("1.234", ";", "decimal", "comma", 1234),
        ("01/02/2024", ",", "dates", "day-first", datetime(2024, 2, 1)),
        ("01/02/2024", ",", "dates", "month-first", datetime(2024, 1, 2)),
    ],
)
def test_a_doubt_names_its_flag(cell, separator, flag, choice, value) -> None:
    path = write_column([cell, cell], separator)
    with pytest.raises(ValueError, match=f"column 'x', data row 1: '{cell}'.*--{flag} {choice}"):
        read(path)
    assert read(path, **{flag: choice})["x"] == [value, value]


def test_other_columns_settle_a_doubt() -> None:
    Path("t.csv").write_text("x;z;y\n1.234;0,5;0\n12;1;1\n")
    assert read(Path("t.csv"))["x"] == [1234, 12]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("{}.5", "unknown"), ("{}.5", "2,5"), ("{}", "5%"), ("19{:02}-01-01", "2023-02-30")],
)
def test_a_stray_cell_is_named(usual: str, odd: str) -> None:
    path = write_column([*(usual.format(index) for index in range(40)), odd])
    with pytest.raises(ValueError, match=r"column 'x', data row \d+.*--missing.*--categorical"):
        read(path)
    assert read(path, missing=[odd])["x"][-1] is None
    assert read(path, categorical=["x"])["x"][-1] == odd


def test_the_last_of_many_rows_counts() -> None:
    early = ["1", "2"] * 30_000
    assert read(write_column([*early, "2.5"]))["x"][-2:] == [2, 2.5]
    assert read(write_column([*early, "1", "007"]))["x"][-2:] == ["1", "007"]
    with pytest.raises(ValueError, match="data row 60,002: 'oops'"):
        read(write_column([*early, "1", "oops"]))


def test_text_that_is_partly_numbers_or_differs_in_case_is_reported() -> None:
    with pytest.warns(UserWarning, match="'x' is read as categories.*--numeric"):
        read(write_column(["1", "2", "3", "more"]))
    path = write_column(["Oslo", "Oslo", "OSLO"])
    with pytest.warns(UserWarning, match="'Oslo' and 'OSLO'.*--ignore-case"):
        assert read(path)["x"][-1] == "OSLO"
    assert read(path, ignore_case=True)["x"] == ["Oslo"] * 3


LAYOUTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "padding": lambda text: text.replace(",", " , "),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 9).replace("\n", "\r", 3),
    "title": lambda text: 'Sales, by price\n\n"two\nlines"\n' + text,
    "padded title": lambda text: "price,,,,,\n,,,,,\n" + text,
    "separator line": lambda text: "sep=,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n  \n,,,,,\n", 3),
    "empty column": lambda text: text.replace("\n", ",\n"),
    "empty named column": lambda text: text.replace("\n", ",\n").replace(",\n", ",notes\n", 1),
    "header in capitals": lambda text: re.sub("^.*", lambda line: line[0].upper(), text),
    "totals": lambda text: text + "Total,,,9,,99\n",
}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(houses, layout: str) -> None:
    text = LAYOUTS[layout](Path("houses.csv").read_text("utf-8"))
    Path("other.csv").write_bytes(text.encode())
    assert read(Path("other.csv"), "price") == read(Path("houses.csv"), "price")


def test_a_packed_file_at_an_awkward_path(houses) -> None:
    path = Path("it's [a] b%20c;.CSV.gz")
    path.write_bytes(gzip.compress(Path("houses.csv").read_bytes()))
    assert read(path, "price")["price"] == houses.price.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"x,y", "a header but no rows"),
        (b"x,y\n1,2\n3,4\n1,234,5\n", "'1,234,5' has 3 cells, and the header 2"),
        (b'x,y\n1,2\n"3,4\n5,6\n', "has 1 cell, and the header 2"),
        (b'y,x\n1,a\n2,b\n3,"c\n4,d\n5,e\n', "never closed"),
        (b"a;b\n1,5;2\n", "no column 'y' for --target. Its columns are 'a', 'b'"),
        (b"x,x,y\n1,2,3\n", "2 columns 'x'"),
        (b"y\n1\n2\n", "no column to learn from"),
        (b"x,y\n1,\n2,\n", "has no values"),
        (b"x,y\n1,a\n2,a\n", "only one value"),
        (b"x,y\n1,2024-01-01\n2,2024-01-02\n", "--task classification"),
        ("x,y\nZürich,1\n".encode("cp1252"), "--encoding"),
        (b"PAR1\x15\x00\x00", "damaged Parquet"),
    ],
)
def test_a_bad_file_is_one_line(refusal, content: bytes, message: str) -> None:
    Path("bad.csv").write_bytes(content)
    assert message in refusal("fit bad.csv --target y")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_late_row_that_is_ragged_and_misencoded_is_one_line(refusal) -> None:
    Path("bad.csv").write_bytes(b"x,y\n" + b"a,1\nb,2\n" * 20_000 + b"caf\xe9,1,5\n")
    assert "Expected 2 columns, got 3" in refusal("fit bad.csv --target y")
