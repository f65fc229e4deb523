"""Fails if modules of a crate import each other in a ring, but for a parent and its own children.

A name counts for the module that defines it, whichever re-exports it. An import from one folder
into another counts for both folders, so those must not form a ring either. Tests are left out.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Name = tuple[str, ...]
NOT_CODE = re.compile(
    r"""//.*|r#"(?s:.*?)"#|'\\?"'|"(?:\\(?s:.)|[^"\\])*"|^#\[cfg\(test\)\]\n.*\{\n(?s:.*)""",
    re.MULTILINE,
)
USE = re.compile(r"\buse\s+([\w:{},*\s]+);")
PATH = re.compile(r"(?<![\w:])[a-z_]+(?:::\w+)+")


def imports(code: str) -> Iterator[tuple[str, Name]]:
    """Each name that a `use` brings in, with its path."""
    for tree in USE.findall(code):
        groups: list[Name] = [()]
        for path, alias, mark in re.findall(r"([\w:*]*)(?:\s+as\s+(\w+))?\s*([{},])", tree + ","):
            name = groups[-1] + tuple(part for part in path.split("::") if part not in ("", "self"))
            if path and mark != "{":
                yield alias or name[-1], name
            groups = {"{": [*groups, name], "}": groups[:-1], ",": groups}[mark]


def find_ring(source: Path) -> list[str]:
    code: dict[Name, str] = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if "tests" not in parts and parts != ("main",):
            code[tuple(part for part in parts if part not in ("mod", "lib"))] = NOT_CODE.sub(
                "", file.read_text()
            )
    names = {module: dict(imports(text)) for module, text in code.items()}

    def home(module: Name, path: Name, seen: tuple[tuple[Name, str], ...] = ()) -> Name:
        for part in path:
            if part in ("crate", "super"):
                module = module[:-1] if part == "super" else ()
            elif (*module, part) in code:
                module = (*module, part)
            elif part in names[module] and (module, part) not in seen:
                module = home(module, names[module][part], (*seen, (module, part)))
            else:
                break
        return module

    uses: dict[Name, dict[Name, str]] = defaultdict(dict)
    for module, text in code.items():
        inline = [tuple(path.split("::")) for path in PATH.findall(USE.sub("", text))]
        for path in [*names[module].values(), *inline]:
            other = home(module, path)
            for depth, (a, b) in enumerate(zip(module, other, strict=False), 1):
                if a != b:
                    uses[module[:depth]][other[:depth]] = (
                        f"{'::'.join(module)} uses {'::'.join(path)}"
                    )
                    break
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        ring = error.args[1]
        return [uses[user][used] for used, user in pairwise(ring)]
    return []


if __name__ == "__main__":
    sources = sorted(Path(__file__).parents[1].glob("crates/*/src"))
    rings = [
        f"{path.parent.name}: {', and '.join(ring)}"
        for path in sources
        if (ring := find_ring(path))
    ]
    sys.exit("\n".join(rings) or None)
