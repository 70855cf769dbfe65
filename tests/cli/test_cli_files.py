"""Files as people save them give the rows that they show, or a message that names the fix."""

import bz2
import gzip
import lzma
import re
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Column 'code'", "ignore:Left out")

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
    "quotes after spaces": lambda text: re.sub("(?m)^([^,]+),([^,]+)", r'\1, "\2"', text),
    "groups above names": lambda text: "Place,Place,Sale,Size,Size,Sale\n" + text,
    "totals": lambda text: text + "Total,,,9,,99\n",
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(read, houses, layout: str) -> None:
    text = LAYOUTS[layout](Path("houses.csv").read_text("utf-8"))
    Path("other.csv").write_bytes(text.encode())
    assert read(Path("other.csv"), "price") == read(Path("houses.csv"), "price")


def test_a_packed_file_at_an_awkward_path(read, houses) -> None:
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
        ("x,y\nZürich,1\n".encode() + b"caf\xe9,2\n", "--encoding"),
        (b"PK\x03\x04\x00\x00,y\n", "is not text"),
        (b"x   y\n1   2\n", "Spaces do not part columns"),
        (b'"x","y"\n"1",5,6\n"2",7,8\n', "as from R"),
        (b"x,kind\n1,n\n2,y\n3,n\n", "no column 'y'"),
        (b"x,kind\na,n\nb,y\nc,y\n", "no column 'y'"),
        (b"PAR1\x15\x00\x00", "damaged Parquet"),
    ],
)
def test_a_bad_file_is_one_line(refusal, content: bytes, message: str) -> None:
    Path("bad.csv").write_bytes(content)
    assert message in refusal("fit bad.csv --target y")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_late_row_that_is_ragged_and_misencoded_is_one_line(refusal) -> None:
    Path("bad.csv").write_bytes("x,y\né,1\n".encode() + b"a,1\nb,2\n" * 20_000 + b"caf\xe9,1,5\n")
    assert "--encoding" in refusal("fit bad.csv --target y")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_an_encoding_needs_no_flag_and_is_told(run, read, encoding: str) -> None:
    Path("t.csv").write_text("x,y\n" + "plain words,1\n" * 80_000 + "\u20ac\u00a3,2\n", encoding)
    assert read("t.csv")["x"][-1] == "\u20ac\u00a3"
    assert f"Read as: {encoding} text" in run("fit t.csv --target y --trees 2").out


@pytest.mark.parametrize("ending", ["bz2", "xz", "zst", "zip"])
def test_archives(read, refusal, houses, ending: str) -> None:
    path, content = Path(f"houses.csv.{ending}"), Path("houses.csv").read_bytes()
    if ending == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("data/train.csv", content)
            archive.writestr("__MACOSX/data/._train.csv", "")
    else:
        packers = {"bz2": bz2.compress, "xz": lzma.compress, "zst": pa.Codec("zstd").compress}
        path.write_bytes(packers[ending](content))
    assert read(path, "price") == read("houses.csv", "price")
    path.write_bytes(path.read_bytes()[:-40])
    assert "Cannot unpack" in refusal(f"fit {path} --target price")


def test_a_workbook(run, read, refusal, houses) -> None:
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"About": ["Sales"]}).to_excel(book, sheet_name="Notes")
        houses.to_excel(book, sheet_name="Sales", startrow=2, startcol=1, index=False)
    assert read("book.xlsx", "price", sheet="Sales") == read("houses.csv", "price")
    error = run("fit book.xlsx --target price", succeeds=False).err
    assert "'Notes', 'Sales'. --sheet" in error
    assert "sheet 'Notes' has no column 'price'" in error
    assert "Costs" in refusal("fit book.xlsx --target price --sheet Costs")
    Path("book.xlsx").write_text("x,price\n")
    assert "Cannot read the workbook" in refusal("fit book.xlsx --target price")


def test_a_folder_of_parquet_files(read, refusal, houses) -> None:
    houses.to_parquet("parts", partition_cols=["city"])
    found = pd.DataFrame(read("parts", "price")).sort_values("price")
    assert found.city.tolist() == houses.sort_values("price").city.tolist()
    Path("parts/model").touch()
    assert "overwrite an input" in refusal("fit parts --target price --output parts/model")


def test_parquet_files_that_differ_in_their_columns(read) -> None:
    Path("parts").mkdir()
    pq.write_table(pa.table({"x": [1, 2], "y": ["a", "b"]}), "parts/1.parquet")
    pq.write_table(pa.table({"x": [2.5], "z": [7], "y": ["a"]}), "parts/2.parquet")
    assert read("parts") == {"x": [1, 2, 2.5], "z": [None, None, 7], "y": ["a", "b", "a"]}


def test_unusual_parquet_types(read) -> None:
    dates = [datetime(9999, 12, 31), datetime(2020, 1, 1)]
    table = pa.table(pd.DataFrame({"month": pd.PeriodIndex(["2020-03", "2020-01"], freq="M")}))
    table = table.append_column("until", [dates])
    table = table.append_column("y", pa.array(["a", "b"], pa.string_view()))
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    assert read("t.parquet") == {"month": [602, 600], "until": dates, "y": ["a", "b"]}


