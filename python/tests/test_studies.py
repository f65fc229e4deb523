"""Effects against statsmodels, and held-out scores against scikit-learn and their own definitions."""

import pickle

import bilevel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from bilevel import BilevelRegressor
from scipy import stats
from sklearn import metrics

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")
SPANS = {"poisson": {"exposure": "span"}, "cox": {"time": "span"}}
TERMS = ["age", "dose", "ward=b", "ward=c"]


def patients(loss, rows=600, seed=0, kind="plain", visits=1):
    rng, person = np.random.default_rng(seed), np.arange(rows) // visits
    age, dose, frailty = rng.normal(size=(3, rows))[:, person]
    ward = rng.choice(list("abc"), rows, p=[0.2, 0.5, 0.3])
    z = 0.5 * age - 0.3 * dose + 0.6 * (ward == "c") + frailty * (visits > 1)
    span = {"poisson": rng.uniform(0.1, 3, rows), "cox": np.ceil(6 * rng.exponential(np.exp(-z)))}
    label = {
        "squared": 20 + z + rng.normal(size=rows),
        "logistic": 1 * (z > rng.logistic(size=rows)),
        "softmax": np.argmax(np.c_[z, -z, dose] + rng.gumbel(size=(rows, 3)), axis=1),
        "poisson": rng.poisson(span["poisson"] * np.exp(z)),
        "cox": 1 * (rng.random(rows) < 0.7),
    }[loss]
    age, dose = {
        "plain": (50 + 10 * age, dose),
        "badly scaled": (1e-9 * age, 1e12 + 1e8 * dose),
        "nearly collinear": (age, age + 1e-3 * dose),
    }[kind]
    frame = pd.DataFrame({"site": person % 4, "person": person, "age": age, "dose": dose})
    return frame.assign(ward=ward, **({"span": span[loss]} if loss in span else {}), label=label)


def solve(frame, loss, problem=None, **settings):
    settings = {"site": "site", "ignore": [] if "group" in settings else ["person"]} | settings
    result = bilevel.solve(problem, train=frame, loss=loss, **SPANS.get(loss, {}), **settings)
    assert result.status == "converged"
    return result


def effects(result):
    return pd.DataFrame(result.effects).set_index("term")


def scores(result, site=None):
    table = pd.DataFrame(result.performance)
    return table[table.site.isna() if site is None else table.site == site].set_index("measure")


def pooled(frame, loss, **options):
    """The estimates and errors of statsmodels. It gets scaled columns, to keep its own digits."""
    X = np.c_[frame.age, frame.dose, frame.ward == "b", frame.ward == "c"].astype(float)
    mean, unit = X.mean(axis=0), X.std(axis=0)
    X, back = (X - mean) / unit, np.diag(1 / unit)
    if loss == "cox":
        model = sm.PHReg(frame.span, X, frame.label, strata=frame.site, ties="efron")
        fit = model.fit(method="newton", tol=1e-14)
    else:
        X, back = sm.add_constant(X), np.block([[1, -mean / unit], [np.zeros((4, 1)), back]])
        if loss == "squared":
            fit = sm.OLS(frame.label, X).fit(**options)
        else:
            family = sm.families.Binomial() if loss == "logistic" else sm.families.Poisson()
            model = sm.GLM(frame.label, X, family, exposure=frame.get("span"))
            fit = model.fit(tol=1e-13, maxiter=30, **options)
    covariance = back @ np.asarray(fit.cov_params()) @ back.T
    return back @ np.asarray(fit.params), np.sqrt(np.diag(covariance)), fit


@pytest.mark.parametrize("kind", ["plain", "badly scaled", "nearly collinear"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "cox"])
def test_the_plain_model_is_that_of_the_pooled_rows(loss, kind):
    frame = patients(loss, kind=kind)
    estimates, errors, fit = pooled(frame, loss)
    unsited = {"site": None, "ignore": ["person", "site"]}
    others = [unsited | {"agents": 1}, unsited | {"agents": 7, "partition": "sorted"}]
    for dealing in [{}, {"secure_sums": True}, *(others if loss != "cox" else [])]:
        table = effects(solve(frame, loss, penalty="none", **dealing))
        assert list(table.index[-4:]) == TERMS
        assert np.allclose(table.estimate, estimates, rtol=1e-6, atol=0)
        assert np.allclose(table.standard_error, errors, rtol=1e-6, atol=0)
        assert np.allclose(table.p_value[-4:], np.asarray(fit.pvalues)[-4:], rtol=1e-4, atol=0)
    reach = (stats.t(fit.df_resid) if loss == "squared" else stats.norm).ppf(0.975)
    assert np.allclose(table.high - table.estimate, reach * errors, rtol=1e-6, atol=0)


