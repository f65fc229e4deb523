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


def in_python_terms(message: str) -> str:
    """Spells the command's flags as keywords: `--scale standard` as `scale="standard"`.

    Control characters from users' text become escapes, since a message is printed as it is.
    """

    def keyword(found: re.Match[str]) -> str:
        name, word = found[1].replace("-", "_"), found[3]
        return f'{name}="{word}"' if word else f"{name}=" if found[2] else f"`{name}`"

    value = r'( (?=["0-9])| (standard|softmax|f64|gpu|cpu|meta|yes|no|point|comma)\b)?'
    message = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], message)
    return re.sub(r"(?<![^ (])--([a-z][a-z0-9-]*)" + value, keyword, message)


def from_native(message: str, is_bad_input: bool) -> BilevelError:
    return (InputError if is_bad_input else BilevelError)(in_python_terms(message))
