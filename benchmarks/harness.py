"""Builds and runs `bilevel` for the benchmarks, and prints their tables."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", "--quiet", *arguments], cwd=ROOT, text=True)


@cache
def binary() -> Path:
    cargo("build", "--release")
    return ROOT / "target/release/bilevel"


def run(*flags: object) -> dict[str, Any]:
    """The summary of `bilevel run`, with the process's peak memory as `peak_megabytes`."""
    command = [str(binary()), "run", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        summary: dict[str, Any] = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    unit = 1 if sys.platform == "darwin" else 1024
    return summary | {"peak_megabytes": usage.ru_maxrss * unit / 1e6}


def round_milliseconds(summary: dict[str, Any]) -> float:
    return float(1e3 * summary["solve_seconds"] / summary["rounds"])


def run_peer(name: str, *arguments: object) -> dict[str, Any]:
    """Runs a peer in a process of its own, so that no other's threads are left spinning."""
    command = [sys.executable, "-m", f"peers.{name}", *map(str, arguments)]
    result: dict[str, Any] = json.loads(subprocess.check_output(command, cwd=ROOT / "benchmarks"))
    return result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()
