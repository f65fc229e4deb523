"""The `bilevel` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would only add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["bilevel", *sys.argv[1:]], [sys.executable, "-m", "bilevel"])


if __name__ == "__main__":
    sys.exit(main())
