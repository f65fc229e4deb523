"""The Python package's signatures, and objects of it to pickle."""

import inspect
from importlib import import_module
from typing import Any

import bilevel
import numpy as np
import pandas as pd
from study import INPUTS

ESTIMATORS = ["BilevelClassifier", "BilevelRegressor"]


def parameters(function: Any) -> list[list[str | None]]:
    """Each one's name, kind and default."""
    return [
        [own.name, own.kind.name, None if own.default is own.empty else repr(own.default)]
        for own in inspect.signature(function).parameters.values()
    ]


def describe(item: Any) -> dict[str, Any]:
    if inspect.isfunction(item):
        return {"parameters": parameters(item)}
    if not inspect.isclass(item):
        return {}
    own = [base for base in item.__mro__ if base.__module__.startswith("bilevel")]
    names = {name for base in own for name in vars(base) if name[0] != "_" or name == "__init__"}
    return {
        "bases": [base.__name__ for base in item.__mro__ if is_public(base)],
        "members": {name: describe(getattr(item, name)) for name in sorted(names)},
    }


def is_public(base: type) -> bool:
    return base.__module__ in ("bilevel", "builtins") or base.__module__ == "sklearn.base"


def interface() -> dict[str, Any]:
    """Every public function and class, by its path."""
    found = {name: getattr(bilevel, name) for name in [*bilevel.__all__, *ESTIMATORS]}
    for name in ("jax", "numpy", "torch"):
        module = import_module(f"bilevel.{name}")
        found |= {f"{name}.{own}": getattr(module, own) for own in module.__all__}
    return {path: describe(item) for path, item in found.items()}


def patients(name: str) -> Any:
    return pd.read_csv(INPUTS / name, na_values="unknown").drop(columns="id")


def make() -> dict[str, Any]:
    rows = patients("both.csv")
    outcome, stay, clinic = (rows.pop(name) for name in ("outcome", "stay", "clinic"))
    few: dict[str, Any] = {"train": (rows, outcome), "agents": 2, "rounds": 20, "score_every": 10}
    return {
        "result": bilevel.solve("cleaning", **few),
        "comparison": bilevel.compare(solver=["auto", "adasdbo"], **few),
        "classifier": bilevel.BilevelClassifier().fit(rows, outcome, sites=clinic),
        "regressor": bilevel.BilevelRegressor(agents=2).fit(rows, stay),
    }


def observe(item: Any) -> dict[str, Any]:
    """Its public attributes, and what it predicts."""
    rows = patients("new.csv").drop(columns=["outcome", "stay", "clinic"])
    seen = {name: getattr(item, name) for name in vars(item) if name[0] != "_"}
    for name in ("predict", "predict_proba"):
        seen |= {name: getattr(item, name)(rows)} if hasattr(item, name) else {}
    return {name: plain(own) for name, own in seen.items()}


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(own) for key, own in value.items()}
    if isinstance(value, list):
        return [plain(own) for own in value]
    if isinstance(value, str) and value.startswith("<!DOCTYPE"):
        return f"a page of {len(value)} characters"
    return None if isinstance(value, float) and np.isnan(value) else value
