"""The version of the package's pickles."""

from typing import Any

from ._errors import InputError

VERSION_KEY, FORMAT_VERSION = "_format_version", 1


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    return state | {VERSION_KEY: FORMAT_VERSION}


def opened(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes in a pickle's state. The first estimators had no version, and are of 1."""
    found = state.get(VERSION_KEY, 1)
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the pickle has format version {found!r}, but this bilevel reads up to {FORMAT_VERSION}"
        )
    return {key: value for key, value in state.items() if key != VERSION_KEY}
