"""A folder in which commands run, and what they leave there as plain values."""

import csv
import json
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

INPUTS = Path(__file__).parent / "inputs"
# Stored files name this folder in place of the one that they were made in.
NOWHERE = "/study"
SITES = {"ash": "127.0.0.1:7101", "birch": "127.0.0.1:7102"}
# What may differ between two runs, or between releases.
UNPROMISED = ("solve_seconds", "bilevel_version", "warnings", "format_version")
RESULTS = ("summary.json", "config.toml", "model.safetensors", "*.csv")


class Study:
    def __init__(self, command: Sequence[str], folder: Path, stored: Path | None = None) -> None:
        self.command, self.folder = command, folder.resolve()
        shutil.copytree(INPUTS, folder, dirs_exist_ok=True)
        if stored:
            shutil.copytree(stored, folder, dirs_exist_ok=True)
            rename(folder, NOWHERE, str(self.folder))

    def start(self, line: str) -> subprocess.Popen[str]:
        words = [*self.command, *line.split()]
        return subprocess.Popen(words, cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def run(self, lines: str) -> list[dict[str, Any]]:
        """What each of the commands printed and saved."""
        if "--federation" in lines:
            self._federate()
        started = [(line, self.start(line)) for line in lines.split(" & ")]
        return [self._observe(line.split(), process) for line, process in started]

    def _federate(self) -> None:
        """Makes keys, and moves the sites to free ports."""
        with ExitStack() as held:
            for name, address in SITES.items():
                self.run(f"node keygen {name}")
                free = held.enter_context(socket.create_server(("127.0.0.1", 0)))
                rename(self.folder, address, "{}:{}".format(*free.getsockname()))

    def _observe(self, words: list[str], process: subprocess.Popen[str]) -> dict[str, Any]:
        printed = process.communicate()[0]
        seen: dict[str, Any] = {"status": process.returncode}
        if printed.startswith("{"):
            seen["printed"] = json.loads(printed)
        elif words[0] == "predict":
            seen["printed"] = columns(printed)
        flags = dict(pairwise(words))
        out = self.folder / flags.get("--out", flags.get("--resume", "out"))
        for path in sorted(path for name in RESULTS for path in out.rglob(name)):
            seen[path.relative_to(out).as_posix()] = self._read(path)
        return seen

    def _read(self, path: Path) -> Any:
        if path.suffix == ".safetensors":
            return tensors(path.read_bytes())
        text = path.read_text().replace(str(self.folder), NOWHERE)
        if path.suffix == ".csv":
            return {name: ends(cells) for name, cells in columns(text).items()}
        return json.loads(text) if path.suffix == ".json" else tomllib.loads(text)


def rename(folder: Path, old: str, new: str) -> None:
    for path in [*folder.rglob("*.toml"), *folder.rglob("*.html")]:
        path.write_text(path.read_text().replace(old, new))


def columns(text: str) -> dict[str, list[float | str]]:
    def cell(text: str) -> float | str:
        try:
            return float(text)
        except ValueError:
            return text

    header, *rows = csv.reader(text.splitlines())
    return {name: [cell(row[at]) for row in rows] for at, name in enumerate(header)}


def ends(values: Sequence[Any]) -> list[Any]:
    """Enough of a long list to notice a change: its length, its start and its end."""
    return [len(values), *values[:3], *values[3:][-3:]]


def tensors(file: bytes) -> dict[str, Any]:
    [length] = struct.unpack_from("<Q", file)
    header, data = json.loads(file[8 : 8 + length]), file[8 + length :]
    found = json.loads(header.pop("__metadata__")["bilevel"])
    found = {key: ends(own) if isinstance(own, list) else own for key, own in found.items()}
    for name, place in header.items():
        values = memoryview(data[slice(*place["data_offsets"])]).cast("d").tolist()
        found[name] = {"shape": place["shape"], "values": ends(values)}
    return found


def breaks(recorded: Any, now: Any, tolerance: float, place: str = "") -> list[str]:
    """Where `now` lacks what was recorded, or differs from it. It may have more keys."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        return [
            found
            for key, value in recorded.items()
            if key not in UNPROMISED or key not in now
            for found in breaks(value, now.get(key, "nothing"), tolerance, f"{place}/{key}")
        ]
    if isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        pairs = enumerate(zip(recorded, now, strict=True))
        return [found for at, pair in pairs for found in breaks(*pair, tolerance, f"{place}/{at}")]
    if isinstance(recorded, float) and isinstance(now, float | int):
        is_same = recorded == now or abs(recorded - now) <= tolerance * max(abs(recorded), 1e-3)
    else:
        is_same = recorded == now
    return [] if is_same else [f"{place} was {recorded!r}, but is {now!r}"]
