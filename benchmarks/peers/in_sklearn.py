"""The pooled rows in scikit-learn, with its own cross-validation. Imports are off the clock."""

import json
import sys
import time

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def heart(files: list[str]) -> float:
    train, test = (np.genfromtxt(file, delimiter=",") for file in files)
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegressionCV())
    model.fit(train[:, :-1], train[:, -1] > 0)
    return model.score(test[:, :-1], test[:, -1] > 0)


def school(files: list[str]) -> float:
    train, test = (np.loadtxt(file, delimiter=",") for file in files)
    model = make_pipeline(StandardScaler(), RidgeCV(alphas=np.logspace(-3, 5, 33)))
    model.fit(train[:, 2:], train[:, 1])
    return root_mean_squared_error(test[:, 1], model.predict(test[:, 2:]))


def reuters(files: list[str]) -> float:
    train, train_labels, test, test_labels = load_svmlight_files(files)
    return LogisticRegressionCV().fit(train, train_labels).score(test, test_labels)


if __name__ == "__main__":
    job = {"heart": heart, "school": school, "reuters": reuters}[sys.argv[1]]
    start = time.perf_counter()
    score = job(sys.argv[2:])
    print(json.dumps({"score": score, "seconds": time.perf_counter() - start}))
