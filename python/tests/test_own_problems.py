import gc
import pickle
import signal
import tracemalloc
from collections import namedtuple

import bilevel
import numpy as np
import pytest
import torch
from support import FRAMEWORKS, Ridge, build, error, regression, ridge, ridge_data

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
Model = namedtuple("Model", "weights bias")


@each_framework
def test_x_and_y_come_back_in_their_own_shapes_within_their_bounds(framework):
    def outer(x, y, rows):
        return error(x, y.weights[0][:, 0], (rows[0], rows[1] - y.bias))

    def inner(x, y, rows):
        return outer(x, y, rows) + 2 ** x["log"] * (y.weights[0] ** 2).sum()

    y = Model([np.zeros((3, 1))], 0.0)
    problem = ridge(framework, outer=outer, inner=inner, x={"log": 3}, y=y, bounds=({"log": 1}, 4))
    result = bilevel.solve(problem, rounds=200)
    assert float(result.x["log"]) == 1
    assert (result.y.weights[0].shape, result.y.bias.shape) == ((3, 1), ())
    assert pickle.loads(pickle.dumps(result)).report == result.report


@each_framework
def test_a_private_x_may_differ_in_length(framework):
    def inner(x, y, own):
        return (y - x.sum()) ** 2

    def outer(x, y, own):
        return (y - 1) ** 2 + (x**2).sum()

    data = {"train": [None, None], "validation": [None, None], "private_x": True}
    problem = build(
        framework, outer=outer, inner=inner, x=[np.zeros(1), np.zeros(3)], y=np.zeros(()), **data
    )
    # Phi = (4 a / 2 - 1)^2 + 4 a^2 / 2 is least at a = 1/3.
    result = bilevel.solve(problem)
    assert [len(own) for own in result.x] == [1, 3]
    assert np.concatenate(result.x) == pytest.approx(1 / 3, rel=1e-5)


def test_a_module_is_learned_in_a_copy_also_where_vmap_cannot_go():
    network = torch.nn.Linear(3, 1).double()
    network.bias.requires_grad_(False).zero_()
    torch.nn.init.zeros_(network.weight)

    def outer(x, network, rows):
        return ((network(rows[0])[:, 0] - rows[1]) ** 2).mean() / 2

    def inner(x, network, rows):
        assert rows[0].abs().max().item() > 0
        return outer(x, network, rows) + x.exp() @ network.weight[0] ** 2 / 2

    settings = {"solver": "adasdbo", "rounds": 30}
    with torch.no_grad():
        result = bilevel.solve(ridge("torch", outer=outer, inner=inner, y=network), **settings)
    assert isinstance(result.y.weight, torch.nn.Parameter) and not network.weight.any()
    assert torch.allclose(result.y.weight[0], bilevel.solve(ridge("torch"), **settings).y)


@each_framework
def test_order_and_strides_change_nothing(framework):
    def run(change):
        train = [tuple(map(change, own)) for own in ridge_data()["train"]]
        problem = ridge(framework, train=train, y=change(np.arange(3.0)))
        return np.asarray(bilevel.solve(problem, solver="adasdbo", rounds=10).y)

    expected = run(np.array)
    for change in (
        np.asfortranarray,
        lambda own: own[::-1].copy()[::-1],
        lambda own: own.astype(">f8"),
    ):
        assert run(change) == pytest.approx(expected, rel=1e-12)


@each_framework
def test_bad_losses_and_data_are_named(framework):
    train = ridge_data()["train"]
    train[2][1][0] = np.nan
    refusals = [
        ({"outer": lambda x, y, rows: y}, r"outer loss of agent 0 .* shape \(3,\)"),
        ({"inner": lambda x, y, rows: None}, "inner loss of agent 0 .* NoneType"),
        ({"train": train}, "inner loss of agent 2 is not finite"),
        ({"train": train[:2]}, "validation .* 3 entries"),
        ({"train": [(np.zeros((4, 3)), np.zeros(5))] * 3}, "train of agent 0 .* rows=False"),
        ({"bounds": (np.zeros(2), None)}, "bounds"),
        ({"score": lambda x, y: {"rounds": 1}}, "rounds"),
        ({"score": lambda x, y: {"f1": y}}, "f1"),
    ]
    for changes, message in refusals:
        with pytest.raises(bilevel.InputError, match=message):
            bilevel.solve(ridge(framework, **changes))


