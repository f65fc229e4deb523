"""Gives the command small inputs that ask for very much, under `ulimit -v`, and times its answers."""

import argparse
import gzip
import os
import struct
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import binary, print_table

MOST_SECONDS = 10
LONG_NUMBERS = b",".join([b"0.1234567890123456"] * 50) + b",1\n"


def bomb(start: bytes, unit: bytes, gigabytes: float) -> bytes:
    """A gzip file of the start, and then so much of the unit."""
    part = unit * (10**7 // len(unit))
    return gzip.compress(start) + gzip.compress(part) * round(gigabytes * 100)


def npy(kind: str, shape: str, is_fortran: bool = False) -> bytes:
    header = f"{{'descr': '{kind}', 'fortran_order': {is_fortran}, 'shape': ({shape}), }}\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()


def idx(*sizes: int) -> bytes:
    return struct.pack(f">{len(sizes) + 1}I", 0x800 + len(sizes), *sizes)


def libsvm(classes: int) -> bytes:
    rows = (f"{row % classes} 1:{row % 7} 9000000:{row % classes + 1}\n" for row in range(50))
    return "".join(rows).encode()


def npz(path: Path, arrays: dict[str, tuple[bytes, int]]) -> None:
    """Each array is its start, and then so many megabytes of zeros."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, (start, megabytes) in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                member.writelines([start, *[bytes(10**6)] * megabytes])


def cases(folder: Path) -> Iterator[tuple[str, str]]:
    """Each case's name and flags, once its files are in the folder."""
    files: dict[str, Callable[[], bytes]] = {
        "CSV of short rows": lambda: bomb(b"a,b,c\n", b"1,2,0\n3,4,1\n", 8),
        "CSV just past the limit": lambda: bomb(b"a,b,c\n", b"1,2,0\n3,4,1\n", 0.45),
        "CSV of wide rows": lambda: bomb(b"", b"0," * 999 + b"1\n" + b"1," * 999 + b"0\n", 8),
        "CSV of long numbers": lambda: bomb(b"", LONG_NUMBERS, 12),
        "CSV of words": lambda: bomb(b"a,b,c\n", b"north,2,ill\nsouth,4,well\n", 8),
        "one line of commas": lambda: bomb(b"", b",", 8),
        "a line of commas after rows": lambda: bomb(b"1,2,0\n" * 30_000, b",", 8),
        "a quote without end": lambda: bomb(b"1,2,0\n" * 30_000 + b'"', b"a\n", 8),
        "LIBSVM of many rows": lambda: bomb(b"", b"1 1:1 2:1 3:1\n0 2:1\n", 8),
        "LIBSVM with the index 9,000,000": lambda: libsvm(2),
        "the same with 10 classes": lambda: libsvm(10),
        "the same with 50 classes": lambda: libsvm(50),
        ".npy of bytes": lambda: bomb(npy("|u1", "150000000, 10"), b"\1", 1.5),
        ".npy in Fortran order": lambda: bomb(npy("<f8", "100000000, 10", True), b"\0", 8),
    }
    for name, content in files.items():
        (folder / "rows").write_bytes(content())
        yield name, "--train rows" + " --loss softmax" * ("classes" in name)
    (folder / "rows").write_bytes(libsvm(2))
    yield "that index, with a penalty for each feature", "--train rows --penalty per-feature"
    yield "that index, with unused features kept", "--train rows --unused-features keep"
    npz(folder / "rows", {"X": (npy("|u1", "100000000, 10"), 1_000)})
    yield ".npz of bytes", "--train rows"
    empty = {name: (npy("<i8", "0,"), 0) for name in ("data", "row", "col")}
    shape = npy("<i8", "2,") + struct.pack("<2q", 900_000_000, 3)
    npz(folder / "rows", empty | {"format": (npy("|S3", "") + b"coo", 0), "shape": (shape, 0)})
    yield "an empty sparse matrix of 900,000,000 rows", "--train rows"
    (folder / "rows").write_bytes(bomb(b'{"agents": [{"b": [', b"0,", 8))
    yield "a quadratic", "--problem quadratic --data rows"
    (folder / "rows").write_bytes(bomb(b"", b"0 " * 9_999 + b"0\n", 8))
    yield "a graph's matrix", "--topology rows"
    (folder / "train-labels-idx1-ubyte").write_bytes(bomb(idx(10**7), b"\0\1", 0.01))
    (folder / "train-images-idx3-ubyte").write_bytes(bomb(idx(10**7, 25, 32), b"\7", 8))
    yield "IDX images", "--data ."
    yield "synthetic rows", "--data synthetic --features 16000"
    wide = (
        f"{row % 2} " + " ".join(f"{at}:1" for at in range(row + 1, 40_001, 2_000))
        for row in range(2_000)
    )
    (folder / "rows").write_text("\n".join(wide) + "\n" + "0 1:1\n" * 3_000)
    yield "1,000 agents", "--train rows --agents 1000"
    yield "many tasks", "--problem meta --tasks 30000 --shots 1"
    yield "a wide network", "--problem meta --agents 1 --image-size 256 --width 512 --features 2"


def main(gigabytes: float) -> int:
    rows, is_in_order = [], True
    with TemporaryDirectory() as folder:
        for name, flags in cases(Path(folder)):
            run = f'exec "$0" run {flags} --out out --overwrite > /dev/null'
            words = ["sh", "-c", f"ulimit -v {int(gigabytes * 1e9 / 1024)}; {run}", str(binary())]
            started = time.perf_counter()
            with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
                assert process.stderr is not None
                message = process.stderr.read().strip().rpartition("\n")[2]
                _, ended, usage = os.wait4(process.pid, 0)
            status, seconds = os.waitstatus_to_exitcode(ended), time.perf_counter() - started
            is_in_order &= status == 0 or (status == 2 and seconds <= MOST_SECONDS)
            rows.append([name, status, f"{seconds:.1f}", usage.ru_maxrss // 1_000, message[:200]])
    print_table(["input", "exit status", "seconds", "peak MB", "message"], rows)
    return 0 if is_in_order else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=6, help="the limit")
    sys.exit(main(**vars(parser.parse_args())))
