"""Times a round on MNIST with the agents spread over MPI ranks, and over sites on loopback."""

import argparse
import json
import subprocess
from functools import partial
from pathlib import Path

from harness import FEATURES, Contender, binary, race, run
from sites import Summary, on_sites

ROUNDS, REPEATS, SITES, DELAY = 300, 5, 5, 0.020


def on_ranks(flags: list[object], ranks: int) -> Summary:
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks, binary()]
    command = [*launcher, "run", "--engine", "mpi", *flags, "--agents", 6, "--threads", 1, "--json"]
    summary: Summary = json.loads(subprocess.check_output(list(map(str, command))))
    return summary


def main(folder: Path) -> None:
    FEATURES.append("mpi")
    for solver in ("diffusion", "adasdbo"):
        settings = {"data": str(folder), "solver": solver, "rounds": ROUNDS, "score-every": ROUNDS}
        flags: list[object] = [f"--{key}={value}" for key, value in settings.items()]
        ranks: dict[str, Contender] = {
            f"{solver}, ranks: {count}": partial(on_ranks, flags, count) for count in (2, 1)
        }
        sites: dict[str, Contender] = {
            "one process": partial(run, *flags),
            f"{SITES} sites": partial(on_sites, settings, SITES),
            f"{SITES} sites, {1e3 * DELAY:.0f} ms each way": partial(
                on_sites, settings, SITES, DELAY
            ),
        }
        for contenders in (ranks, sites):
            race(contenders, REPEATS, equal_in="validation_loss")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four IDX files")
    main(parser.parse_args().mnist.resolve())
