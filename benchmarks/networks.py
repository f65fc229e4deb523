"""Networks on MNIST as the inner problem, through `bilevel.torch` and with nothing set."""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import bilevel
import torch
from harness import print_table
from peers.mnist import read
from torch import nn
from torch.nn.functional import cross_entropy

AGENTS, ROWS = 5, 5_000
# A row's weight is the sigmoid of its x, and so lies between 0.0001 and 0.9999.
LOG_ODDS = 9.2
NETWORKS: dict[str, Callable[[], Any]] = {
    "784-300-10": lambda: nn.Sequential(nn.Linear(784, 300), nn.ReLU(), nn.Linear(300, 10)),
    "convolutional": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        nn.Conv2d(1, 8, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 5, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 10),
    ),
}


def error(x: Any, network: Any, rows: Any) -> Any:
    return cross_entropy(network(rows[0]), rows[1])


def weighted(x: Any, network: Any, rows: Any) -> Any:
    losses = cross_entropy(network(rows[0]), rows[1], reduction="none")
    return (x[rows[2]].sigmoid() * losses).mean()


def decayed(x: Any, network: Any, rows: Any) -> Any:
    squares = sum(weights.square().sum() for weights in network.parameters())
    return error(x, network, rows) + x.exp() * squares / 2


def learn(folder: Path, network: str, seed: int, decay: float | None) -> dict[str, Any]:
    """Tunes a weight decay from that start or, without one, cleans labels of which half are redrawn."""
    (images, labels), (test_images, test_labels) = (
        (torch.tensor(own.pixels) / 255, torch.tensor(own.labels))
        for own in (read(folder, "train"), read(folder, "t10k"))
    )
    torch.manual_seed(seed)
    train, trusted = torch.randperm(len(labels))[: 2 * ROWS].view(2, AGENTS, -1)
    redrawn = torch.where(torch.rand(len(labels)) < 0.5, torch.randint_like(labels, 10), labels)
    given = redrawn if decay is None else labels
    if decay is None:
        task = {"inner": weighted, "x": list(torch.zeros(train.shape)), "private_x": True}
        task["bounds"] = -LOG_ODDS, LOG_ODDS
    else:
        task = {"inner": decayed, "x": torch.tensor(decay).log(), "bounds": (-16, 0)}
    problem = bilevel.torch.Problem(
        outer=error,
        y=NETWORKS[network](),
        train=[(images[rows], given[rows], torch.arange(len(rows))) for rows in train],
        validation=[(images[rows], labels[rows]) for rows in trusted],
        **task,
    )
    result = bilevel.solve(problem)
    accuracy = (result.y(test_images).argmax(1) == test_labels).float().mean().item()
    tuned = "" if decay is None else f"{result.x.exp():.1e}"
    return result.summary | {"accuracy": accuracy, "decay": tuned}


def main(mnist: Path, tasks: list[str]) -> None:
    cases: dict[str, list[tuple[str, int, float | None]]] = {
        "cleaning": [("784-300-10", seed, None) for seed in range(3)],
        "convolutional": [("convolutional", 0, None)],
        "decay": [("784-300-10", 0, start) for start in (1e-5, 1e-2)],
    }
    for task in tasks or cases:
        runs = [learn(mnist, *case) for case in cases[task]]
        keys = [
            "status",
            "method",
            "rounds",
            "solve_seconds",
            "validation_loss",
            "decay",
            "accuracy",
        ]
        rows = ([*case, *map(run.get, keys)] for case, run in zip(cases[task], runs, strict=True))
        print_table(["network", "seed", "start", *keys], rows)
        print(f"{task}: {mean(run['accuracy'] for run in runs):.2%} on average\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four IDX files")
    parser.add_argument("tasks", nargs="*", help="of cleaning, convolutional and decay")
    main(**vars(parser.parse_args()))
