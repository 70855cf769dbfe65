"""Times fits of 20 trees on one thread, for `.ci/platforms speed`.

Usage: fit_times.py FILE [REFERENCE]. With a reference, it fails if any fit is over 1.3x as slow.
"""

import json
import sys
from pathlib import Path
from timeit import repeat

from sklearn.datasets import make_classification, make_friedman1

import fastforest

SLOWEST = 1.3


def fit_seconds(kind: str, table: tuple) -> float:
    model = getattr(fastforest, kind)(20, n_jobs=1, random_state=0)
    return min(repeat(lambda: model.fit(*table), number=1, repeat=5))


def main(path: Path, reference: Path | None = None) -> None:
    numbers = make_friedman1(30_000, 10, noise=1, random_state=0)
    two, eight = (
        make_classification(50_000, 30, n_informative=10, n_classes=n_classes, random_state=0)
        for n_classes in (2, 8)
    )
    seconds = {
        "regression": fit_seconds("RandomForestRegressor", numbers),
        "extra trees": fit_seconds("ExtraTreesRegressor", numbers),
        "two classes": fit_seconds("RandomForestClassifier", two),
        "eight classes": fit_seconds("RandomForestClassifier", eight),
    }
    path.write_text(json.dumps(seconds))
    if reference:
        theirs = json.loads(reference.read_text())
        for name, mine in seconds.items():
            print(f"{name}: {mine:.3f} s, {mine / theirs[name]:.2f}x {reference.stem}'s time")
        if any(mine > SLOWEST * theirs[name] for name, mine in seconds.items()):
            sys.exit(f"A fit took over {SLOWEST}x the time.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
