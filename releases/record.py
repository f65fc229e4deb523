"""Records what the installed package promises, in a new folder named for its version."""

import json
import pickle
import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bilevel
import commands
import python_interface
import rust_interface
from study import INPUTS, NOWHERE, Study, rename

COMMAND = [sys.executable, "-m", "bilevel"]
SUBCOMMANDS = ["run", "compare", "predict", "graph", "node", "node keygen", "node demo"]
# They leave no mark on any result.
NOT_REPLAYED = {"--help", "--listen"}


def store(stored: Path) -> None:
    with TemporaryDirectory() as folder:
        study = Study(COMMAND, Path(folder))
        for line in commands.STORED:
            assert all(own["status"] == 0 for own in study.run(line)), line
        line, awaited = commands.HALF_FINISHED
        with study.start(line) as process:
            while not (study.folder / awaited).exists():
                assert process.poll() is None, line
            process.kill()
        rename(study.folder, str(study.folder), NOWHERE)
        made = [own for own in study.folder.iterdir() if own.is_dir()]
        for own in (own for own in made if not (INPUTS / own.name).exists()):
            # Nothing opens a report, so one stands for all.
            unread = () if own.name == "squared" else ("report.html", "figures")
            shutil.copytree(own, stored / own.name, ignore=shutil.ignore_patterns(*unread))


def replay(stored: Path, line: str) -> list[dict[str, Any]]:
    with TemporaryDirectory() as folder:
        return Study(COMMAND, Path(folder), stored).run(line)


def flags(subcommand: str) -> list[str]:
    with TemporaryDirectory() as folder:
        help_text = Study(COMMAND, Path(folder)).start(f"{subcommand} --help").communicate()[0]
    found = re.findall(r"^ {2,6}(?:-\w, )?(--[a-z0-9-]+)", help_text, re.MULTILINE)
    used = " ".join([*commands.STORED, *commands.REPLAYED]).split()
    assert not (unused := {*found} - {*used} - NOT_REPLAYED), f"no command has {unused}"
    return found


def save(path: Path, entries: dict[str, Any]) -> None:
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(rustdoc: Path) -> None:
    release = Path(__file__).parent / bilevel.__version__
    release.mkdir()
    store(release / "folders")
    replayed = {line: replay(release / "folders", line) for line in commands.REPLAYED}
    save(release / "commands.json", replayed)
    save(release / "flags.json", {own: flags(own) for own in SUBCOMMANDS})
    save(release / "signatures.json", python_interface.interface())
    pickles = {name: pickle.dumps(item) for name, item in python_interface.make().items()}
    for name, file in pickles.items():
        (release / f"{name}.pickle").write_bytes(file)
    seen = {name: python_interface.observe(pickle.loads(file)) for name, file in pickles.items()}
    save(release / "pickles.json", seen)
    (release / "interface.rs").write_text(rust_interface.program(rustdoc))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
