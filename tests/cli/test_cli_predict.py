"""`predict` against the library, and how it ends when things go wrong."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastforest
from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest.cli import predict, sources


def table_of(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype={"code": str})


@pytest.fixture
def prices(run, houses) -> list[float]:
    """What model.forest predicts for the houses."""
    run("fit houses.csv --target price")
    return fastforest.load("model.forest").predict(houses).tolist()


@pytest.fixture
def small_batches(monkeypatch) -> None:
    monkeypatch.setattr(sources, "BLOCK_BYTES", 256)
    monkeypatch.setattr(sources, "BATCH_ROWS", 10)
    monkeypatch.setattr(predict, "RESULT_CELLS", 7)


@pytest.mark.parametrize("source", ["houses.csv", "houses.parquet"])
@pytest.mark.parametrize("output", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_rows_keep_their_order(run, houses, prices, small_batches, source, output) -> None:
    houses.to_parquet("houses.parquet")
    run(f"predict model.forest {source} --keep code --keep city --output {output}")
    if output.endswith("parquet"):
        written = pd.read_parquet(output)
    else:
        separator = "\t" if "tsv" in output else ","
        written = pd.read_csv(output, sep=separator, dtype=str).astype({"prediction": float})
    assert written.to_dict("list") == houses[["code", "city"]].assign(prediction=prices).to_dict(
        "list"
    )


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
    assert "last row starts with 'Total'" in outcome.err


def test_unseen_levels_and_no_rows(run, houses, prices) -> None:
    houses.assign(city="Lima").to_csv("new.csv")
    assert "'city' has 80 cells of no level seen" in run("predict model.forest new.csv").err
    houses[:0].to_csv("new.csv")
    assert run("predict model.forest new.csv --keep city").out == "city,prediction\n"


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, "--output new.csv", "would overwrite an input"),
        ({}, "--output model.forest", "would overwrite an input"),
        ({}, "--proba", "is a regression model"),
        ({"prediction": 1}, "--keep prediction", "--prediction-column"),
        ({"area": [1] * 79 + ["big"]}, "", "'area', data row 80: 'big' is not a number"),
        ({"area": [1] * 79 + ["big"]}, "--output houses.csv", "'big' is not a number"),
        ({"area": "5%"}, "", "the numbers are in %"),
        ({"sold": 45000}, "", "'45000' is not a date"),
        ({"sold": "01/02/2024"}, "", "--dates"),
    ],
)
def test_a_fault_leaves_no_output(refusal, houses, prices, small_batches, change, flags, message):
    houses.assign(**change).to_csv("new.csv", index=False)
    assert message in refusal(f"predict model.forest new.csv {flags}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_output(run, prices, monkeypatch, number) -> None:
    monkeypatch.setattr(RandomForestRegressor, "predict", lambda *_: signal.raise_signal(number))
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
