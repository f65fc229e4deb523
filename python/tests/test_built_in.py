import json
import os
import re
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import bilevel
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import ROOT, regression

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")


def command(*arguments):
    program = Path(sys.executable).with_name("bilevel")
    return subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, check=False
    )


def test_solve_gives_what_the_command_gives(tmp_path):
    result = bilevel.solve(solver="adasdbo", set={"gamma": 0.5}, rounds=np.int64(50), out=tmp_path)
    printed = json.loads(command("run", "--config", tmp_path / "config.toml", "--json").stdout)
    assert printed | {"solve_seconds": 0} == result.summary | {"solve_seconds": 0}
    saved = pd.read_csv(tmp_path / "history.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(result.history), saved)
    assert result.y.shape == (10, 65) and "&lt;svg" in result._repr_html_()
    assert command("run", "--solver", "adam").returncode == 2


def test_compare_gives_a_long_table():
    comparison = bilevel.compare(solver=["adasdbo", "sldbo"], step=[0.1, 1], rounds=10)
    history = pd.DataFrame(comparison.history)
    assert history.groupby(["solver", "step"]).size().tolist() == [11] * 4
    assert "sldbo" in repr(comparison) and "<svg" in comparison.report


def test_frames_give_the_model_of_their_files():
    folder = ROOT / "examples/pumps"
    files = [folder / name for name in ("north.csv", "south.csv", "coast.tsv")]
    forms = [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}]
    frames = [pd.read_csv(file, **form) for file, form in zip(files, forms, strict=True)]
    settings = {"label": "state", "ignore": "pump", "merge": "repair=worn,failed"}
    with pytest.warns(bilevel.BilevelWarning, match="imputed"):
        result = bilevel.solve(train=frames, **settings)
    assert np.array_equal(result.y, bilevel.solve(train=files, **settings).y)
    assert result.predict(pd.read_csv(folder / "new.csv"))[0] == "repair"
    assert "maker=C" in result.feature_weights["feature"]


def test_order_strides_and_types_change_nothing():
    a, b = regression(60)
    a = np.round(3 * a)
    expected = bilevel.solve(train=(a, b), rounds=30, scale="none")
    forms = np.asfortranarray(a), np.repeat(a, 2, 1)[:, ::2], a.astype(">i2"), a.astype(object)
    for form in (*forms, a.tolist(), pd.DataFrame(a), sparse.csc_array(a)):
        result = bilevel.solve(train=(form, b[:, None]), rounds=30, scale="none")
        assert np.array_equal(result.y, expected.y)
        assert np.array_equal(result.predict(form), expected.predict(a))
    with pytest.raises(bilevel.InputError, match="4 columns, but the model takes 3"):
        expected.predict(np.c_[b, a])


def test_cleaning_finds_wrong_labels_in_arrays():
    rng = np.random.default_rng(0)
    a, trusted = rng.normal(size=(2, 200, 2))
    labels = np.where(a[:, 0] > 0, "right", "left")
    wrong = np.argsort(a[:, 0])[:5]
    labels[wrong] = "right"
    validation = trusted, np.where(trusted[:, 0] > 0, "right", "left")
    result = bilevel.solve("cleaning", train=(a, labels), validation=validation, rounds=300)
    assert set(pd.DataFrame(result.suspects).nlargest(5, "loss")["row"]) == set(wrong)
    assert [len(own) for own in result.x] == [40] * 5


def test_bad_settings_and_arrays_are_named():
    a, b = regression()
    for settings, message in [
        ({"round": 5}, "`round`"),
        ({"rounds": -1}, "rounds"),
        ({"seed": 2**70}, "seed"),
        ({"ridge": 1}, "`ridge` does not apply"),
        ({"train": (a, b[1:])}, r"30 rows, but labels of shape \(29,\)"),
        ({"train": (a * 1j, b)}, "complex"),
        ({"train": (np.where(a == a[4, 1], np.inf, a), b)}, 'row 4, column "2"'),
        ({"train": [a, b]}, r"train\[1\]"),
        ({"train": (a[:0], b[:0])}, "no rows"),
    ]:
        with pytest.raises(bilevel.InputError, match=message):
            bilevel.solve(**settings)


def test_other_threads_run_and_ctrl_c_keeps_the_result(tmp_path):
    def interrupt_once_it_runs():
        while not (tmp_path / "config.toml").exists():
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
    result = bilevel.solve(rounds=10**6, tolerance=0, out=tmp_path)
    assert result.status == "interrupted" and (tmp_path / "model.safetensors").exists()


def test_importing_needs_only_numpy():
    code = "import sys, bilevel; print({'jax', 'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_import_is_a_declared_dependency():
    sources = "".join(file.read_text() for file in Path(bilevel.__file__).parent.glob("*.py"))
    imported = re.findall(r"^ *(?:from (?=\S+ import )|import )(\w+)", sources, re.MULTILINE)
    assert set(imported) - sys.stdlib_module_names == {
        "numpy",
        "jax",
        "matplotlib",
        "sklearn",
        "torch",
    }


def test_a_run_on_rows_in_memory_resumes(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    rows = (X, X[:, 0] > X[:, 1] ** 2)
    bilevel.solve(train=rows, rounds=10, out=tmp_path)
    with pytest.raises(bilevel.InputError, match="other data"):
        bilevel.solve(train=(X[::-1], rows[1]), resume=tmp_path)
    resumed = bilevel.solve(train=rows, rounds=70, resume=tmp_path)
    assert resumed.summary["resumed_from"] == 10
    assert np.array_equal(resumed.y, bilevel.solve(train=rows, rounds=70).y)


def test_the_gpu_is_used_or_refused_but_never_skipped():
    try:
        assert bilevel.solve(device="gpu", rounds=5).summary["adapter"]
    except bilevel.InputError as error:
        assert re.match('device="gpu" (needs a build|found no adapter)', str(error))


def test_the_packages_command_starts_a_demo(tmp_path):
    command = [sys.executable, "-m", "bilevel", "node", "demo", "--agents=2", "--rounds=5"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "demo/site-2/model.safetensors").exists()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/studies.md"])
def test_the_manuals_code_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/pumps")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), names)
    assert names["result"].status == "converged"


def test_the_jax_example_keeps_the_features_that_matter():
    x = runpy.run_path(f"{ROOT}/examples/penalty_in_jax.py")["result"].x
    assert x[:3].max() < np.median(x[3:]) - 2


def test_the_torch_example_finds_the_wrong_rows():
    names = runpy.run_path(f"{ROOT}/examples/sample_weights_in_torch.py")
    weights, wrong = names["weights"], names["WRONG"]
    assert weights[:, :wrong].mean() < weights[:, wrong:].mean() - 0.3
    assert names["result"].summary["test_accuracy"] > 0.85