def test_several_classes_are_each_against_the_first():
    frame = patients("softmax")
    X = sm.add_constant(np.c_[frame.age, frame.dose, frame.ward == "b", frame.ward == "c"])
    fit = sm.MNLogit(frame.label.to_numpy(), X).fit(disp=0, tol=1e-13)
    table = effects(solve(frame, "softmax", penalty="none"))
    assert list(table["class"]) == ["1"] * 5 + ["2"] * 5
    assert np.allclose(table.estimate, fit.params.T.ravel(), rtol=1e-6)
    assert np.allclose(table.standard_error, fit.bse.T.ravel(), rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_errors_are_robust_to_groups(loss):
    frame = patients(loss, visits=4)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": frame.person.to_numpy()}}
    table = effects(solve(frame, loss, penalty="none", group="person"))
    assert np.allclose(table.standard_error, pooled(frame, loss, **options)[1], rtol=1e-6, atol=0)


def test_robust_errors_of_hazards_follow_from_what_each_person_counts_for():
    frame = patients("cox", rows=120, visits=3)
    X = np.c_[frame.age - 50, frame.dose, frame.ward == "b", frame.ward == "c"].astype(float)
    weights, _, fit = pooled(frame, "cox")
    risks = np.exp(X @ weights)

    def gradient(counts):
        total, events = np.zeros(4), frame[frame.label == 1]
        for (site, time), tied in events.groupby(["site", "span"]).groups.items():
            for done in range(len(tied)):
                shares = (counts * risks * (frame.site == site) * (frame.span >= time)).to_numpy(
                    copy=True
                )
                shares[tied] *= 1 - done / len(tied)
                total -= counts[tied].mean() * shares @ X / shares.sum()
            total += counts[tied] @ X[tied]
        return total

    nudges = 1e-5 * (frame.person.to_numpy() == np.arange(40)[:, None])
    people = np.array([(gradient(1 + nudge) - gradient(1 - nudge)) / 2e-5 for nudge in nudges])
    moves = people @ (fit.cov_params() / np.outer(X.std(axis=0), X.std(axis=0)))
    right = np.sqrt((moves**2).sum(axis=0) * 40 / 39 * 119 / 116)
    table = effects(solve(frame, "cox", penalty="none", group="person"))
    assert np.allclose(table.standard_error, right, rtol=1e-6)


def test_collinear_and_surplus_columns_are_named_and_left_out():
    frame = patients("logistic")
    more = frame.assign(months=12 * frame.age, fixed=7.0, in_c=1 * (frame.ward == "c"))
    result = solve(more, "logistic", penalty="none", label="label")
    assert any("left out: months, fixed, in_c" in text for text in result.summary["warnings"])
    table = effects(result)
    assert table.estimate[-3:].isna().all()
    assert np.allclose(table.estimate[:-3], pooled(frame, "logistic")[0], rtol=1e-6)

    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 21))).add_prefix("c")
    table = effects(bilevel.solve(train=wide, penalty="none", agents=2))
    assert table.estimate.notna().sum() == 12 and table.standard_error.isna().all()

    survival = patients("cox").assign(beds=lambda own: 100.0 * own.site**2)
    assert np.isnan(effects(solve(survival, "cox", penalty="none", label="label")).estimate["beds"])


@pytest.mark.parametrize(
    ("loss", "change", "named"),
    [
        ("logistic", lambda own: own.label.where(own.ward != "a", 1), "by ward=a:"),
        ("logistic", lambda own: 1 * (own.dose > 0.2), "by dose:"),
        ("poisson", lambda own: own.label.where(own.ward != "b", 0), "by ward=b:"),
        ("cox", lambda own: own.label.where(own.ward != "c", 0), "by ward=c:"),
        ("softmax", lambda own: own.label.where((own.ward != "c") | (own.label < 2), 0), "ward=c"),
    ],
)
def test_separation_is_named_and_not_fitted(loss, change, named):
    with pytest.raises(bilevel.InputError, match=named):
        solve(patients(loss).assign(label=change), loss, penalty="none")


