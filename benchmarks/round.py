"""Times an AdaSDBO round on MNIST beside other solvers, JAX, PyTorch and the FMA peak."""

import argparse
from functools import partial
from pathlib import Path

from harness import Contender, cargo, fastest_form, race, run

ROUNDS, REPEATS = 300, 5
# Forward and backward, 2 operations each, over 1,000 rows with 18 columns and 1,000 with 9.
OPERATIONS_PER_ROUND = 5 * 2 * 2 * 784 * 1_000 * (18 + 9)


def main(folder: Path) -> None:
    flags = "--data", folder, "--rounds", ROUNDS, "--score-every", ROUNDS
    contenders: dict[str, Contender] = {"bilevel": partial(run, *flags, "--solver", "adasdbo")}
    for solver in ("sldbo", "d-soba", "sparkle"):
        contenders[f"bilevel's {solver}"] = partial(run, *flags, "--solver", solver)
    for name, peer in [("JAX", "in_jax"), ("PyTorch", "in_torch")]:
        form, contender = fastest_form(peer, folder, ROUNDS, ["batched", "in-turn"])
        contenders[f"{name}, {form}"] = contender
    times = race(contenders, REPEATS)
    rate = OPERATIONS_PER_ROUND / times["bilevel"] / 1e6
    peak = float(cargo("bench", "--package", "bilevel", "--bench", "fma_peak"))
    print(f"bilevel: {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped IDX files")
    main(parser.parse_args().mnist.resolve())
