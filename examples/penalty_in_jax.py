"""Four agents tune a ridge penalty for each of 20 features, of which only 3 matter."""

import bilevel
import jax.numpy as jnp
import numpy as np
from jax import Array

Rows = tuple[Array, Array]

rng = np.random.default_rng(0)
truth = np.r_[2.0, -1.5, 1.0, np.zeros(17)]


def draw(count: int) -> Rows:
    features = rng.normal(size=(count, len(truth)))
    return jnp.asarray(features), jnp.asarray(features @ truth + rng.normal(size=count))


def error(log_penalties: Array, weights: Array, rows: Rows) -> Array:
    features, targets = rows
    return jnp.mean((features @ weights - targets) ** 2)


def penalized(log_penalties: Array, weights: Array, rows: Rows) -> Array:
    return error(log_penalties, weights, rows) + jnp.exp(log_penalties) @ weights**2


problem = bilevel.jax.Problem(
    outer=error,
    inner=penalized,
    x=jnp.zeros(20),
    y=jnp.zeros(20),
    train=[draw(15) for _ in range(4)],
    validation=[draw(200) for _ in range(4)],
    bounds=(-8, 4),
)
result = bilevel.solve(problem, rounds=1_000)

print(result)
print("log penalties of the features that matter:", result.x[:3].round(1))
print("their median over the others:", jnp.median(result.x[3:]).round(1))
