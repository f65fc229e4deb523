"""MPI, which lasts from the first run on ranks to the end of the process."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from . import _native

DEFAULT_TIMEOUT = 3_600.0
_failed_ranks: list[int] = []


@contextmanager
def joined(settings: dict[str, Any]) -> Iterator[None]:
    """Does nothing for another engine. A package without MPI leaves the refusal to the run."""
    if settings.get("engine") != "mpi" or not hasattr(_native, "join_ranks"):
        yield
        return
    rank = _native.join_ranks(settings.get("timeout") or DEFAULT_TIMEOUT)
    atexit.unregister(_leave)
    atexit.register(_leave, rank)
    try:
        yield
    except BaseException:
        _failed_ranks.append(rank)
        raise


def _leave(rank: int) -> None:
    # Python keeps an exception that nothing has caught in `last_value`.
    has_failed = bool(_failed_ranks) or hasattr(sys, "last_value")
    if has_failed:
        print(f"error: rank {rank} has failed, so all ranks end", file=sys.stderr)
    for stream in sys.stdout, sys.stderr:
        stream.flush()
    _native.leave_ranks(has_failed)
