"""AdaSDBO on MNIST from two losses in JAX: through `bilevel.jax`, or in a loop written by hand."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import bilevel
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .mnist import AGENTS, CLASSES, FEATURES, M0, PENALTY_FACTOR, RING, draw_batches, read

Rows = tuple[Array, Array]
START = np.zeros(FEATURES, "f4"), (np.zeros((CLASSES, FEATURES), "f4"), np.zeros(CLASSES, "f4"))


def outer(x: Array, y: Rows, rows: Rows) -> Array:
    (weights, intercepts), (pixels, labels) = y, rows
    outputs = pixels.astype("f4") @ (weights.T / 255) + intercepts
    return -(jax.nn.log_softmax(outputs) * jax.nn.one_hot(labels, CLASSES)).sum(1).mean()


def inner(x: Array, y: Rows, rows: Rows) -> Array:
    return outer(x, y, rows) + PENALTY_FACTOR / 2 * (jnp.exp(x) * y[0] ** 2).sum()


def through_adapter(pixels: Any, labels: Any, rounds: int) -> tuple[float, Any]:
    parts = [np.split(part, [10_000]) for part in np.arange(len(labels)).reshape(AGENTS, -1)]
    train, validation = ([(pixels[part[at]], labels[part[at]]) for part in parts] for at in (0, 1))
    problem = bilevel.jax.Problem(
        outer=outer, inner=inner, x=START[0], y=START[1], train=train, validation=validation
    )
    bilevel.solve(problem, solver="adasdbo", rounds=1)
    result = bilevel.solve(problem, solver="adasdbo", rounds=rounds, score_every=rounds)
    return result.summary["solve_seconds"], result.y


def by_hand(pixels: Any, labels: Any, rounds: int, batched: bool) -> tuple[float, Any]:
    def solve(batches: Array, pixels: Array, labels: Array) -> Any:
        def step(state: Any) -> Any:
            (x, y, v, m), rows = state
            train, validation = ((pixels[each], labels[each]) for each in rows)
            gy, pull = jax.vjp(lambda x, y: jax.grad(inner, 1)(x, y, train), x, y)
            g = jax.tree.map(jnp.subtract, jax.grad(outer, (0, 1))(x, y, validation), pull(v))
            g = g[0], gy, jax.tree.map(jnp.negative, g[1])
            squares = [sum((leaf**2).sum() for leaf in jax.tree.leaves(each)) for each in g]
            m = jnp.sqrt(m * m + jnp.array(squares))
            sizes = m[0] * m[1:].max(), m[1], m[1:].max()
            return *map(descend, (x, y, v), g, sizes), m

        def one_round(state: Any, rows: Array) -> tuple[Any, None]:
            agents = state, rows.swapaxes(0, 1)
            stepped = jax.vmap(step)(agents) if batched else jax.lax.map(step, agents)
            return jax.tree.map(lambda stack: jnp.tensordot(RING, stack, 1), stepped), None

        start = *START, START[1], np.full(3, M0, "f4")
        return jax.lax.scan(
            one_round, jax.tree.map(lambda a: jnp.stack([a] * AGENTS), start), batches
        )

    inputs = jax.device_put((draw_batches(rounds), pixels, labels))
    compiled, started = jax.jit(solve).lower(*inputs).compile(), time.perf_counter()
    y = jax.block_until_ready(compiled(*inputs))[0][1]
    return time.perf_counter() - started, [stack.mean(0) for stack in y]


def descend(point: Any, direction: Any, size: Array) -> Any:
    return jax.tree.map(lambda entry, slope: entry - slope / size, point, direction)


def main(folder: Path, rounds: int, way: str) -> None:
    train = read(folder, "train")
    if way == "adapter":
        seconds, y = through_adapter(train.pixels, train.labels, rounds)
    else:
        seconds, y = by_hand(train.pixels, train.labels, rounds, way == "batched")
    accuracy = read(folder, "t10k").accuracy(*map(np.asarray, y))
    print(json.dumps({"solve_seconds": seconds, "rounds": rounds, "test_accuracy": accuracy}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
