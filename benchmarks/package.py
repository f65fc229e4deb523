"""Measures the installed Python package beside the command, and beside loops written in JAX."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from harness import print_table, round_milliseconds, run, run_peer

BUILT_IN_ROUNDS, JAX_ROUNDS = 300, 100


def take_turns(unit: str, turns: int, contenders: dict[str, Callable[[], float]]) -> None:
    """Prints each one's median, and the first one's as a multiple of it."""
    results = [[measure() for measure in contenders.values()] for _ in range(turns)]
    medians = [median(column) for column in zip(*results, strict=True)]
    rows = zip(contenders, medians, strict=True)
    print_table(
        ["", unit, "ratio"],
        ([name, f"{value:.3g}", f"{medians[0] / value:.2f}"] for name, value in rows),
    )


def main(mnist: Path) -> None:
    flags = "--data", mnist, "--solver", "adasdbo", "--rounds", BUILT_IN_ROUNDS
    built_in = {
        "Python": lambda: run_peer("in_package", "built-in", mnist, BUILT_IN_ROUNDS)["seconds"],
        "the command": lambda: run(*flags)["seconds"],
    }
    take_turns("seconds", 7, built_in)

    def a_round(peer: str, *way: str) -> float:
        return round_milliseconds(run_peer(peer, mnist, JAX_ROUNDS, *way))

    in_jax: dict[str, Callable[[], float]] = {
        "bilevel.jax": partial(a_round, "by_adapter", "adapter"),
        "autodiff, agents batched": partial(a_round, "by_adapter", "batched"),
        "autodiff, agents in turn": partial(a_round, "by_adapter", "in-turn"),
        "by hand, bytes": partial(a_round, "in_jax", "u8", "in-turn"),
        "by hand, floats": partial(a_round, "in_jax", "f32", "in-turn"),
        "by hand, floats, batched": partial(a_round, "in_jax", "f32", "batched"),
    }
    take_turns("ms per round", 3, in_jax)

    peaks = {
        library: run_peer("in_package", "memory", library)["peaks"] for library in ("jax", "torch")
    }
    print_table(
        ["adapter", "peak MB at 1,000 rounds", "at 10,000"],
        ([name, f"{peak[1]:.1f}", f"{peak[-1]:.1f}"] for name, peak in peaks.items()),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four IDX files")
    main(parser.parse_args().mnist.resolve())
