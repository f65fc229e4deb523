"""Times an AdaSDBO round on MNIST beside other solvers, JAX, PyTorch and the FMA peak."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from harness import cargo, print_table, round_milliseconds, run, run_peer

ROUNDS, REPEATS = 300, 5
# Forward and backward, 2 operations each, over 1,000 rows with 18 columns and 1,000 with 9.
OPERATIONS_PER_ROUND = 5 * 2 * 2 * 784 * 1_000 * (18 + 9)

Contender = Callable[[], dict[str, Any]]


def fastest_form(peer: str, folder: Path) -> tuple[str, Contender]:
    forms = list(product(["u8", "f32"], ["batched", "in-turn"]))
    form = min(forms, key=lambda form: round_milliseconds(run_peer(peer, folder, 100, *form)))
    return "rows as {}, agents {}".format(*form), partial(run_peer, peer, folder, ROUNDS, *form)


def main(folder: Path) -> None:
    flags = "--data", folder, "--rounds", ROUNDS, "--score-every", ROUNDS
    contenders: dict[str, Contender] = {"bilevel": partial(run, *flags, "--solver", "adasdbo")}
    for solver in ("sldbo", "d-soba", "sparkle"):
        contenders[f"bilevel's {solver}"] = partial(run, *flags, "--solver", solver)
    for name, peer in [("JAX", "in_jax"), ("PyTorch", "in_torch")]:
        form, contender = fastest_form(peer, folder)
        contenders[f"{name}, {form}"] = contender
    # Taking turns spreads any drift of the machine over all of them.
    turns = [{name: go() for name, go in contenders.items()} for _ in range(REPEATS)]
    times = {name: median(round_milliseconds(turn[name]) for turn in turns) for name in contenders}
    print_table(
        ["implementation", "ms per round", "times bilevel's", f"accuracy at {ROUNDS} rounds"],
        (
            [
                name,
                f"{own:.2f}",
                f"{own / times['bilevel']:.2f}",
                f"{turns[0][name]['test_accuracy']:.1%}",
            ]
            for name, own in times.items()
        ),
    )
    rate = OPERATIONS_PER_ROUND / times["bilevel"] / 1e6
    peak = float(cargo("bench", "--package", "bilevel", "--bench", "fma_peak"))
    print(f"bilevel: {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped IDX files")
    main(parser.parse_args().mnist.resolve())
