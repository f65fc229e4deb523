"""Three agents learn a weight for each training row of a small network, and find wrong labels."""

import bilevel
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

AGENTS, ROWS, WRONG = 3, 100, 25
Rows = dict[str, Tensor]

torch.manual_seed(0)


def draw(count: int, wrong: int = 0) -> Rows:
    """Points above and below a V. The first few get the wrong label."""
    points = torch.randn(count, 2)
    labels = (points[:, 1] > points[:, 0].abs() - 0.8).long()
    labels[:wrong] = 1 - labels[:wrong]
    # A mini-batch takes the same rows of every entry, so `row` says which weights go with it.
    return {"points": points, "labels": labels, "row": torch.arange(count)}


def inner(log_odds: Tensor, network: nn.Module, rows: Rows) -> Tensor:
    losses = cross_entropy(network(rows["points"]), rows["labels"], reduction="none")
    ridge = sum(weights.square().sum() for weights in network.parameters())
    return (log_odds[rows["row"]].sigmoid() * losses).mean() + 0.002 * ridge


def outer(log_odds: Tensor, network: nn.Module, rows: Rows) -> Tensor:
    return cross_entropy(network(rows["points"]), rows["labels"])


test = draw(1_000)


def score(log_odds: list[Tensor], network: nn.Module) -> dict[str, float]:
    return {"test_accuracy": (network(test["points"]).argmax(1) == test["labels"]).float().mean()}


problem = bilevel.torch.Problem(
    outer=outer,
    inner=inner,
    x=[torch.zeros(ROWS) for _ in range(AGENTS)],
    y=nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)),
    train=[draw(ROWS, WRONG) for _ in range(AGENTS)],
    validation=[draw(50) for _ in range(AGENTS)],
    private_x=True,
    bounds=(-5, 5),
    score=score,
)
result = bilevel.solve(problem, rounds=1_000)

weights = torch.stack(result.x).sigmoid()
print(result)
print(f"mean weight of the wrong rows: {weights[:, :WRONG].mean():.2f}")
print(f"mean weight of the right rows: {weights[:, WRONG:].mean():.2f}")
