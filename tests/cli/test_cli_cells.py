"""Cells as people write them give the values that they show, or a message that names the fix."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest


def write_column(cells: list[str], separator: str = ",") -> Path:
    rows = [f'"{cell}"{separator}{index % 2}' for index, cell in enumerate(cells)]
    Path("table.csv").write_text("\n".join([f"x{separator}y", *rows]), encoding="utf-8")
    return Path("table.csv")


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
        ([" $(1,200.50)", " $ -   ", "$7"], [-1200.5, 0, 7]),
        (["'12'", "'3'"], [12, 3]),
        (["'a b'", "'Allo 'Allo'"], ["a b", "'Allo 'Allo'"]),
        (["172.116.254.101", "172.216.200.199"], ["172.116.254.101", "172.216.200.199"]),
        (["June 2021", "Sept 2019"], [datetime(2021, 6, 1), datetime(2019, 9, 1)]),
        (["09:30", "23:00"], [timedelta(hours=9.5), timedelta(hours=23)]),
        (["1st", "2nd"], ["1st", "2nd"]),
        (["09:30:00", "1:00:01 PM"], [timedelta(hours=9.5), timedelta(hours=13, seconds=1)]),
    ],
)
@pytest.mark.filterwarnings("ignore:Column")
def test_values(read, cells: list[str], values: list) -> None:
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
        "%A, %B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%Y-%b-%d %H:%M",
        "%d%b%Y %H:%M",
    ],
)
def test_dates(read, spelling: str) -> None:
    dates = [datetime(2024, 1, 2, 0, 30), datetime(2023, 12, 31, 17, 5)]
    cells = [date.strftime(spelling) for date in dates]
    assert read(write_column([*cells, "n/a"]))["x"] == [*dates, None]


def test_zones_are_taken_off(read) -> None:
    cells = ["2024-01-01 12:00", "2024-01-01T17:30+05:30", "2024-01-01 08:30:00 -0330"]
    assert read(write_column(cells))["x"] == [datetime(2024, 1, 1, 12)] * 3


@pytest.mark.parametrize(
    ("cell", "separator", "flag", "choice", "value"),
    [
        ("1,234", ",", "decimal", "comma", 1.234),
        ("1,234", ",", "decimal", "point", 1234),
        ("45:10", ",", "times", "minutes", timedelta(minutes=45, seconds=10)),
        ("21-05-19", ",", "dates", "year-first", datetime(2021, 5, 19)),
        ("1.234", ";", "decimal", "comma", 1234),
        ("01/02/2024", ",", "dates", "day-first", datetime(2024, 2, 1)),
        ("01/02/2024", ",", "dates", "month-first", datetime(2024, 1, 2)),
    ],
)
def test_a_doubt_names_its_flag(read, cell, separator, flag, choice, value) -> None:
    path = write_column([cell, cell], separator)
    with pytest.raises(ValueError, match=f"column 'x', row 2: '{cell}'.*--{flag} {choice}"):
        read(path)
    assert read(path, **{flag: choice})["x"] == [value, value]


def test_other_columns_settle_a_doubt(read) -> None:
    Path("t.csv").write_text("x;z;y\n1.234;0,5;0\n12;1;1\n")
    assert read(Path("t.csv"))["x"] == [1234, 12]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("{}.5", "unknown"), ("{}.5", "2,5"), ("{}", "5%"), ("19{:02}-01-01", "2023-02-30")],
)
def test_a_stray_cell_is_named(read, usual: str, odd: str) -> None:
    path = write_column([*(usual.format(index) for index in range(40)), odd])
    with pytest.raises(ValueError, match=r"column 'x', row \d+.*--missing.*--categorical"):
        read(path)
    assert read(path, missing=[odd])["x"][-1] is None
    assert read(path, categorical=["x"])["x"][-1] == odd


@pytest.mark.filterwarnings("ignore:Column")
def test_the_last_of_many_rows_counts(read) -> None:
    early = ["1", "2"] * 30_000
    assert read(write_column([*early, "2.5"]))["x"][-2:] == [2, 2.5]
    assert read(write_column([*early, "1", "007"]))["x"][-2:] == ["1", "007"]
    with pytest.raises(ValueError, match="row 60003: 'oops'"):
        read(write_column([*early, "1", "oops"]))


def test_text_that_is_partly_numbers_or_differs_in_case_is_reported(read) -> None:
    with pytest.warns(UserWarning, match="'x' is read as categories.*--numeric"):
        read(write_column(["1", "2", "3", "more"]))
    path = write_column(["Oslo", "Oslo", "OSLO"])
    with pytest.warns(UserWarning, match="'Oslo' and 'OSLO'.*--ignore-case"):
        assert read(path)["x"][-1] == "OSLO"
    assert read(path, ignore_case=True)["x"] == ["Oslo"] * 3


@pytest.mark.parametrize(
    "spelling",
    [
        *("0{}", "{}K|{}M", "EUR {}.50", "kr {},50", "<{}|{}+", "about {}.5", "{}h 30m", "{}/5"),
        *("Q1 20{}", "20{}-W05", "Oct-{}", "3 mars 20{}", "20{}-01-05 09:00 CET"),
    ],
)
def test_what_looks_like_numbers_or_dates_is_no_category_in_silence(read, spelling: str) -> None:
    cells = [each.format(index) for index in range(10, 30) for each in spelling.split("|")]
    with pytest.warns(UserWarning, match="'x' is read as categories.*--categorical 'x'"):
        assert read(write_column(cells))["x"] == cells


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spelling", ["shop {}", "A{}", "user_{}@mail", "Market {}", "Mayor"])
def test_plain_levels_get_no_warning(read, spelling: str) -> None:
    cells = [spelling.format(index) for index in range(30)]
    assert read(write_column(cells))["x"] == cells


@pytest.mark.parametrize("cells", [["30/11/52", "01/02/99"], ["30-Nov-52", "1-Feb-99"]])
def test_a_century_in_doubt_names_its_flag(read, cells: list[str]) -> None:
    with pytest.raises(ValueError, match=f"column 'x', row 2: '{cells[0]}'.*--first-year"):
        read(write_column(cells))
    assert read("table.csv", first_year=1950)["x"] == [datetime(1952, 11, 30), datetime(1999, 2, 1)]


def test_minutes_beside_hours_name_their_flag(read) -> None:
    with pytest.raises(ValueError, match=r"'12:30'.*--times minutes for 0:12:30"):
        read(write_column(["12:30", "1:02:00"]))
    assert read("table.csv", times="minutes")["x"] == [timedelta(minutes=m) for m in (12.5, 62)]


def test_a_missing_number_is_known_by_its_value(read) -> None:
    cells = ["-99", "-99.0", "-9.9e1", "-99.5"]
    assert read(write_column(cells), missing=["-99"])["x"] == [None, None, None, -99.5]
