"""Users' text on a terminal, and a result that outlives its run."""

import os
import subprocess
import sys

import bilevel
import numpy as np
import pytest
import scipy.sparse

# They clear the screen, in seven bits and in eight.
LABELS = ["\x1b[2Jill", "\x9b2Jwell"]


def on_a_terminal(folder, line):
    ours, theirs = pytest.importorskip("pty").openpty()
    words = [sys.executable, "-m", "bilevel", *line.split()]
    with subprocess.Popen(words, cwd=folder, stdout=theirs, stderr=subprocess.DEVNULL):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as screen:
            try:
                while more := screen.read(4096):
                    shown += more
            except OSError:  # Linux's way to say that the other end has closed.
                pass
    return shown.decode()


def test_control_characters_reach_files_as_they_are_and_never_a_terminal(tmp_path):
    rows = "".join(f"\x1b]0;{at}\x07,{at},{LABELS[at > 9]}\n" for at in range(20))
    (tmp_path / "a.csv").write_text(f"id,dose,state\n{rows}", encoding="utf-8")
    predict = "predict \x1b[1m a.csv --probabilities --keep id"
    run = "run --train a.csv --ignore id --agents 2 --out \x1b[1m --overwrite"
    for line in (run, f"{run} --json", predict):
        shown = on_a_terminal(tmp_path, line)
        assert "2Jill" in shown and "2Jwell" in shown
        assert not {"\x1b", "\x9b", "\x07"} & {*shown}, line
    words = [sys.executable, "-m", "bilevel", *predict.split()]
    piped = subprocess.check_output(words, cwd=tmp_path).decode()
    assert all(f",{label}," in piped for label in LABELS)

    with pytest.raises(bilevel.InputError) as refusal:
        bilevel.solve(train=tmp_path / "\x1b[2J.csv")
    assert "\x1b" not in str(refusal.value)


def test_a_result_does_not_hold_its_folder(tmp_path):
    first = bilevel.solve(rounds=3, out=tmp_path)
    second = bilevel.solve(resume=tmp_path, rounds=6)
    assert second.summary["resumed_from"] == first.summary["rounds"]


def test_a_comparison_does_not_go_on_with_other_rows_in_memory(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    bilevel.compare(train=(X, X[:, 0] > 0), solver="sldbo", rounds=3, out=tmp_path)
    assert bilevel.compare(train=(X, X[:, 0] > 0), resume=tmp_path).is_complete
    with pytest.raises(bilevel.InputError, match="have changed"):
        bilevel.compare(train=(X, X[:, 1] > 0), resume=tmp_path)


@pytest.mark.parametrize("penalty", ["shared", "per-feature"])
def test_an_estimator_has_a_weight_for_every_column_though_few_are_used(penalty):
    X, used = np.random.default_rng(0).normal(size=(80, 3)), [5, 40_000, 69_998]
    wide = scipy.sparse.lil_array((80, 70_000))
    wide[:, used] = X
    narrow, model = (
        bilevel.BilevelClassifier(penalty=penalty).fit(rows.tocsr(), X[:, 0] + X[:, 2] ** 3 > 0.3)
        for rows in (scipy.sparse.csr_array(X), wide)
    )
    assert model.coef_.shape == (1, 70_000) and np.count_nonzero(model.coef_) == 3
    # A shared penalty is refitted at its mean over all columns, which rounds differently.
    np.testing.assert_allclose(model.coef_[:, used], narrow.coef_, rtol=1e-9)
    np.testing.assert_allclose(model.penalties_[used], narrow.penalties_, rtol=1e-9)
