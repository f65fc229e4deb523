import json

import bilevel
import numpy as np
import pytest
from support import CASES, FRAMEWORKS, Ridge, linear, quadratic, relative_error, ridge, ridge_data

OPTIMA = json.loads((CASES / "optima/expected.json").read_text())


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("case", ["logistic", "softmax", "squared", "quadratic"])
def test_two_losses_take_the_known_steps(framework, case):
    folder = CASES / "steps" / case
    is_linear = case != "quadratic"
    problem = (
        linear(framework, case) if is_linear else quadratic(framework, folder / "problem.json")
    )
    runs = json.loads((folder / "expected.json").read_text())
    assert len(runs) == 4
    for run in runs:
        pairs = list(zip(run["args"], run["args"][1:], strict=False))
        flags, assigned = dict(pairs), (own.split("=") for flag, own in pairs if flag == "--set")
        result = bilevel.solve(
            problem,
            solver=flags["--solver"],
            topology=flags["--topology"],
            rounds=int(flags["--rounds"]),
            tolerance=0,
            set={key: float(value) for key, value in assigned},
        )
        assert relative_error(result.x, run["x"]) <= 1e-9
        assert relative_error(result.y, run["y"]) <= 1e-9


@pytest.mark.parametrize("name", OPTIMA)
def test_the_default_solver_finds_each_optimum(name):
    problem = quadratic("jax", CASES / f"optima/{name}.json")
    result = bilevel.solve(problem, rounds=OPTIMA[name]["rounds"])
    assert result.status == "converged"
    assert relative_error(result.x, OPTIMA[name]["x"]) <= 1e-6


@pytest.mark.parametrize("solver", ["adasdbo", "sldbo", "dbo"])
def test_every_way_draws_the_batches_of_the_built_in_problem(solver):
    data, common = ridge_data(), {"solver": solver, "rounds": 60, "batch": 7, "seed": 5}
    common["set"] = {"form": "cg"} if solver == "dbo" else {}
    rows = {role: data[role] for role in ("train", "validation")}
    model = {"penalty": "per-feature", "scale": "none", "no_intercept": True, "precision": "f64"}
    expected = bilevel.solve(**rows, **model, **common)
    for problem in (ridge("jax"), ridge("torch"), bilevel.numpy.Problem(Ridge(), **data)):
        result = bilevel.solve(problem, **common)
        assert relative_error(result.x, expected.x) < 1e-9
        # The built-in J v reads no rows, and DBO alone asks for nothing else in some calls.
        assert solver == "dbo" or result.summary["rows_read"] == expected.summary["rows_read"]
        assert not np.allclose(bilevel.solve(problem, **common | {"seed": 6}).y, result.y)
