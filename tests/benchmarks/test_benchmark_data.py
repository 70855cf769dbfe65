from pathlib import Path

import numpy as np
import pytest

from benchmarks.data.problem import Problem, fill_gaps, split_problem
from benchmarks.data.user_file import load_file
from benchmarks.harness import BenchmarkError


def write_rows(folder: Path, header: str, rows: list[str]) -> Path:
    path = folder / "table.csv"
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def test_official_split_keeps_the_order_and_numbers_the_classes() -> None:
    problem = split_problem(np.arange(4)[:, None], np.array(list("baca")), "classification", 3)
    assert problem.y_train.tolist() == [1, 0, 2]
    assert problem.X_test.tolist() == [[3]]


def test_gaps_take_the_median_of_the_training_rows_alone() -> None:
    X = np.array([[1], [np.nan], [3], [100], [np.nan]])
    problem = fill_gaps(split_problem(X, np.arange(5), "regression", 3))
    assert problem.X_train.ravel().tolist() == [1, 2, 3]
    assert problem.X_test.ravel().tolist() == [100, 2]


def test_scores_are_accuracy_and_r_squared() -> None:
    truth, predictions = np.array([0, 0, 2, 2]), np.array([0, 1, 2, 2])
    assert Problem("classification", None, truth, None, truth).score(predictions) == 0.75
    assert Problem("regression", None, truth, None, truth).score(predictions) == 1 - 0.25 / 1


def test_a_file_with_text_dates_and_gaps_becomes_numbers(tmp_path: Path) -> None:
    rows = [
        f"{'ab'[day % 2]};1970-01-{day + 1:02};{7 if day else ' n/a'};{day}.5" for day in range(20)
    ]
    path = write_rows(tmp_path, "kind;day;size;price", [*rows, "a;1970-02-01;7;"])
    problem = load_file(path, "price")
    assert (problem.task, len(problem.y_train), len(problem.y_test)) == ("regression", 16, 4)
    days = problem.y_train.astype(int)
    assert problem.X_train.tolist() == [[day % 2, day * 86_400, 7] for day in days]


@pytest.mark.parametrize(
    ("row", "target", "message"),
    [
        ("{0};{0}", "z", "no column 'z'"),
        ("1,{0:03};{0}", "y", "'1,000' can be read in two ways"),
        ("{0};1", "y", "only one value"),
        ("{0};name{0}", "y", "40 classes in 40 rows"),
    ],
)
def test_a_bad_file_is_refused(tmp_path: Path, row: str, target: str, message: str) -> None:
    path = write_rows(tmp_path, "x;y", [row.format(index) for index in range(40)])
    with pytest.raises(BenchmarkError, match=message):
        load_file(path, target)