def test_a_reference_changes_only_the_contrasts():
    frame = patients("poisson")
    usual = effects(solve(frame, "poisson", penalty="none"))
    other = effects(solve(frame, "poisson", penalty="none", reference="ward=c"))
    assert list(other.reference[-2:]) == ["c", "c"]
    assert np.isclose(other.rate_ratio["ward=a"], 1 / usual.rate_ratio["ward=c"])
    assert np.isclose(other.standard_error["ward=a"], usual.standard_error["ward=c"])
    assert np.isclose(other.estimate.iloc[0], usual.estimate.iloc[[0, -1]].sum())


@pytest.mark.parametrize("group", [None, "person"])
def test_a_penalized_fit_has_the_intervals_of_its_posterior(group):
    frame = patients("logistic", rows=200, visits=2)
    result = solve(frame, "logistic", refit=True, **({"group": group} if group else {}))
    numbers = frame[["age", "dose"]].to_numpy()
    X = np.c_[(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), pd.get_dummies(frame.ward)]
    X, chances = np.c_[X, np.ones(200)].astype(float), result.predict_proba(frame)[:, 1]
    prior = np.diag(200 * result.feature_weights["penalty"])
    covariance = inverse = np.linalg.inv(X.T * (chances * (1 - chances)) @ X + prior)
    if group:
        people = (X * (chances - frame.label.to_numpy())[:, None]).reshape(100, 2, -1).sum(axis=1)
        correction = 100 / 99 * 199 / (200 - 6 + np.trace(inverse @ prior))
        covariance = inverse @ (correction * people.T @ people + prior) @ inverse
    table, contrast = effects(result), np.array([0, 0, -1, 0, 1, 0])
    assert np.isclose(table.standard_error["ward=c"] ** 2, contrast @ covariance @ contrast)
    assert np.isclose(table.standard_error["age"] ** 2, covariance[0, 0] / numbers[:, 0].var())
    assert "p_value" not in table and table.interval.str.contains("posterior").all()


def test_an_additive_model_allows_for_repeated_rows():
    once = patients("squared", rows=400)
    error = effects(solve(once, "squared", "additive")).standard_error
    thrice = pd.concat([once] * 3)
    robust = effects(solve(thrice, "squared", "additive", group="person"))
    naive = effects(solve(thrice, "squared", "additive")).standard_error
    assert np.allclose(robust.standard_error[-2:], error[-2:], rtol=0.1)
    assert np.allclose(naive[-2:], error[-2:] / np.sqrt(3), rtol=0.1)
    assert np.allclose(robust.estimate, [0.05, -0.3, 0, 0.6], atol=3 * robust.standard_error)


def test_scores_of_two_classes_are_the_usual_ones():
    train, test = patients("logistic"), patients("logistic", seed=1)
    result = solve(train, "logistic", "additive", test=test)
    for site, rows in [(None, test), ("2", test[test.site == 2])]:
        table, truth = scores(result, site), rows.label.to_numpy()
        chances = result.predict_proba(rows)[:, 1]
        line = sm.Logit(truth, sm.add_constant(np.log(chances / (1 - chances))))
        right = {
            "auc": metrics.roc_auc_score(truth, chances),
            "brier": metrics.brier_score_loss(truth, chances),
            "log_loss": metrics.log_loss(truth, chances),
            "calibration_slope": line.fit(disp=0).params[1],
            "observed_over_expected": truth.sum() / chances.sum(),
            "sensitivity": metrics.recall_score(truth, chances > 0.5),
            "specificity": metrics.recall_score(truth, chances > 0.5, pos_label=0),
            "positive_predictive_value": metrics.precision_score(truth, chances > 0.5),
            "accuracy": metrics.accuracy_score(truth, chances > 0.5),
        }
        assert table.estimate.to_dict() == pytest.approx(right)
        wins = chances[truth == 1][:, None] > chances[truth == 0]
        delong = sum(own.var(ddof=1) / len(own) for own in (wins.mean(axis=0), wins.mean(axis=1)))
        assert table.standard_error["auc"] == pytest.approx(np.sqrt(delong), rel=0.01)
        assert table.standard_error["brier"] == pytest.approx(stats.sem((chances - truth) ** 2))

    chances, guesses = result.predict_proba(test)[:, 1], result.predict(test)
    assert list(result.confusion["rows"][:4]) == list(
        metrics.confusion_matrix(test.label, guesses).flat
    )
    bins = np.argsort(chances).reshape(10, 60)
    assert np.allclose(
        result.calibration["observed"][:10], test.label.to_numpy()[bins].mean(axis=1)
    )
    cut = pd.DataFrame(result.roc).iloc[50]
    guesses = result.predict(test, threshold=cut.threshold + 1e-12)
    assert metrics.recall_score(test.label, guesses) == pytest.approx(cut.sensitivity)
    assert pickle.loads(pickle.dumps(result)).worth["site"].tolist() == list("00112233")


