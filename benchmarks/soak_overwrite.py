"""Kills runs that replace earlier results, on a roomy disk and on a nearly full one."""

import json
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, binary

ROWS = ROOT / "examples/pumps/north.csv"
RUN = ["run", "--train", ROWS, "--ignore", "pump", "--threads", "1"]
OLD = [*RUN, "--problem", "cleaning", "--solver", "sldbo", "--rounds", "30"]
NEW = [*RUN, "--solver", "adasdbo", "--rounds", "300"]
PAGES = (".html", ".svg")
SMALL_DISK_BYTES = 4 << 20
# A kill comes at any time, or soon after the draft or the journal is there.
CUES = [None, ".bilevel/draft", ".bilevel/swap.toml"]

Files = dict[str, bytes]


def start(*words: object) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen([binary(), *map(str, words)], stdout=quiet, stderr=quiet)


def files(folder: Path) -> Files:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (path for path in paths if not any(part[0] == "." for part in path.parts))
    return {str(path): (folder / path).read_bytes() for path in shown}


def is_whole_and_new(found: Files, new: Files, old: Files) -> bool:
    """Most files hold times, so of those it asks only that they are whole, and not the old ones."""
    if found.keys() != new.keys():
        return False
    steady = ["model.safetensors", "config.toml", "site_scores.csv", "feature_weights.csv"]
    return (
        all(found[name] == new[name] for name in steady)
        and all(found[name] != old.get(name) for name in new if new[name] != old.get(name))
        and all(
            content.rstrip().endswith(b">")
            for name, content in found.items()
            if name.endswith(PAGES)
        )
        and found["history.csv"].count(b"\n") == new["history.csv"].count(b"\n")
        and json.loads(found["summary.json"])["solver"] == "adasdbo"
    )


@contextmanager
def small_disk(path: Path) -> Iterator[Path]:
    path.mkdir()
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK_BYTES}", "tmpfs", path])
    try:
        yield path
    finally:
        subprocess.check_call(["umount", path])


def kill_at_random(
    process: subprocess.Popen[bytes], out: Path, life: float, rng: random.Random
) -> None:
    cue = rng.choice(CUES)
    while cue and process.poll() is None and not (out / cue).exists():
        pass
    # Spread over scales, since a swap takes far less time than a run.
    end = time.perf_counter() + life * (10 ** rng.uniform(-4, -0.5) if cue else rng.random())
    while time.perf_counter() < end:
        pass
    process.kill()


def soak(root: Path, trials: int, rng: random.Random) -> Counter[str]:
    counts = Counter[str](dict.fromkeys(["trials", "neither", "resumed wrongly"], 0))
    lines = [NEW, [*NEW, "--checkpoint-every", "20"]]
    assert start(*OLD, "--out", root / "old").wait() == 0
    started = time.perf_counter()
    assert all(
        start(*line, "--out", root / f"new-{at}").wait() == 0 for at, line in enumerate(lines)
    )
    life = (time.perf_counter() - started) / len(lines)
    old, news = files(root / "old"), [files(root / f"new-{at}") for at in range(len(lines))]

    with small_disk(root / "small") as small:
        for trial in range(trials):
            is_full, kind = trial % 2 == 1, trial // 2 % len(lines)
            out, ballast, new = (small if is_full else root) / "out", small / "ballast", news[kind]
            shutil.copytree(root / "old", out)
            left = int(rng.uniform(0, 2) * sum(map(len, new.values())))
            ballast.write_bytes(bytes(max(shutil.disk_usage(small).free - left, 0)))

            process = start(*lines[kind], "--out", out, "--overwrite")
            kill_at_random(process, out, life, rng)
            counts["trials"] += 1
            counts["killed"] += process.wait() == -signal.SIGKILL
            counts["in the middle of a swap"] += (out / ".bilevel/swap.toml").exists()
            counts["on a nearly full disk"] += is_full
            counts["ended by a full disk"] += process.returncode == 1

            is_read, found = start("predict", out, ROWS).wait() == 0, files(out)
            state = "old" if found == old else "new" if is_whole_and_new(found, new, old) else None
            # A checkpoint that had no room is missing from the new result, with a warning.
            results = [
                {name: files[name] for name in files if "ckpt" not in name}
                for files in (found, new)
            ]
            if not state and is_full and is_whole_and_new(results[0], results[1], old):
                state = "new" if not {*found} & {name for name in old if "ckpt" in name} else None
            counts[state if state and is_read else "neither"] += 1

            ballast.unlink()
            start("run", "--resume", out).wait()
            allowed = [
                files["model.safetensors"] for files in ([old, new] if state == "old" else [new])
            ]
            counts["resumed wrongly"] += files(out).get("model.safetensors") not in allowed
            shutil.rmtree(out)
    return counts
