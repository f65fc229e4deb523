"""Derivatives by hand, and all rounds in one compiled loop."""

import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .mnist import AGENTS, CLASSES, FEATURES, M0, PENALTY_FACTOR, RING, draw_batches, read

# x; the weights and intercepts of y and v, stacked; the three accumulators.
State = tuple[Array, Array, Array, Array]


def step_agent(state: State, rows: Array, pixels: Array, labels: Array) -> State:
    x, weights, intercepts, m = state
    unit = 1 / 255 if pixels.dtype == jnp.uint8 else 1.0
    train, validation = (pixels[own].astype("f4") for own in rows)
    wanted, wanted_outer = jax.nn.one_hot(labels[rows], CLASSES)
    z, u = jnp.split(train @ (unit * weights).T + intercepts, 2, axis=1)
    p = jax.nn.softmax(z)
    inner = jnp.hstack([p - wanted, p * (u - (p * u).sum(1, keepdims=True))]) / len(train)
    z = validation @ (unit * weights[:CLASSES]).T + intercepts[:CLASSES]
    outer = (jax.nn.softmax(z) - wanted_outer) / len(validation)

    penalty = PENALTY_FACTOR * jnp.exp(x)
    g = (
        (unit * (inner.T @ train) + penalty * weights)
        .at[CLASSES:]
        .add(-unit * (outer.T @ validation))
    )
    g_intercepts = inner.sum(0).at[CLASSES:].add(-outer.sum(0))
    gx = -penalty * (weights[:CLASSES] * weights[CLASSES:]).sum(0)
    squares = ((g * g).sum(1) + g_intercepts**2).reshape(2, CLASSES).sum(1)
    m = jnp.sqrt(m * m + jnp.append(gx @ gx, squares))
    steps = jnp.repeat(1 / jnp.array([m[1], m[1:].max()]), CLASSES)
    return (
        x - gx / (m[0] * m[1:].max()),
        weights - steps[:, None] * g,
        intercepts - steps * g_intercepts,
        m,
    )


def solve(batches: Array, pixels: Array, labels: Array, batched: bool) -> State:
    def one_round(state: State, rows: Array) -> tuple[State, None]:
        def step(own: tuple[State, Array]) -> State:
            return step_agent(*own, pixels, labels)

        agents = state, rows.swapaxes(0, 1)
        stepped = jax.vmap(step)(agents) if batched else jax.lax.map(step, agents)
        return jax.tree.map(lambda stack: jnp.tensordot(RING, stack, 1), stepped), None

    start = (
        jnp.zeros((AGENTS, FEATURES)),
        jnp.zeros((AGENTS, 2 * CLASSES, FEATURES)),
        jnp.zeros((AGENTS, 2 * CLASSES)),
        jnp.full((AGENTS, 3), M0),
    )
    return jax.lax.scan(one_round, start, batches)[0]


def main(folder: Path, rounds: int, storage: str, agents: str) -> None:
    train = read(folder, "train")
    pixels = train.pixels if storage == "u8" else train.pixels.astype("f4") / 255
    inputs = jax.device_put((draw_batches(rounds), pixels, train.labels))
    compiled = jax.jit(solve, static_argnums=3).lower(*inputs, agents == "batched").compile()
    started = time.perf_counter()
    _, weights, intercepts, _ = jax.block_until_ready(compiled(*inputs))
    seconds = time.perf_counter() - started
    model = (np.asarray(stack).mean(0)[:CLASSES] for stack in (weights, intercepts))
    accuracy = read(folder, "t10k").accuracy(*model)
    print(json.dumps({"solve_seconds": seconds, "rounds": rounds, "test_accuracy": accuracy}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
