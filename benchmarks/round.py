"""Times an AdaSDBO round on MNIST beside other solvers, JAX and PyTorch, and on dense rows beside the FMA peak."""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import Contender, cargo, fastest_form, race, run

ROUNDS, REPEATS = 300, 5
DENSE = "bilevel, dense rows of `f32`"
# Forward and backward, 2 operations each, over 1,000 rows with 18 columns and 1,000 with 9.
OPERATIONS_PER_ROUND = 5 * 2 * 2 * 784 * 1_000 * (18 + 9)


def dense_rows(path: Path) -> tuple[object, ...]:
    """The flags for random rows of MNIST's shape, with no zeros."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((60_000, 785), "f4")
    rows[:, -1] = rows[:, :10].argmax(1)
    np.save(path, rows)
    return "--train", path, "--validation-rows", 10_000, "--test-fraction", 0.01


def main(folder: Path, scratch: Path) -> None:
    ours = partial(run, "--rounds", ROUNDS, "--score-every", ROUNDS, "--solver")
    contenders: dict[str, Contender] = {"bilevel": partial(ours, "adasdbo", "--data", folder)}
    contenders[DENSE] = partial(ours, "adasdbo", *dense_rows(scratch / "rows.npy"))
    for solver in ("sldbo", "d-soba", "sparkle"):
        contenders[f"bilevel's {solver}"] = partial(ours, solver, "--data", folder)
    for name, peer in [("JAX", "in_jax"), ("PyTorch", "in_torch")]:
        form, contender = fastest_form(peer, folder, ROUNDS, ["batched", "in-turn"])
        contenders[f"{name}, {form}"] = contender
    rate = OPERATIONS_PER_ROUND / race(contenders, REPEATS)[DENSE] / 1e6
    peak = float(cargo("bench", "--package", "bilevel", "--bench", "fma_peak"))
    print(f"{DENSE}: {rate:.0f} GFLOP/s, {rate / peak:.0%} of the FMA peak of {peak:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four gzipped IDX files")
    with TemporaryDirectory() as root:
        main(parser.parse_args().mnist.resolve(), Path(root))
