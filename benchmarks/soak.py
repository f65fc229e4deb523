"""Kills runs with SIGKILL at random moments, resumes them, and compares them with unbroken ones.

It then kills runs with --overwrite. Their small disk is mounted in a namespace of its own, on Linux.
"""

import argparse
import csv
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import soak_overwrite
from harness import binary, print_table

SOLVERS = ["auto", "adasdbo", "adasdbo-gt", "sldbo", "ma-dsbo", "mdbo", "dbo", "d-soba", "sparkle"]
PROBLEMS = ["regularization", "cleaning"]
# Checkpoints this often take most of the time, so that many kills come in the middle of one.
FLAGS = [
    "--rounds",
    "400",
    "--tolerance",
    "0",
    "--batch",
    "100",
    "--corrupt",
    "0.2",
    "--checkpoint-every",
    "5",
]
# A start lasts for at most this share of an unbroken run.
LONGEST_LIFE = 0.4
IN_NAMESPACE = "BILEVEL_SOAK_IN_NAMESPACE"


def start(*flags: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen([binary(), "run", *map(str, flags)], stdout=subprocess.DEVNULL)


def results(folder: Path) -> tuple[bytes, list[dict[str, str]]]:
    with (folder / "history.csv").open() as file:
        history = [row | {"solve_seconds": ""} for row in csv.DictReader(file)]
    return (folder / "model.safetensors").read_bytes(), history


def newest_checkpoint(folder: Path) -> str:
    return max((path.name for path in folder.glob("checkpoints/*.ckpt")), default="")


def soak(flags: list[str], root: Path, rng: random.Random, counts: Counter[str]) -> None:
    """Takes one run to its end, however often it is killed."""
    whole, broken, started = root / "whole", root / "broken", time.perf_counter()
    status = start(*flags, "--out", whole).wait()
    longest = LONGEST_LIFE * (time.perf_counter() - started)
    while True:
        before, has_begun = newest_checkpoint(broken), (broken / "config.toml").exists()
        process = start("--resume", broken) if has_begun else start(*flags, "--out", broken)
        time.sleep(rng.uniform(0, longest))
        process.kill()
        if process.wait() != -signal.SIGKILL:
            break
        counts["kills"] += 1
        counts["in the middle of a checkpoint"] += any(broken.glob("checkpoints/.draft-*"))
        counts["checkpoints lost"] += newest_checkpoint(broken) < before
    counts["runs"] += 1
    is_same = process.returncode == status == 0 and results(broken) == results(whole)
    counts["results lost or changed"] += not is_same


def main(kills: int, overwrites: int, seed: int) -> int:
    built = binary()
    if overwrites and IN_NAMESPACE not in os.environ:
        again = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        return subprocess.call(again, env=os.environ | {IN_NAMESPACE: "1", "BILEVEL": str(built)})
    rng, counts = random.Random(seed), Counter[str]()
    cases = cycle((solver, problem) for problem in PROBLEMS for solver in SOLVERS)
    while counts["kills"] < kills or counts["runs"] < len(SOLVERS) * len(PROBLEMS):
        solver, problem = next(cases)
        with TemporaryDirectory() as root:
            soak([*FLAGS, "--solver", solver, "--problem", problem], Path(root), rng, counts)
    print_table(list(counts), [list(counts.values())])
    if overwrites:
        with TemporaryDirectory() as root:
            more = soak_overwrite.soak(Path(root), overwrites, rng)
        print_table(list(more), [list(more.values())])
        counts += more
    faults = ["results lost or changed", "checkpoints lost", "neither", "resumed wrongly"]
    return 1 if any(counts[fault] for fault in faults) else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="at least this many")
    parser.add_argument("--overwrites", type=int, default=500, help="the trials of --overwrite")
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(main(**vars(parser.parse_args())))
