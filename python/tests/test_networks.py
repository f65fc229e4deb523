"""Networks in PyTorch, as x and as y."""

import copy

import bilevel
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")


def test_auto_cleans_the_labels_of_a_relu_network():
    torch.manual_seed(0)
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    pixels = pixels.float() / 16
    noisy, trusted, test = torch.randperm(len(digits)).tensor_split([800, 1_200])
    labels = torch.where(torch.rand(len(digits)) < 0.5, torch.randint_like(digits, 10), digits)

    def inner(x, network, rows):
        losses = cross_entropy(network(rows[0]), rows[1], reduction="none")
        return (x[rows[2]].sigmoid() * losses).mean()

    def accuracy(bounds):
        problem = bilevel.torch.Problem(
            inner=inner,
            outer=lambda x, network, rows: cross_entropy(network(rows[0]), rows[1]),
            x=[torch.zeros(400)] * 2,
            y=nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)),
            train=[(pixels[rows], labels[rows], torch.arange(400)) for rows in noisy.chunk(2)],
            validation=[(pixels[rows], digits[rows]) for rows in trusted.chunk(2)],
            private_x=True,
            bounds=bounds,
        )
        result = bilevel.solve(problem, rounds=600)
        assert result.summary["method"] == "nonconvex" and result.status != "converged"
        return (result.y(pixels[test]).argmax(1) == digits[test]).float().mean()

    assert accuracy((-5, 5)) > max(0.9, accuracy((0, 0)) + 0.03)


def test_each_agent_keeps_its_own_buffers_and_frozen_weights():
    def scaled(factor):
        module = nn.Linear(1, 1).double()
        module.register_buffer("factor", torch.tensor(factor))
        module.bias.requires_grad_(False).fill_(factor)
        return module

    problem = bilevel.torch.Problem(
        inner=lambda x, y, _: (y - x.weight.sum()) ** 2,
        outer=lambda x, y, _: (x.weight.sum() - x.factor - x.bias.sum()) ** 2,
        x=[scaled(1.0), scaled(2.0)],
        y=torch.zeros((), dtype=torch.float64),
        train=[None] * 2,
        validation=[None] * 2,
        private_x=True,
    )
    assert [own.weight.item() for own in bilevel.solve(problem).x] == pytest.approx([2, 4])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 4, batch_first=True),
        lambda: nn.GRU(4, 4, batch_first=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True, activation="gelu"),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation="gelu").eval(),
    ],
)
def test_recurrent_layers_and_attention_serve_as_x_and_as_y(make, dtype):
    torch.manual_seed(0)

    def through(module, rows):
        result = module(rows)
        return result[0] if isinstance(result, tuple) else result

    module, rows = make().to(dtype), list(torch.randn(2, 5, 3, 4, dtype=dtype))
    problem = bilevel.torch.Problem(
        inner=lambda x, y, own: (through(y, through(x, own)) - own).square().mean(),
        outer=lambda x, y, own: (through(y, own) - own).square().mean(),
        x=module,
        y=copy.deepcopy(module),
        train=rows,
        validation=rows,
    )
    if dtype == torch.float64:
        bilevel.check_derivatives(problem)
    result = bilevel.solve(problem, solver="adasdbo", rounds=5)
    assert result.summary["x_moved"] > 0
    assert not torch.equal(through(result.x, rows[0]), through(module, rows[0]))


def test_data_follows_y_to_a_device_without_doubles(monkeypatch):
    monkeypatch.setattr(bilevel.torch, "_has_doubles", lambda device: False)
    rows = [torch.ones(2, dtype=torch.float64).numpy()]
    arguments = {"inner": None, "outer": None, "x": rows[0], "train": rows, "validation": rows}
    monkeypatch.setattr(bilevel.torch.Problem, "_to_numpy", lambda _, leaf: rows[0])
    problem = bilevel.torch.Problem(y=torch.zeros(2, device="meta"), **arguments)
    for tensor in *problem._agents[0].train.leaves, *problem._answer(rows[0], rows[0]):
        assert (tensor.device.type, tensor.dtype) == ("meta", torch.float32)
