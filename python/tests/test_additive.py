import json
import pickle

import bilevel
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from bilevel import AdditiveClassifier, AdditiveRegressor
from scipy.interpolate import BSpline
from scipy.linalg import sqrtm
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

pytestmark = pytest.mark.filterwarnings("ignore::bilevel.BilevelWarning")
LOSSES = ["squared", "logistic", "softmax", "poisson", "cox"]
SPANS = {"poisson": {"exposure": "span"}, "cox": {"time": "span"}}


def study(loss, rows=400, seed=0, kind="plain"):
    """Numbers, a column of sites, labels, and tied times or exposures."""
    rng = np.random.default_rng(seed)
    X, site = rng.normal(size=(rows, 12 if kind == "wide" else 3)), np.arange(rows) % 4
    X = X.round().clip(-2, 2) if kind == "few values" else X
    z = np.sin(2 * X[:, 0]) + X[:, 1] / 2 + (site - 1.5) / 3
    frame = pd.DataFrame(X).add_prefix("c").assign(site=site)
    if kind == "hard":
        frame = frame.assign(c0=1e-9 * frame.c0, c1=1e12 + 1e8 * frame.c1, twin=3e-9 * frame.c0)
    span = {"poisson": rng.uniform(0.1, 3, rows), "cox": np.ceil(4 * rng.exponential(np.exp(-z)))}
    labels = {
        "squared": z + rng.normal(size=rows),
        "logistic": 1 * (z > rng.logistic(size=rows)),
        "softmax": np.argmax(np.c_[z, -z, X[:, 2]] + rng.gumbel(size=(rows, 3)), axis=1),
        "poisson": rng.poisson(span["poisson"] * np.exp(z)),
        "cox": 1 * (rng.random(rows) < 0.7),
    }
    return frame.assign(**({"span": span[loss]} if loss in span else {}), label=labels[loss])


def fit(frame, loss, problem="additive", **settings):
    result = bilevel.solve(
        problem, train=frame, site="site", loss=loss, **SPANS.get(loss, {}), **settings
    )
    assert result.status == "converged"
    return result


def splines(ranks):
    knots = np.arange(-3, 11) / 7
    basis = BSpline.design_matrix(ranks, knots, 3, extrapolate=True).toarray()
    return np.c_[ranks, basis @ np.linalg.pinv(np.diff(np.eye(10), 2, axis=0))]


def design(result, frame, at=None):
    """The lines, and each curve, from no more of the model than its knots and limits."""
    file, at = result._model._file, frame if at is None else at
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
    model = json.loads(header["__metadata__"]["bilevel"])
    unit = np.sqrt(splines((np.arange(100) + 0.5) / 100).var(axis=0).sum())
    lines, curves = [], []
    for column, variable in zip(
        model["table"]["columns"], model["basis"]["variables"], strict=True
    ):
        values = [rows[column["name"]].to_numpy() for rows in (at, frame)]
        line, usual = (own.clip(*variable["line"]["limits"]) for own in values)
        lines.append((line - usual.mean()) / usual.std())
        if variable["curve"]:
            curve, usual = (
                splines(np.interp(own, *np.transpose(variable["knots"]))) for own in values
            )
            curves.append((curve - usual.mean(axis=0)) / unit)
    return np.column_stack(lines), curves


def reference(loss, frame, A):
    """That model of statsmodels."""
    if loss == "cox":
        return sm.PHReg(frame.span, A, frame.label, strata=frame.site, ties="efron")
    if loss == "poisson":
        return sm.Poisson(frame.label, A, exposure=frame.span)
    return {"squared": sm.OLS, "logistic": sm.Logit, "softmax": sm.MNLogit}[loss](frame.label, A)


def penalized(loss, frame, A, penalties):
    """The outputs' weights by Newton's method on the derivatives that statsmodels gives."""
    model, P = reference(loss, frame, A), np.diag(penalties)
    if loss == "softmax":
        P = np.kron(np.eye(2) - 1 / 3, P)
    scale, weights = {"scale": 1} if loss == "squared" else {}, np.zeros(len(P))
    for step in [0.5] * 4 + [1] * 8:
        slope = model.score(weights, **scale) - P @ weights
        weights = weights + step * np.linalg.solve(P - model.hessian(weights, **scale), slope)
    return weights.reshape(-1, A.shape[1])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("kind", "rows"), [("plain", 400), ("hard", 400), ("wide", 60)])
