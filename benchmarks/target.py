"""Times the way to 90.7% on MNIST: `auto` beside AdaSDBO, here and in PyTorch, and a tuned solver in JAX."""

import argparse
import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from harness import print_table, round_milliseconds, run, run_peer

TARGET, REPEATS = 0.907, 3


def first_at_target(folder: Path, solver: str, rounds: int, seed: int) -> dict[str, Any]:
    with TemporaryDirectory() as out:
        flags = "--rounds", rounds, "--batch", 1_000, "--score-every", 1, "--seed", seed
        run("--data", folder, "--solver", solver, "--out", out, *flags)
        with (Path(out) / "history.csv").open() as file:
            rows = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    return next(row for row in rows if row["test_accuracy"] >= TARGET)


def main(folder: Path) -> None:
    peer = partial(run_peer, "in_autograd", folder)
    form = min(["batched", "in-turn"], key=lambda form: round_milliseconds(peer(50, 1, form)))
    contenders: dict[str, Callable[[int], dict[str, Any]]] = {
        "auto": partial(first_at_target, folder, "auto", 100),
        "adasdbo": partial(first_at_target, folder, "adasdbo", 1_500),
        f"AdaSDBO in PyTorch, agents {form}": lambda _: peer(1_500, TARGET, form),
        "the best of a grid in JAX": partial(run_peer, "tuned_in_jax", folder, TARGET),
    }
    turns = [{name: go(seed) for name, go in contenders.items()} for seed in range(REPEATS)]
    assert all(result["test_accuracy"] >= TARGET for turn in turns for result in turn.values())

    def middle(name: str, key: str) -> float:
        return float(median(turn[name][key] for turn in turns))

    seconds = {name: middle(name, "solve_seconds") for name in contenders}
    print_table(
        ["implementation", "rounds", "seconds", "times auto's"],
        (
            [
                name,
                f"{middle(name, 'rounds'):.0f}",
                f"{times:.3f}",
                f"{times / seconds['auto']:.1f}",
            ]
            for name, times in seconds.items()
        ),
    )
    print(
        "The grids' winners:",
        "; ".join(turn["the best of a grid in JAX"]["solver"] for turn in turns),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped IDX files")
    main(parser.parse_args().mnist.resolve())
