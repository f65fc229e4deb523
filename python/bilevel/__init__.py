"""Decentralized bilevel optimization that needs no tuning.

`solve`, `compare` and `node` take the settings of the `bilevel` command. A problem of your own comes from
`bilevel.torch`, `bilevel.jax` or `bilevel.numpy`. `AdditiveClassifier`, `AdditiveRegressor`,
`BilevelClassifier` and `BilevelRegressor` are estimators for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import BilevelError, BilevelWarning, DivergedError, InputError
from ._native import __version__
from ._problem import Problem
from ._result import Comparison, Result
from ._solve import check_derivatives, compare, node, solve
from ._solver import Agents, Solver

if TYPE_CHECKING:
    from ._additive import AdditiveClassifier as AdditiveClassifier
    from ._additive import AdditiveRegressor as AdditiveRegressor
    from ._estimators import BilevelClassifier as BilevelClassifier
    from ._estimators import BilevelRegressor as BilevelRegressor

__all__ = [
    "Agents",
    "BilevelError",
    "BilevelWarning",
    "Comparison",
    "DivergedError",
    "InputError",
    "Problem",
    "Result",
    "Solver",
    "__version__",
    "check_derivatives",
    "compare",
    "node",
    "solve",
]

_ESTIMATORS = {
    "AdditiveClassifier": "._additive",
    "AdditiveRegressor": "._additive",
    "BilevelClassifier": "._estimators",
    "BilevelRegressor": "._estimators",
}


def __getattr__(name: str) -> Any:
    """Imports what needs another package only when it is asked for."""
    if name in ("jax", "numpy", "torch"):
        return import_module(f".{name}", __name__)
    if name in _ESTIMATORS:
        # This one says what to install, if scikit-learn is not there.
        import_module("._estimator", __name__)
        return getattr(import_module(_ESTIMATORS[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
