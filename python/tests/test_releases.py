"""What each release promised still holds: its files open, and its commands and calls work."""

import json
import pickle
import sys

import bilevel
import pytest
import python_interface
from bilevel import _native, _pickle
from study import INPUTS, Study, breaks

RELEASES = sorted(path.parent for path in INPUTS.parent.glob("*/commands.json"))
COMMAND = [sys.executable, "-m", "bilevel"]


def recorded(name):
    cases = [
        pytest.param(release, key, value, id=f"{release.name} {key[:70]}")
        for release in RELEASES
        for key, value in json.loads((release / f"{name}.json").read_text()).items()
    ]
    assert cases
    return pytest.mark.parametrize(("release", "key", "then"), cases)


def goes_on_by_another_method(then):
    """Release 0.1.0 had no exact sums, to which `auto` now hands its checkpoints."""
    summary = then[0].get("summary.json", {})
    is_linear = summary.get("problem") in ("regularization", "cleaning")
    return is_linear and summary["solver"] == "auto" and "method" not in summary


def what_was_stored(seen):
    """The settings, the history up to the checkpoint, and the names and lengths of all else."""

    def outline(value):
        if isinstance(value, dict):
            return {key: outline(own) for key, own in value.items()}
        return value[0] if isinstance(value, list) and value else None

    resumed = seen["summary.json"]["resumed_from"]
    kept = sum(rounds <= resumed for rounds in seen["history.csv"]["rounds"][1:4])
    history = {name: cells[1 : 1 + kept] for name, cells in seen["history.csv"].items()}
    whole = {name: seen[name] for name in ("status", "config.toml")}
    return outline(seen) | whole | {"history.csv": history, "resumed_from": resumed}


@recorded("commands")
def test_a_command_gives_what_it_gave(release, key, then, tmp_path):
    now = Study(COMMAND, tmp_path, release / "folders").run(key)
    # Processors differ in how they round.
    if goes_on_by_another_method(then):
        then, now = [list(map(what_was_stored, seen)) for seen in (then, now)]
    tolerance = 1e-3 if '"f32"' in json.dumps(then) else 1e-7
    assert breaks(then, now, tolerance) == []


@recorded("flags")
def test_every_flag_is_still_taken(release, key, then, capfd):
    def is_unknown(flag):
        # Some flags take the first --help as their value, and the command would then run.
        _native.main(["bilevel", *key.split(), flag, "--help", "--help"], [])
        return f"unexpected argument '{flag}'" in capfd.readouterr().err

    assert is_unknown("--never-released")
    assert list(filter(is_unknown, then)) == []


def assert_still_takes(then, now):
    """Every call that bound to the old parameters binds alike to the new ones."""
    by_name = {own[0]: own for own in now}
    for position, (name, kind, default) in enumerate(then):
        if kind.startswith("VAR_"):
            assert kind in [own[1] for own in now], name
            continue
        found = now[position] if kind == "POSITIONAL_ONLY" else by_name[name]
        assert found[1] in (kind, "POSITIONAL_OR_KEYWORD"), name
        assert kind == "KEYWORD_ONLY" or found == now[position], name
        assert default in (None, found[2]), name
    required = [own for own in now if own[2] is None and not own[1].startswith("VAR_")]
    assert len(required) <= sum(own[2] is None and not own[1].startswith("VAR_") for own in then)


def assert_keeps(then, now):
    assert_still_takes(then.get("parameters", []), now.get("parameters", []))
    assert then.keys() == now.keys()
    assert {*then.get("bases", [])} <= {*now.get("bases", [])}
    for name, member in then.get("members", {}).items():
        assert_keeps(member, now["members"][name])


@recorded("signatures")
def test_a_function_or_class_keeps_its_signatures(release, key, then):
    assert_keeps(then, python_interface.interface()[key])


@recorded("pickles")
@pytest.mark.filterwarnings("ignore:missing values were imputed")
def test_a_pickle_opens_whole_and_a_new_object_has_all_that_it_had(release, key, then, new):
    item = pickle.loads((release / f"{key}.pickle").read_bytes())
    for own in (item, pickle.loads(pickle.dumps(item))):
        assert breaks(then, python_interface.observe(own), 1e-9) == []
    now = python_interface.observe(pickle.loads(pickle.dumps(new[key])))
    assert names(then) <= names(now)


def names(seen):
    """The attributes, and the keys and columns of each."""
    return {*seen} | {(name, key) for name, own in seen.items() if type(own) is dict for key in own}


@pytest.fixture(scope="module")
def new():
    with pytest.warns(bilevel.BilevelWarning):
        return python_interface.make()


def test_a_pickle_of_a_later_format_is_refused(new, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_pickle, "FORMAT_VERSION", 2)
        files = [pickle.dumps(own) for own in new.values()]
    for file in files:
        with pytest.raises(bilevel.InputError, match="format version 2, but .* up to 1"):
            pickle.loads(file)