def test_masked_scores_are_near_the_exact_ones():
    frame, settings = patients("logistic", rows=2_000), {"penalty": "none", "folds": 4}
    exact, masked = (
        scores(solve(frame, "logistic", secure_sums=own, **settings)) for own in (False, True)
    )
    assert np.allclose(masked.estimate[1:], exact.estimate[1:])
    assert masked.estimate["auc"] == pytest.approx(exact.estimate["auc"], abs=0.002)
    assert np.allclose(masked.standard_error, exact.standard_error, rtol=0.03)


def test_leaving_out_each_row_or_site_gives_the_closed_form():
    frame = patients("squared", rows=60)
    fit = pooled(frame, "squared")[2]
    lone = {"site": None, "ignore": ["person", "site"], "agents": 1}
    table = scores(solve(frame, "squared", penalty="none", folds=60, **lone))
    assert table.estimate["rmse"] ** 2 == pytest.approx(
        np.mean(fit.get_influence().resid_press ** 2)
    )

    result, X = solve(frame, "squared", penalty="none", folds="site"), fit.model.exog
    is_out = (frame.site == 3).to_numpy()
    misses = frame.label[is_out] - X[is_out] @ sm.OLS(frame.label[~is_out], X[~is_out]).fit().params
    assert scores(result, "3").estimate["rmse"] ** 2 == pytest.approx(np.mean(misses**2))


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "cox"])
@pytest.mark.parametrize("problem", ["regularization", "additive"])
def test_every_model_can_be_cross_validated(problem, loss):
    frame = patients(loss, rows=400, visits=2)
    for folds in (3, "site"):
        result = solve(frame, loss, problem, folds=folds, group="person", refit=True)
        table = scores(result)
        assert (table.rows == 400).all() and (table.low < table.estimate).all()
        assert not any("study" in text for text in result.summary["warnings"])
        assert len(result.worth.get("site", [])) >= 4 * (folds == 3)


def test_a_site_is_told_whether_it_gains():
    def with_odd_site(seed, rows):
        frame = patients("squared", rows=rows, seed=seed)
        return frame.assign(label=frame.label + 2 * frame.dose * (frame.site == 0))

    train, test = with_odd_site(0, 400), with_odd_site(1, 400)
    result = solve(train, "squared", penalty="none", test=test)
    own = bilevel.solve(train=train[train.site == 0], ignore="site,person", penalty="none")
    rows, worth = test[test.site == 0], pd.DataFrame(result.worth).iloc[0]
    joint, alone = ((model.predict(rows) - rows.label) ** 2 for model in (result, own))
    assert worth.gain == pytest.approx(np.sqrt(alone.mean()) - np.sqrt(joint.mean()))
    halves = alone / np.sqrt(alone.mean()) / 2 - joint / np.sqrt(joint.mean()) / 2
    assert worth.standard_error == pytest.approx(stats.sem(halves))
    assert result.summary["worth"][0]["verdict"] == "better alone"
    assert "own rows is clearly better for 0" in result.report

    few = solve(
        patients("squared", rows=32), "squared", penalty="none", test=patients("squared", seed=1)
    )
    gains = pd.DataFrame(few.worth)
    assert list(gains.verdict == "better jointly") == list(gains.low > 0)
    assert (gains.low > 0).any() and (gains.high > 0).all()


def test_groups_keep_a_person_from_being_learned_and_then_scored():
    def area(seed, key, splitting):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("c")
        people["person"], people["label"] = [f"p{at}" for at in range(80)], rng.integers(0, 2, 80)
        result = bilevel.solve(train=pd.concat([people] * 5), **splitting, **{key: "person"})
        auc = scores(result).loc["auc"]
        assert key != "group" or auc.rows % 5 == 0
        return auc.estimate

    for splitting in ({"folds": 5}, {"test_fraction": 0.4}):
        apart, together = (
            pd.Series([area(seed, key, splitting) for seed in range(20)])
            for key in ("ignore", "group")
        )
        assert apart.min() > 0.5 and abs(together.mean() - 0.5) < 3 * together.sem()


def test_an_estimator_has_the_effects_of_the_plain_model():
    frame = patients("squared")
    model = BilevelRegressor(penalty="none").fit(frame[["age", "dose", "ward"]], frame.label)
    assert np.allclose(model.effects_["estimate"], pooled(frame, "squared")[0], rtol=1e-6)
