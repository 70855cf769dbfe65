"""Trains on the handwritten digits that come with scikit-learn, beside its own forest."""

from time import perf_counter

import sklearn.ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastforest


def main() -> None:
    X_train, X_test, y_train, y_test = train_test_split(
        *load_digits(return_X_y=True), random_state=0
    )
    print(f"digits: {len(X_train):,} training rows, 500 trees, every core")
    print(f"{'':14}{'out-of-bag':>12}{'test':>8}{'fit':>10}")
    for name, library in (("fastforest", fastforest), ("scikit-learn", sklearn.ensemble)):
        forest = library.RandomForestClassifier(500, oob_score=True, n_jobs=-1, random_state=0)
        start = perf_counter()
        forest.fit(X_train, y_train)
        seconds = perf_counter() - start
        score = forest.score(X_test, y_test)
        print(f"{name:14}{forest.oob_score_:12.3f}{score:8.3f}{seconds:8.2f} s")


if __name__ == "__main__":
    main()