class Scripted(Ridge):
    """Does something in the middle of a run, when it is agent 1's turn."""

    def __init__(self, event):
        self.calls, self.event = 0, event

    def inner(self, x, y, rows):
        self.calls += 1
        loss, gradient = super().inner(x, y, rows)
        return (self.event() or loss) if self.calls == 101 else loss, gradient


def scripted(event):
    return bilevel.numpy.Problem(Scripted(event), **ridge_data())


@pytest.mark.parametrize("call", [bilevel.solve, bilevel.compare])
def test_an_exception_comes_back_as_itself(call):
    failure = KeyError("mine")

    def fail():
        raise failure

    with pytest.raises(KeyError) as caught:
        call(scripted(fail))
    assert caught.value is failure and caught.traceback[-1].name == "fail"


def test_a_later_nan_names_its_function_and_keeps_the_result():
    with pytest.raises(bilevel.DivergedError, match="inner loss of agent 1 is not") as caught:
        bilevel.solve(scripted(lambda: np.nan), solver="adasdbo")
    assert np.isfinite(caught.value.result.y).all() and caught.value.result.y.any()


def test_ctrl_c_inside_a_loss_keeps_the_result():
    with pytest.warns(bilevel.BilevelWarning, match="interrupted"):
        result = bilevel.solve(scripted(lambda: signal.raise_signal(signal.SIGINT)), tolerance=0)
    assert result.status == "interrupted" and 0 < result.summary["rounds"] < 100
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@each_framework
def test_negative_curvature_is_named(framework):
    problem = ridge(framework, inner=lambda x, y, rows: error(x, y, rows) - 3 * y[0] ** 2 + x @ y)
    with pytest.warns(bilevel.BilevelWarning, match="negative curvature"):
        result = bilevel.solve(problem, rounds=20)
    assert "negative curvature" in result.summary["warnings"][0]
    with pytest.warns(), pytest.raises(bilevel.DivergedError, match="negative curvature"):
        bilevel.solve(problem, solver="d-soba", set={"step_y": 1e6})


def test_a_wrong_derivative_or_shape_is_named():
    def changed(change):
        objective = Ridge()
        objective.products = lambda *point: change(*Ridge().products(*point))
        return bilevel.numpy.Problem(objective, **ridge_data())

    bilevel.check_derivatives(changed(lambda by_x, by_y: (by_x, by_y)))
    for change, message in [
        (lambda by_x, by_y: (-by_x, by_y), "J v of agent 0"),
        (lambda by_x, by_y: (by_x, 1.01 * by_y), "H v of agent 0"),
        (lambda by_x, by_y: (by_x, by_y[:, None]), r"H v of agent 0 has the shape \(3, 1\)"),
        (lambda by_x, by_y: by_y, "products of agent 0 must return"),
    ]:
        with pytest.raises(bilevel.InputError, match=message):
            bilevel.check_derivatives(changed(change))


@each_framework
def test_rounds_leave_no_python_objects_behind(framework):
    problem, kept = ridge(framework, train=[regression()] * 3), []
    tracemalloc.start()
    for rounds in (20, 20, 220):
        bilevel.solve(problem, solver="adasdbo", rounds=rounds, batch=8)
        gc.collect()
        kept.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert kept[2] - kept[1] < 200 * 100


def test_a_comparison_runs_every_solver_on_a_problem_of_ones_own():
    comparison = bilevel.compare(ridge("jax"), rounds=30, seed=range(2), topology=["ring", "path"])
    assert len(comparison.runs["run"]) == 9 * 2 * 2 and comparison.is_complete
    single = bilevel.solve(ridge("jax"), rounds=30, seed=1, topology="path", solver="sparkle")
    assert single.summary["validation_loss"] in comparison.runs["validation_loss"]


def test_a_loss_that_is_random_or_cut_off_from_x_is_pointed_out():
    noisy = ridge("torch", outer=lambda x, y, rows: error(x, y, rows) + torch.rand(()))
    with pytest.raises(bilevel.InputError, match="outer loss gave two values"):
        bilevel.solve(noisy)
    with pytest.warns(bilevel.BilevelWarning, match="x never moved"):
        bilevel.solve(
            ridge("torch", inner=lambda x, y, rows: error(x, y, rows) + x.detach().exp() @ y**2)
        )
