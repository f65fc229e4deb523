"""Times an AdaSDBO round of meta-learning on CIFAR-10 beside the same round in PyTorch."""

import argparse
from functools import partial
from pathlib import Path
from statistics import median

from harness import print_table, round_milliseconds, run, run_peer

ROUNDS, REPEATS = 40, 3


def main(folder: Path) -> None:
    flags = "--problem", "meta", "--data", folder, "--test-tasks", 2, "--rounds", ROUNDS
    contenders = {"bilevel": partial(run, *flags, "--solver", "adasdbo")}
    for form in ("batched", "in-turn"):
        contenders[f"PyTorch, agents {form}"] = partial(
            run_peer, "meta_in_torch", folder, ROUNDS, form
        )
    turns = [{name: go() for name, go in contenders.items()} for _ in range(REPEATS)]
    times = {name: median(round_milliseconds(turn[name]) for turn in turns) for name in contenders}
    print_table(
        ["implementation", "ms per round", "times bilevel's"],
        (
            [name, f"{seconds:.0f}", f"{seconds / times['bilevel']:.2f}"]
            for name, seconds in times.items()
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path, help="the folder of CIFAR-10's binary batches")
    main(parser.parse_args().cifar.resolve())
