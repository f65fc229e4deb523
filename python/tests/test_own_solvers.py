"""A solver of one's own, and what a researcher measures and plots."""

import json
import runpy

import bilevel
import matplotlib.figure
import numpy as np
import pytest
from support import CASES, FRAMEWORKS, ROOT, build, quadratic, ridge

AdaSDBO = runpy.run_path(f"{ROOT}/examples/adasdbo_in_python.py")["AdaSDBO"]
pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")


def solver_of(step):
    return type("Mine", (bilevel.Solver,), {"name": "mine", "step": staticmethod(step)})()


def flat(value):
    return np.hstack([np.ravel(own) for own in (value if isinstance(value, list) else [value])])


def private_x():
    return build(
        "torch",
        inner=lambda x, y, own: (y - x.sum()) ** 2,
        outer=lambda x, y, own: (y - 1) ** 2 + (x**2).sum(),
        x=[np.zeros(1), np.zeros(3)],
        y=np.zeros(1)[0],
        train=[None, None],
        validation=[None, None],
        private_x=True,
    )


def private_y():
    return ridge("torch", y=[np.full(3, 1.0 * at) for at in range(3)], private_y=True)


@pytest.mark.parametrize("make", [lambda: None, lambda: "cleaning", private_x, private_y])
def test_the_example_matches_the_built_in_solver_also_when_resumed(make, tmp_path):
    problem = make()
    settings = {"set": {"gamma": 2}, "batch": 20}
    settings |= {} if isinstance(problem, bilevel.Problem) else {"precision": "f64"}
    theirs = bilevel.solve(problem, solver="adasdbo", rounds=60, **settings)
    bilevel.solve(problem, solver=AdaSDBO(), rounds=25, out=tmp_path, **settings)
    mine = bilevel.solve(problem, solver=AdaSDBO(), rounds=60, resume=tmp_path)
    assert mine.summary["resumed_from"] == 25 and "mine" in mine.report
    for key in "rounds", "bytes_sent", "rows_read":
        assert mine.summary[key] == theirs.summary[key]
    for ours, expected in (mine.x, theirs.x), (mine.y, theirs.y):
        assert flat(ours) == pytest.approx(flat(expected), abs=1e-12, rel=0)


def test_a_comparison_plots_it_beside_auto_and_marks_what_diverged():
    def explode(state, agents):
        state["y"] = 1e60 * (state["y"] + 1)

    wild = solver_of(explode)
    wild.name = "wild"
    solvers = [AdaSDBO(), "auto", wild]
    problem = ridge("jax", score=lambda x, y: {"size of $y$": abs(y).sum()})
    runs = bilevel.compare(
        problem, solver=solvers, step=[0.1, 1], seed=range(2), rounds=20, exact_scores=True
    )
    assert "size of $y$" in runs.report and "size of $y$" in runs.runs
    figure = matplotlib.figure.Figure()
    ax = runs.plot("hypergradient_norm", ax=figure.subplots())
    lines, labels = ax.get_legend_handles_labels()
    assert labels == ["mine step=0.1", "mine step=1", "auto", "wild (diverged)"]
    assert len({str(line._unscaled_dash_pattern) for line in lines}) == 4
    assert ax.get_yscale() == "log" and "x" in [line.get_marker() for line in ax.lines]
    figure.draw_without_rendering()
    with pytest.raises(bilevel.InputError, match="'f1'"):
        runs.plot("f1", ax=ax)


def test_a_setting_named_step_is_swept_and_a_whole_one_can_count():
    def move(state, agents, step, times):
        state["x"] += sum(step for _ in range(times))

    solver = solver_of(move)
    solver.settings = {"step": 1.0, "times": 2}
    runs = bilevel.compare(ridge("jax"), solver=solver, step=[0.5, 2], set={"times": 3}, rounds=1)
    assert list(runs.runs["x_moved"]) == [1.5, 6]


def test_sums_are_exact_and_counted():
    def step(state, agents):
        state["x"][:] = agents.sum(np.arange(3.0)[:, None]) / agents.count

    result = bilevel.solve(ridge("jax"), solver=solver_of(step), rounds=4, topology="path")
    assert list(result.x) == [1, 1, 1] and result.summary["bytes_sent"] > 0
    assert result.summary["iterations"] < result.summary["rounds"]


def test_mistakes_in_a_step_are_named():
    for step, kind, message in [
        (lambda state, agents: state.update(x=state["x"][0]), bilevel.InputError, r"x .* \(3, 3\)"),
        (lambda state, agents: state.update(t=1), bilevel.InputError, "t must be"),
        (lambda state, agents: state.clear(), bilevel.InputError, "x must be"),
        (lambda state, agents: agents.mix(state), bilevel.InputError, "change its state"),
        (lambda state, agents: agents.terms(*state.values(), "g"), bilevel.InputError, '"g"'),
        (lambda state, agents: state["m"], KeyError, "m"),
    ]:
        with pytest.raises(kind, match=message):
            bilevel.solve(ridge("jax"), solver=solver_of(step))
    twin = AdaSDBO()
    twin.name = "auto"
    with pytest.raises(bilevel.InputError, match="auto"):
        bilevel.solve(solver=twin)


def test_a_callback_sees_each_scoring_and_stops_the_run():
    seen = []
    result = bilevel.solve(
        solver="adasdbo", score_every=5, callback=lambda row: seen.append(row) or len(seen) > 3
    )
    assert [row["rounds"] for row in seen] == list(result.history["rounds"]) == [0, 5, 10, 15]
    assert result.status == "interrupted" and not result.summary["warnings"]
    ax = result.plot(ax=matplotlib.figure.Figure().subplots())
    assert list(ax.lines[0].get_ydata()) == list(result.history["test_accuracy"][1:])
    with pytest.raises(ZeroDivisionError):
        bilevel.solve(callback=lambda row: 1 / 0)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_private_y_reaches_its_closed_form(framework):
    path = CASES / "optima/base.json"
    agents = json.loads(path.read_text())["agents"]
    hessian = pull = 0
    for own in agents:
        slope, offset = (np.linalg.solve(own["A"], own[key]) for key in "Bb")
        hessian += own["s"] * slope.T @ slope + own["rho"] * np.eye(slope.shape[1])
        pull += own["s"] * slope.T @ (own["c"] - offset) + own["rho"] * np.array(own["d"])
    result = bilevel.solve(quadratic(framework, path, private_y=True))
    assert np.asarray(result.x) == pytest.approx(np.linalg.solve(hessian, pull), rel=1e-6)
    for own, y in zip(agents, result.y, strict=True):
        expected = np.linalg.solve(own["A"], own["B"] @ np.asarray(result.x) + own["b"])
        assert np.asarray(y) == pytest.approx(expected, rel=1e-6) and result.status == "converged"
