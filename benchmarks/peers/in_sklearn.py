"""The pooled rows in scikit-learn, with its own cross-validation, from the files to a test score.

Imports are off the clock. A quick job is repeated in the same process, and its least time counts.
"""

import gzip
import json
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

REPEATS, ENOUGH_SECONDS = 5, 3


def tables(files: list[str]) -> list[Any]:
    """By hand, which is quicker than a pipeline that imputes, scales and encodes."""
    frames = [pd.read_csv(file, usecols=lambda name: name != "site") for file in files]
    labels, count = [frame.pop("label").to_numpy() for frame in frames], len(frames[0])
    both = pd.concat(frames)
    numeric = both.select_dtypes("number")
    values = numeric.to_numpy(float)
    mean, deviation = np.nanmean(values[:count], 0), np.nanstd(values[:count], 0)
    parts = [np.nan_to_num((values - mean) / np.where(deviation > 0, deviation, 1))]
    for name in both.columns.difference(numeric.columns):
        codes, categories = pd.factorize(both[name])
        parts.append(codes[:, None] == np.arange(len(categories)))
    rows = np.hstack(parts)
    return [rows[:count], labels[0], rows[count:], labels[1]]


def sparse(files: list[str]) -> list[Any]:
    parts = load_svmlight_files(files)
    if parts[0].nnz > np.prod(parts[0].shape) / 4:
        parts[::2] = [rows.toarray() for rows in parts[::2]]
    return list(parts)


def images(folders: list[str]) -> list[Any]:
    def read(name: str, header: int) -> Any:
        with gzip.open(f"{folders[0]}/{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), "u1", offset=header)

    parts = []
    for prefix in ("train", "t10k"):
        labels = read(f"{prefix}-labels-idx1", 8)
        parts += [
            read(f"{prefix}-images-idx3", 16).reshape(len(labels), -1) / np.float32(255),
            labels,
        ]
    return parts


def job(kind: str, solver: str, jobs: int, files: list[str]) -> dict[str, float]:
    read = {"tables": tables, "sparse": sparse, "images": images}[kind]
    rows, labels, test_rows, test_labels = read(files)
    if solver == "ridge":
        ridge = RidgeCV(alphas=np.logspace(-3, 5, 17)).fit(rows, labels)
        return {"test_rmse": root_mean_squared_error(test_labels, ridge.predict(test_rows))}
    model = LogisticRegressionCV(solver=solver, scoring="neg_log_loss", n_jobs=jobs)
    probabilities = model.fit(rows, labels).predict_proba(test_rows)
    return {
        "test_loss": float(log_loss(test_labels, probabilities, labels=model.classes_)),
        "test_accuracy": float(np.mean(model.classes_[probabilities.argmax(1)] == test_labels)),
    }


if __name__ == "__main__":
    kind, solver, jobs, threads, *files = sys.argv[1:]
    warnings.simplefilter("ignore")
    times: list[float] = []
    with threadpool_limits(int(threads)):
        while len(times) < REPEATS and sum(times) < ENOUGH_SECONDS:
            start = time.perf_counter()
            scores = job(kind, solver, int(jobs), files)
            times.append(time.perf_counter() - start)
    print(json.dumps(scores | {"seconds": min(times)}))
