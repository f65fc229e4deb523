"""What the package raises, and what it warns with."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._result import Result


class BilevelError(Exception):
    """A run that failed. An exception in your own code comes back as itself instead."""

    __module__ = "bilevel"


class InputError(BilevelError, ValueError):
    """A setting, some data or a problem that cannot be used."""

    __module__ = "bilevel"


class DivergedError(BilevelError, ArithmeticError):
    """A number stopped being finite. `result` holds the last x and y that were."""

    __module__ = "bilevel"
    result: "Result"


class BilevelWarning(UserWarning):
    """Something that was done to the data, or that looks wrong with it or with the run."""

    __module__ = "bilevel"


def printable(message: str) -> str:
    """Control characters from users' text become escapes, since a message is printed as it is."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], message)


def from_native(message: str, is_bad_input: bool) -> BilevelError:
    return (InputError if is_bad_input else BilevelError)(printable(message))