def test_under_a_fixed_penalty_the_weights_are_those_of_statsmodels(loss, kind, rows):
    frame = study(loss, rows, kind=kind)
    result = fit(frame, loss, ridge=2, site_effects="slopes", tolerance=1e-9)
    lines, curves = design(result, frame)
    own = np.c_[np.ones(rows), lines][:, loss == "cox" :]
    common = np.column_stack([own, *curves])
    A = np.column_stack(
        [common, *(own * (frame.site == at).to_numpy()[:, None] for at in range(4))]
    )
    expected = penalized(loss, frame, A, np.r_[2.0 * (loss == "cox"), np.full(A.shape[1] - 1, 2.0)])

    weights = sqrtm(np.eye(2) + 1) @ result.y if loss == "softmax" else result.y
    assert weights == pytest.approx(expected[:, : common.shape[1]], abs=1e-6)
    z = A @ expected.T
    if loss in ("logistic", "softmax"):
        assert result.predict_proba(frame) == pytest.approx(
            softmax(np.c_[np.zeros(rows), z], 1), abs=1e-6
        )
    else:
        means = frame.span * np.exp(z[:, 0]) if loss == "poisson" else z[:, 0]
        assert result.predict(frame) == pytest.approx(np.array(means), abs=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "cox"])
def test_with_next_to_no_penalty_lines_and_their_errors_are_the_plain_models(loss):
    frame = study(loss, kind="few values")
    result = fit(frame, loss, ridge=1e-9, site_effects="none", tolerance=1e-9)
    X = frame[["c0", "c1", "c2"]].to_numpy()
    plain = reference(loss, frame, X if loss == "cox" else sm.add_constant(X)).fit()
    curves = pd.DataFrame(result.curves).query("value == 2")
    distances = 2 - X.mean(axis=0)
    assert curves.effect.to_numpy() / distances == pytest.approx(
        np.array(plain.params)[-3:], abs=1e-6
    )
    # The variance is that of REML, to which the three lines are random.
    unit = np.sqrt(result.summary.get("dispersion", 1) / (plain.scale if loss == "squared" else 1))
    assert curves.standard_error.to_numpy() / distances == pytest.approx(
        unit * np.array(plain.bse)[-3:], rel=1e-6
    )


@pytest.mark.parametrize("loss", ["poisson", "cox"])
@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_the_default_problem_has_counts_and_times_too(loss, solver):
    frame, held_out = study(loss, 40, 0, "hard"), study(loss, 400, 1, "hard")
    settings = {"validation": held_out, "test": held_out, "precision": "f64", "tolerance": 1e-7}
    result = fit(frame, loss, None, solver=solver, penalty="shared", **settings)
    names, weights = (
        ["c0", "c1", "c2", "twin"],
        frame.span if loss == "poisson" else np.ones(len(frame)),
    )
    mean = np.average(frame[names], axis=0, weights=weights)
    deviation = np.sqrt(np.average((frame[names] - mean) ** 2, axis=0, weights=weights))
    A, B = (
        np.c_[(rows[names] - mean) / deviation, np.ones(len(rows))][:, : result.y.size]
        for rows in (frame, held_out)
    )

    def solved(x):
        return penalized(
            loss, frame, A, np.r_[np.full(4, np.exp(x) * weights.sum()), 0][: A.shape[1]]
        )[0]

    assert result.y[0] == pytest.approx(solved(result.x[0]), abs=1e-6)
    others = [result.x[0] - 0.1, result.x[0] + 0.1, *range(-8, 4)]
    ours, *likelihoods = (
        reference(loss, held_out, B).loglike(solved(x)) for x in [result.x[0], *others]
    )
    assert max(likelihoods) < ours + 1e-4
    if loss == "poisson":
        deviance = sm.families.Poisson().deviance(held_out.label, result.predict(held_out))
        assert result.summary["test_deviance"] == pytest.approx(deviance / len(held_out))
    else:
        rows = held_out.assign(risk=result.predict(held_out))
        pairs = rows.merge(rows, on="site").query(
            "label_x == 1 and span_x < span_y + 0.5 - label_y"
        )
        assert result.summary["test_concordance"] == pytest.approx(
            (pairs.risk_x > pairs.risk_y).mean()
        )
        assert result.summary["test_loss"] == pytest.approx(-ours / len(held_out))


