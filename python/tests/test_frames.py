"""Frames, records and labels as Python's libraries hold them."""

import pickle

import bilevel
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")

RNG = np.random.default_rng(0)
DOSE, WARD = RNG.normal(size=120), RNG.choice(["10", "20", "30"], size=120).tolist()
IS_ILL = DOSE + (np.array(WARD) == "20") > 0.3


def learned(rows, **settings):
    return bilevel.solve(train=(rows, IS_ILL), **settings)


def test_every_type_of_categories_gives_one_model():
    expected = learned(pd.DataFrame({"dose": DOSE, "ward": pd.Categorical(WARD)}))
    encoded = pd.arrays.ArrowExtensionArray(pa.array(WARD).dictionary_encode())
    for frame in (
        pd.DataFrame({"dose": DOSE, "ward": encoded}),
        pl.DataFrame({"dose": DOSE, "ward": pl.Series(WARD, dtype=pl.Enum(["30", "20", "10"]))}),
        pl.DataFrame({"dose": DOSE, "ward": pl.Series(WARD, dtype=pl.Categorical)}),
    ):
        result = learned(frame)
        assert np.array_equal(result.y, expected.y) and result.y.size == 5
        assert np.array_equal(result.predict_proba(frame), expected.predict_proba(frame))


def test_dates_are_refused_unless_they_are_ignored():
    days = pd.date_range("2020-01-01", periods=3).repeat(40)
    for when in days, days.tz_localize("UTC"), days.date, days - days[0]:
        frame = pd.DataFrame({"dose": DOSE, "when": when})
        with pytest.raises(bilevel.InputError, match="column 'when' holds"):
            learned(frame)
        assert (learned(frame, ignore="when").predict(frame) == IS_ILL).mean() > 0.75


def test_records_with_padding_and_latin_1_names_are_tables(tmp_path):
    dtype = np.dtype([("größe", "i1"), ("dose", "f8"), ("ill", "?")], align=True)
    records = np.zeros(120, dtype)
    records["größe"], records["dose"], records["ill"] = WARD, DOSE, IS_ILL
    np.save(tmp_path / "rows.npy", records)
    expected = bilevel.solve(train=pd.DataFrame(records))
    for rows in records, tmp_path / "rows.npy":
        result = bilevel.solve(train=rows)
        assert np.array_equal(result.y, expected.y)
        assert result.feature_weights["feature"][0] == "größe"


@pytest.mark.parametrize(
    "names",
    [
        ["01", "1"],
        ["1", "2"],
        ["NA", "EU"],
        [" a", "a"],
        ["1e3", "1000"],
        [False, True],
        [1.0, 2.0],
        [2**60, 2**60 + 1],
        [b"no", b"yes"],
        np.array([1, "1"], object),
    ],
)
def test_labels_come_back_as_they_were(names):
    X, labels = np.sign(DOSE)[:, None] + DOSE[:, None], np.asarray(names)[1 * (DOSE > 0)]
    frame = pd.DataFrame({"dose": X[:, 0], "state": labels})
    for train, rows in ((X, labels), X), (frame, frame[["dose"]]):
        predicted = pickle.loads(pickle.dumps(bilevel.solve(train=train))).predict(rows)
        assert list(map(repr, predicted.tolist())) == list(map(repr, labels.tolist()))


def test_a_label_that_is_declared_missing_is_no_class():
    labels = np.where(np.arange(120) < 9, "x", np.where(IS_ILL, "ill", "well"))
    for missing in "x", "y,x", ["x"]:
        result = bilevel.solve(train=(DOSE[:, None], labels), missing=missing)
        assert result.summary["classes"] == ["ill", "well"]


def test_only_a_columns_whole_name_or_its_position_lets_it_hold_dates():
    days = pd.date_range("2020-01-01", periods=3, tz="UTC").repeat(40)
    frame = pd.DataFrame({"dose": DOSE, "on": days, "onset": DOSE**2})
    for ignore in None, "onset":
        with pytest.raises(bilevel.InputError, match="column 'on' holds"):
            learned(frame, ignore=ignore)
    assert learned(frame, ignore="2,onset").y.size == 2
