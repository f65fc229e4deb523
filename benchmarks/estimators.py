"""Cross-validates the estimators on small unscaled tables, beside scikit-learn's tuned models."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

from bilevel import BilevelClassifier, BilevelRegressor
from harness import print_table
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def row(name: str, data: Any, ours: Any, theirs: Any, scoring: str) -> list[str]:
    scores, seconds, folds = [], [], KFold(shuffle=True, random_state=0)
    for model in (ours, make_pipeline(StandardScaler(), theirs), theirs):
        start = time.perf_counter()
        scores.append(abs(cross_val_score(model, *data, cv=folds, scoring=scoring).mean()))
        seconds.append(time.perf_counter() - start)
    return [name, *(f"{score:.4g}" for score in scores), f"{seconds[0] / seconds[1]:.1f}"]


def rows() -> Iterator[list[str]]:
    for name in ("iris", "wine", "breast_cancer"):
        data = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield row(name, data, BilevelClassifier(), LogisticRegressionCV(), "accuracy")
    for name, data in {
        "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
        "friedman1": datasets.make_friedman1(200, noise=1, random_state=0),
        "friedman2": datasets.make_friedman2(200, noise=100, random_state=0),
        "wide": datasets.make_regression(100, 50, noise=50, random_state=0),
    }.items():
        yield row(name, data, BilevelRegressor(), RidgeCV(), "neg_root_mean_squared_error")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(["data", "bilevel", "theirs, scaled", "theirs, unscaled", "time ratio"], rows())