@pytest.mark.parametrize("sites", [2, 5, 40])
def test_site_intercepts_have_the_variances_of_reml(sites):
    rng = np.random.default_rng(sites)
    site = np.r_[np.arange(sites), rng.choice(sites, 300, p=rng.dirichlet(np.ones(sites)))]
    frame = pd.DataFrame(
        {
            "one": 1,
            "site": site,
            "label": np.linspace(-2, 2, sites)[site] + rng.normal(size=len(site)),
        }
    )
    result = fit(frame, "squared")
    mixed = sm.MixedLM(frame.label, frame[["one"]], frame.site).fit(
        method="powell", xtol=1e-10, ftol=1e-14
    )
    variance = result.summary["dispersion"]
    assert [variance, variance / result.terms["penalty"][0]] == pytest.approx(
        [mixed.scale, mixed.cov_re.iloc[0, 0]], rel=1e-4
    )
    assert result.site_effects["effect"] == pytest.approx(
        [own.iloc[0] for own in mixed.random_effects.values()], abs=1e-4
    )
    assert -len(frame) * result.summary["validation_loss"] == pytest.approx(mixed.llf, abs=1e-6)


@pytest.mark.parametrize(("kind", "rows"), [("plain", 200), ("hard", 200), ("wide", 60)])
def test_no_penalties_nearby_have_more_evidence(kind, rows):
    frame = study("squared", rows, kind=kind)
    result = fit(frame, "squared", site_effects="slopes")
    lines, curves = design(result, frame)
    together = 1.0 * np.equal.outer(*[frame.site.to_numpy()] * 2)
    kernels = [
        *(block @ block.T for block in [lines, *curves]),
        together,
        together * (lines @ lines.T),
    ]
    contrasts = np.linalg.svd(np.ones((1, rows)))[2][1:]
    labels = contrasts @ frame.label

    def reml(x):
        V = contrasts @ (np.eye(rows) + np.tensordot(np.exp(-x), kernels, 1)) @ contrasts.T
        variance = labels @ np.linalg.solve(V, labels) / (rows - 1)
        return (
            (rows - 1) * (np.log(2 * np.pi * variance) + 1) + np.linalg.slogdet(V)[1] + np.log(rows)
        ) / 2

    assert rows * result.summary["validation_loss"] == pytest.approx(reml(result.x), abs=1e-6)
    bounds = [(own - 1, min(own + 1, np.log(1e4 * rows))) for own in result.x]
    assert minimize(reml, result.x, bounds=bounds).fun > reml(result.x) - 1e-6


def test_a_product_is_found_where_there_is_one_and_only_there():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (1500, 6)), rng.normal(size=1500)
    for weight, expected in [(0, []), (2, ["2:5"])]:
        model = AdditiveRegressor().fit(X, np.abs(X[:, 0]) + weight * X[:, 1] * X[:, 4] + noise / 2)
        assert list(model.terms_["term"][model.terms_["kind"] == "product"]) == expected
        assert np.std(model.predict(X) - np.abs(X[:, 0]) - weight * X[:, 1] * X[:, 4]) < 0.1


@pytest.mark.parametrize("estimator", [AdditiveClassifier, AdditiveRegressor])
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator())


def test_a_known_site_gets_its_effects_and_any_other_the_common_model():
    frame = study("squared")
    X, y, sites = frame[["c0", "c1"]], frame.label, "s" + frame.site.astype(str)
    model = pickle.loads(
        pickle.dumps(AdditiveRegressor(site_effects="intercept").fit(X, y, sites=sites))
    )
    effects = model.site_effects_["effect"]
    assert model.predict(X, sites) - model.predict(X) == pytest.approx(effects[frame.site])
    with pytest.warns(bilevel.BilevelWarning, match="get the common model: 400"):
        assert list(model.predict(X, "elsewhere")) == list(model.predict(X))

    parts = [(X[frame.site == at], y[frame.site == at]) for at in range(4)]
    result = pickle.loads(
        pickle.dumps(bilevel.solve("additive", train=parts, site_effects="intercept"))
    )
    assert result.predict(X, site=3) == pytest.approx(model.predict(X, "s3"))
    assert list(result.terms["kind"]) == ["lines", "curve", "curve", "site intercepts"]
