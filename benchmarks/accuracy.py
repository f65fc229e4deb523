"""Measures the test accuracy of one run's settings over several seeds."""

import argparse
from statistics import mean

from harness import print_table, run


def main(seeds: int, flags: list[str]) -> None:
    scores = [run(*flags, "--seed", seed)["test_accuracy"] for seed in range(seeds)]
    print_table(["least", "mean", "most"], [[f"{of(scores):.2%}" for of in (min, mean, max)]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `bilevel run`.")
    parser.add_argument("--seeds", type=int, default=10)
    known, others = parser.parse_known_args()
    main(known.seeds, others)