def test_decimal_commas_do_not_part_a_file_without_a_header(read) -> None:
    Path("t.csv").write_text("1,5;2,5;0\n3,5;4,5;1\n")
    assert read("t.csv", "column3", no_header=True)["column2"] == [2.5, 4.5]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("column", [0, 2])
def test_stray_quotes_never_swallow_rows(read, end: str, column: int) -> None:
    rows = [["a", str(index % 2), "b"] for index in range(300)]
    rows[50][column], rows[240][column] = '"one', '"two'
    Path("t.csv").write_bytes(end.join(map(",".join, [["x", "y", "z"], *rows])).encode())
    with pytest.raises(ValueError, match=r"row 52: the quote at 'one.*--quotes none"):
        read("t.csv")
    assert len(read("t.csv", quotes="none")["y"]) == 300


def test_long_text_may_have_line_breaks(read) -> None:
    Path("t.csv").write_text('x,y\n"Dear Sir,\nno",1\n"Yours\ntruly",2\n')
    assert read("t.csv")["x"] == ["Dear Sir,\nno", "Yours\ntruly"]


@pytest.mark.parametrize(
    ("row", "flag", "values"),
    [
        ("5,c", "--pad-rows", ["c", None]),
        ("5,'c, d',e", "--quotes single", ["c, d", "e"]),
        ('5,"c \\"d\\", f",e', "--quotes backslash", ['c "d", f', "e"]),
    ],
)
def test_a_ragged_row_names_the_flag_that_reads_it(run, refusal, row, flag, values) -> None:
    Path("t.csv").write_text("y,x,z\n" + "1,a,b\n5,b,a\n" * 5 + f"{row}\n1,a,b\n")
    message = refusal("fit t.csv --target y")
    assert "row 12: " in message
    assert flag in message
    assert "Rows: 12" in run(f"fit t.csv --target y {flag}").out
    run(f"predict model.forest t.csv --keep x,z --output out.parquet {flag}")
    assert list(pq.read_table("out.parquet").to_pylist()[10].values())[:2] == values


@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_predicted_or_reported(run, small_batches, seed: int) -> None:
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 10)
    run("fit t.csv --target y")
    forms = ["{},1,z", "{},2", '{},1,"two\nlines"', "", "  ", ",,", "note", "a,b,c,d"]
    picks = dict(enumerate(np.random.default_rng(seed).integers(len(forms), size=200), 3))
    lines = [forms[pick].format(row) for row, pick in picks.items()]
    Path("new.csv").write_text("\n".join(["Title", "row,x,z", *lines, ""]))
    skipped = [str(row) for row, pick in picks.items() if pick > 5]
    flags = f"--keep row --pad-rows --skip-rows {','.join(skipped)}"
    outcome = run(f"predict model.forest new.csv {flags}")
    kept = [f"{row},{'aba'[pick]}" for row, pick in picks.items() if pick < 3]
    assert outcome.out.splitlines()[1:] == kept
    assert "row 1 of new.csv: above the header" in outcome.err
    assert f"{len(skipped)} rows ({skipped[0]}, " in outcome.err
    assert f"Left out {200 - len(kept) - len(skipped)} rows" in outcome.err


@pytest.fixture
def sales() -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = {name: random.uniform(1, 90, 30) for name in ("units", "cost", "y")}
    return pd.DataFrame({"shop": random.choice(["a", "b"], 30), **numbers})


@pytest.mark.parametrize("place", [0, 12, 30])
@pytest.mark.parametrize("change", [{}, {"shop": "Gesamt"}, {"units": 45.5}, {"units": None}])
def test_a_total_is_known_by_its_numbers(read, sales, place: int, change: dict) -> None:
    total = pd.DataFrame([dict(sales.sum(numeric_only=True)) | change])
    table = pd.concat([sales[:place], total, sales[place:]])[sales.columns]
    table.round(1).to_csv("t.csv", index=False)
    with pytest.warns(UserWarning, match=f"Left out row {place + 2} .*--keep-totals"):
        assert read("t.csv")["y"] == sales.y.round(1).tolist()
    assert len(read("t.csv", keep_totals=True)["y"]) == 31


def test_subtotals_are_refused(read, sales) -> None:
    parts = [sales[:10], sales[10:]]
    sums = [each.sum(numeric_only=True).to_frame().T for each in (*parts, sales)]
    pd.concat([parts[0], sums[0], parts[1], *sums[1:]]).to_csv("t.csv", index=False)
    with pytest.raises(ValueError, match=r"row 34 is a grand total.*--skip-rows"):
        read("t.csv")
    assert read("t.csv", skip_rows=[range(12, 13), range(33, 35)])["y"] == sales.y.tolist()


def test_chance_makes_no_totals(read) -> None:
    random = np.random.default_rng(0)
    for size in [5, 12, 40] * 10:
        for values in random.integers(-2, 3, (size, 2)), random.pareto(1, (size, 3)).round() + 1:
            table = pd.DataFrame(values).rename(columns={0: "y"})
            table.to_csv("t.csv", index=False)
            assert table.y.nunique() == 1 or len(read("t.csv")["y"]) == size
