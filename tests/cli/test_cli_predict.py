"""`predict` against the library, and how it ends when things go wrong."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastforest
from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:The .float_precision")  # older pandas needs it


def table_of(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype={"code": str}, float_precision="round_trip")


@pytest.fixture
def prices(run, houses) -> list[float]:
    """What model.forest predicts for the houses."""
    run("fit houses.csv --target price")
    return fastforest.load("model.forest").predict(houses).tolist()


@pytest.mark.parametrize("source", ["houses.csv", "houses.parquet"])
@pytest.mark.parametrize(
    "output", ["out.csv", "out.tsv.gz", "out.csv.bz2", "out.csv.xz", "out.CSV.zst", "out.parquet"]
)
def test_rows_keep_their_order(run, houses, prices, small_batches, source, output) -> None:
    houses.to_parquet("houses.parquet")
    run(f"predict model.forest {source} --keep code --keep city --output {output}")
    if output.endswith("parquet"):
        written = pd.read_parquet(output)
    else:
        separator = "\t" if "tsv" in output else ","
        written = pd.read_csv(
            pa.input_stream(output) if "zst" in output else output, sep=separator, dtype=str
        ).astype({"prediction": float})
    assert written.to_dict("list") == houses[["code", "city"]].assign(prediction=prices).to_dict(
        "list"
    )


def test_a_quantile_forests_intervals(run, houses) -> None:
    run("fit houses.csv --target price --kind quantile")
    run("predict model.forest houses.csv --interval 0.8 --output out.csv")
    expected = fastforest.load("model.forest").predict_interval(houses, 0.8)
    assert np.allclose(pd.read_csv("out.csv")[["lower", "upper"]], expected)


def test_another_spelling_gives_the_same_predictions(run, houses, prices) -> None:
    other = houses.assign(city=houses.city.str.upper(), note="x").rename(columns=str.title)
    other.iloc[:, ::-1].to_csv("other.csv", sep=";", decimal=",", date_format="%d %b %Y")
    outcome = run("predict model.forest other.csv")
    assert (table_of(outcome.out).prediction.tolist(), outcome.err) == (prices, "")


def test_training_settles_what_one_row_leaves_in_doubt(run, refusal) -> None:
    rows = ["1.234,0;01/02/2024;007;1", "1,234;02/01/2024;7;2", "void;13/01/2024;x;3"]
    Path("t.csv").write_text("\n".join(["size;day;code;y", *rows * 20]))
    run("fit t.csv --target y --missing void")
    for column, cell, label in ("size", "1.234", 1), ("day", "01/02/2024", 1), ("code", "7", 2):
        run(
            "fit t.csv --target y --missing void --drop",
            ",".join({"size", "day", "code"} - {column}),
        )
        Path("new.csv").write_text(f"{column};other\n{cell};0\nvoid;0\n")
        assert table_of(run("predict model.forest new.csv").out).prediction[0] == label


def test_a_late_row_that_contradicts_early_ones_is_refused(run, refusal, small_batches) -> None:
    Path("t.csv").write_text("day,y\n" + "13/01/2024,1\n14/01/2024,2\n" * 10)
    run("fit t.csv --target y")
    Path("new.csv").write_text("day\n" + "01/02/2024\n" * 200 + "01/13/2024\n")
    assert "--dates month-first" in refusal("predict model.forest new.csv")
    assert len(table_of(run("predict model.forest new.csv --dates month-first").out)) == 201


def test_probabilities_from_a_model_saved_in_python(run, houses) -> None:
    X = houses.drop(columns="city").assign(
        code=pd.Categorical(houses.code, ["7", "007", "012"], ordered=True),
        floor=pd.Categorical(np.arange(80) % 3),
        wait=pd.to_timedelta(np.arange(80) * 5 - 20, "h"),
        sold=houses.sold.dt.tz_localize("Europe/Oslo"),
    )
    model = RandomForestClassifier(10, random_state=0).fit(X, houses.city)
    model.save("model.forest")
    X.to_csv("new.csv")
    written = table_of(run("predict model.forest new.csv --proba").out)
    assert written.pop("prediction").tolist() == model.predict(X).tolist()
    assert list(written) == [f"probability_{label}" for label in model.classes_]
    assert np.array_equal(written, model.predict_proba(X))
    assert "Classes: 'New York', 'Oslo', 'Zürich'" in run("show model.forest").out


def test_a_model_of_arrays_takes_columns_in_order(run, refusal) -> None:
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = DecisionTreeRegressor().fit(X, X[:, :2])
    model.save("model.forest")
    np.savetxt("bare.csv", X, delimiter=",")
    pd.DataFrame(X, columns=list("cba")).rename_axis("id").to_csv("named.csv")
    assert "--no-header" in refusal("predict model.forest bare.csv")
    assert "just its 3 columns" in refusal("predict model.forest named.csv")
    for arguments in "bare.csv --no-header", "named.csv --keep id":
        written = table_of(run(f"predict model.forest {arguments}").out)
        assert np.array_equal(written[["prediction_1", "prediction_2"]], X[:, :2])
    assert "1 tree, 30 leaves" in run("show model.forest --importance").out


def test_quantiles_and_integer_names(run) -> None:
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    model = fastforest.QuantileForestRegressor(20, random_state=0).fit(X, X[0])
    model.save("model.forest")
    X[[1, 0]].to_csv("new.csv", index=False)
    written = table_of(run("predict model.forest new.csv --quantiles 0.1,0.9").out)
    assert np.array_equal(
        written[["quantile_0.1", "quantile_0.9"]], model.predict_quantiles(X, [0.1, 0.9])
    )


def test_copied_text_stays_text(run, houses, prices) -> None:
    notes = ["=1+1", "@sum", "-1+x", "-1.5", "-", 'a,"b"\nc', " 007 ", "x"]
    houses[:8].assign(**{"=note": notes}).to_csv("new.csv", index=False)
    outcome = run("predict model.forest new.csv --keep =note")
    assert table_of(outcome.out)["'=note"].tolist() == ["'=1+1", "'@sum", "'-1+x", *notes[3:]]
    assert "--verbatim" in outcome.err
    verbatim = run("predict model.forest new.csv --keep =note --verbatim").out
    assert table_of(verbatim)["=note"].tolist() == notes


def test_an_empty_line_in_a_lone_column_is_a_row(run) -> None:
    Path("t.csv").write_text("x,y\n" + "1,a\n,b\n2,c\n" * 10)
    run("fit t.csv --target y")
    Path("new.csv").write_text("x\n1\n\n2\n")
    assert run("predict model.forest new.csv").out == "prediction\na\nb\nc\n"


def test_rows_of_units_and_totals_are_reported(run, houses, prices) -> None:
    header, rows = Path("houses.csv").read_text("utf-8").split("\n", 1)
    Path("new.csv").write_text(f"{header}\n,,,-,,$\n{rows}Total,,,9,,9\n", "utf-8")
    outcome = run("predict model.forest new.csv")
    assert table_of(outcome.out).prediction[1:-1].tolist() == prices
    assert "1 row with no value" in outcome.err
    assert "row 83 too, though it is a total" in outcome.err


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unseen_levels_and_no_rows(run, houses, prices) -> None:
    houses.assign(city="Lima").to_csv("new.csv")
    expected = fastforest.load("model.forest").predict(houses.assign(city="Lima")).tolist()
    assert table_of(run("predict model.forest new.csv").out).prediction.tolist() == expected
    houses[:0].to_csv("new.csv")
    assert run("predict model.forest new.csv --keep city").out == "city,prediction\n"


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, "--output new.csv", "would overwrite an input"),
        ({}, "--output model.forest", "would overwrite an input"),
        ({}, "--proba", "is for regression"),
        ({"prediction": 1}, "--keep prediction", "--prediction-column"),
        ({"area": [1] * 79 + ["big"]}, "", "'area', row 81: 'big' is not a number"),
        ({"area": [1] * 79 + ["big"]}, "--output houses.csv", "'big' is not a number"),
        ({"area": "5%"}, "", "'5%' has '%', and training had no unit"),
        ({"area": "2M"}, "", "'2M' has 'M', and training had no unit"),
        ({"area": "$2"}, "", "--numeric 'area'"),
        ({}, "--output out.xlsx", "Cannot write the format"),
        ({}, "--output out.parquet.gz", "Cannot write the format"),
        ({}, "--explain 0", "invalid count"),
        ({"sold": 45000}, "", "'45000' is not a date"),
        ({"sold": "01/02/2024"}, "", "--dates"),
    ],
)
def test_a_fault_leaves_no_output(refusal, houses, prices, small_batches, change, flags, message):
    houses.assign(**change).to_csv("new.csv", index=False)
    assert message in refusal(f"predict model.forest new.csv {flags}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_output(run, prices, monkeypatch, number) -> None:
    monkeypatch.setattr(
        "fastforest.cli.models.Model.predict", lambda *_: signal.raise_signal(number)
    )
    outcome = run("predict model.forest houses.csv --output out.csv", succeeds=False)
    assert outcome == (128 + number, "", "")
    assert {path.name for path in Path().iterdir()} == {"houses.csv", "model.forest"}


def test_from_standard_input_to_a_closed_pipe(prices) -> None:
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(
        [sys.executable, "-m", "fastforest", "predict", "model.forest", "-"],
        input=Path("houses.csv").read_bytes(),
        stdout=writing,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(Path(fastforest.__file__).parents[1])},
    )
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("trained", "new", "flags", "works"),
    [
        ("${}", "{}", "", True),
        ("${}", "\u20ac{}", "", False),
        ("{}k", "{}k", "", True),
        ("{}k", "{}", "", False),
        ("{} kg", "{}", "--numeric size", True),
        ("{}", "{} kg", "--numeric SIZE", True),
    ],
)
def test_only_what_training_dropped_is_dropped(run, trained, new, flags, works) -> None:
    Path("t.csv").write_text("size,y\n" + f"{trained.format(3)},a\n{trained.format(9)},b\n" * 10)
    run("fit t.csv --target y")
    Path("new.csv").write_text(f"size\n{new.format(9)}\n{new.format(3)}\n", "utf-8")
    outcome = run(f"predict model.forest new.csv {flags}", succeeds=works)
    assert outcome.out == ("prediction\nb\na\n" if works else "")


@pytest.mark.parametrize(
    ("early", "late", "flags"),
    [
        ("25/12/45", "25/12/05", "--first-year 1920"),
        ("Dec-19", "Jan-20", "--date-format %b-%y"),
        ("2019_12T09:00", "2019_12T10:00", "--date-format %Y_%mT%H:%M"),
        ("20:00", "1:05:00", "--times minutes"),
        ("19-12-20", "20-01-19", "--dates year-first"),
    ],
)
def test_a_model_remembers_the_flags_that_settled_its_file(run, early, late, flags) -> None:
    Path("t.csv").write_text("x,y\n" + f"{early},a\n{late},b\n" * 10)
    run(f"fit t.csv --target y {flags}")
    assert "category" not in run("show model.forest").out
    for cell, label in (early, "a"), (late, "b"):
        Path("new.csv").write_text(f"x\n{cell}\n")
        assert run("predict model.forest new.csv").out == f"prediction\n{label}\n"


def test_a_category_without_levels_tells_gaps_from_values(run) -> None:
    X = pd.DataFrame({"note": pd.Categorical([None] * 20), "x": np.arange(20.0)})
    RandomForestRegressor(5, random_state=0).fit(X, X.x).save("model.forest")
    Path("new.csv").write_text("note,x\nabc,3\n,3\n12,15\n")
    new = pd.DataFrame({"note": ["abc", None, "12"], "x": [3, 3, 15]})
    expected = fastforest.load("model.forest").predict(new).tolist()
    assert table_of(run("predict model.forest new.csv").out).prediction.tolist() == expected


@pytest.mark.parametrize("target", ["price", "city"])
def test_reasons_are_the_largest_shap_values(run, houses, small_batches, target) -> None:
    run(f"fit houses.csv --target {target}")
    model, cells = fastforest.load("model.forest"), pd.read_csv("houses.csv", dtype=str)
    shap = fastforest.explain.shap_values(model, houses)
    run("predict model.forest houses.csv --explain 2 --output out.parquet")
    written = pd.read_parquet("out.parquet")
    assert len(written.columns) == 7
    for index, row in written.iterrows():
        values = shap.values[index]
        values = (
            values[:, list(model.classes_).index(row.prediction)] if target == "city" else values
        )
        ranked = sorted(zip(shap.feature_names, values, strict=True), key=lambda p: -abs(p[1]))
        for rank, (name, effect) in enumerate(ranked[:2], 1):
            assert row[f"reason_{rank}"] == name
            assert row[f"reason_{rank}_effect"] == pytest.approx(effect)
            assert str(row[f"reason_{rank}_value"]) == str(cells[name][index])


def test_labels_cannot_steer_the_terminal(run, monkeypatch) -> None:
    Path("t.csv").write_text("x,y\n" + "1,\x1b[2Jgone\n2,ok\n" * 10)
    run("fit t.csv --target y")
    assert "\x1b[2Jgone" in run("predict model.forest t.csv").out
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    assert run("predict model.forest t.csv").out.startswith("prediction\n\\x1b[2Jgone\nok\n")
