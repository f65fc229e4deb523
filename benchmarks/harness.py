"""Builds and runs `bilevel` for the benchmarks, and prints their tables."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# A benchmark adds the cargo features that it needs before its first run.
FEATURES: list[str] = []

Contender = Callable[[], dict[str, Any]]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", "--quiet", *arguments], cwd=ROOT, text=True)


@cache
def binary() -> Path:
    """The command that BILEVEL names, or else a fresh build with the `FEATURES`."""
    if named := os.environ.get("BILEVEL"):
        return Path(named).resolve()
    cargo("build", "--release", "--features", ",".join(FEATURES))
    return ROOT / "target/release/bilevel"


def measure(*arguments: object) -> tuple[bytes, dict[str, float]]:
    """The end of what `bilevel` prints, and the whole process's `seconds` and `peak_megabytes`."""
    command, start = [str(binary()), *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        # A child's peak starts from this process's, which must therefore stay small.
        output = b"".join(deque(process.stdout, maxlen=10_000))
        _, status, usage = os.wait4(process.pid, 0)
    if not output:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return output, {"seconds": time.perf_counter() - start, "peak_megabytes": peak}


def run(*flags: object) -> dict[str, Any]:
    """The summary of `bilevel run`, with what `measure` gives."""
    output, costs = measure("run", "--json", *flags)
    summary: dict[str, Any] = json.loads(output)
    return summary | costs


def round_milliseconds(summary: dict[str, Any]) -> float:
    return float(1e3 * summary["solve_seconds"] / summary["rounds"])


def run_peer(name: str, *arguments: object, seconds: float | None = None) -> dict[str, Any]:
    """Runs a peer in a process of its own, so that no other's threads are left spinning.

    One that is stopped after so many seconds gives nothing.
    """
    command = [sys.executable, "-m", f"peers.{name}", *map(str, arguments)]
    # In a group of its own, it can be stopped together with its workers.
    folder, group = ROOT / "benchmarks", None if seconds is None else 0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, process_group=group) as peer:
        try:
            output = peer.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            return {}
        finally:
            if group is not None and peer.poll() is None:
                os.killpg(peer.pid, signal.SIGKILL)
    if peer.returncode:
        raise subprocess.CalledProcessError(peer.returncode, command)
    result: dict[str, Any] = json.loads(output)
    return result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def fastest_form(
    peer: str, folder: Path, rounds: int, forms: Sequence[str], *more: object
) -> tuple[str, Contender]:
    """A peer on MNIST in the best of its forms, with rows as bytes or as floats."""

    def trial(form: tuple[str, str]) -> float:
        return round_milliseconds(run_peer(peer, folder, min(rounds, 100), *form, *more))

    best = min(product(["u8", "f32"], forms), key=trial)
    return "rows as {}, {}".format(*best), partial(run_peer, peer, folder, rounds, *best, *more)


def race(
    contenders: dict[str, Contender], repeats: int, equal_in: str | None = None
) -> dict[str, float]:
    """Prints and returns the median time of each one's round, in milliseconds.

    All runs must give the same value for the key `equal_in`.
    """
    # Taking turns spreads any drift of the machine over all of them.
    turns = [{name: go() for name, go in contenders.items()} for _ in range(repeats)]
    if equal_in and len({result[equal_in] for turn in turns for result in turn.values()}) > 1:
        raise SystemExit("the results differ")
    times = {name: median(round_milliseconds(turn[name]) for turn in turns) for name in contenders}
    first = next(iter(times.values()))
    print_table(
        ["contender", "ms per round", "times the first", "accuracy", "on"],
        (
            [
                name,
                f"{times[name]:.{2 if times[name] >= 1 else 3}f}",
                f"{times[name] / first:.2f}",
                f"{result['test_accuracy']:.2%}",
                result.get("adapter", "cpu"),
            ]
            for name, result in turns[0].items()
        ),
    )
    return times
