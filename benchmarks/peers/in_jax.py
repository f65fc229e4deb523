"""Derivatives by hand, and all rounds in one compiled loop."""

import sys
import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .mnist import CLASSES, FEATURES, M0, PENALTY_FACTOR, Job, draw_batches, read, ring

# x; the weights and intercepts of y and v, stacked; the three accumulators.
State = tuple[Array, Array, Array, Array]
# Pixels and labels.
Rows = tuple[Array, Array]
# On a GPU, XLA launches the body of a loop as one CUDA graph.
UNROLLED_ROUNDS = 10


def directions(x: Array, weights: Array, intercepts: Array, batches: list[Rows]) -> list[Array]:
    unit = 1 / 255 if batches[0][0].dtype == jnp.uint8 else 1.0
    train, validation = (pixels.astype("f4") for pixels, _ in batches)
    wanted, wanted_outer = (jax.nn.one_hot(labels, CLASSES) for _, labels in batches)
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
    return [gx, g, g_intercepts]


def step_agent(state: State, batches: list[Rows], gamma: float | Array = 1.0) -> State:
    x, weights, intercepts, m = state
    gx, g, g_intercepts = directions(x, weights, intercepts, batches)
    squares = ((g * g).sum(1) + g_intercepts**2).reshape(2, CLASSES).sum(1)
    m = jnp.sqrt(m * m + jnp.append(gx @ gx, squares))
    steps = jnp.repeat(gamma / jnp.array([m[1], m[1:].max()]), CLASSES)
    return (
        x - gamma * gx / (m[0] * m[1:].max()),
        weights - steps[:, None] * g,
        intercepts - steps * g_intercepts,
        m,
    )


def solve(job: Job, batches: Array | None, pixels: Array, labels: Array) -> State:
    def fetch(rows: Any) -> list[Rows]:
        return [(pixels[chosen], labels[chosen]) for chosen in rows]

    full = fetch(job.own_rows())

    def one_round(state: State, rows: Array | None) -> tuple[State, None]:
        def step(carried: tuple[State, Any]) -> State:
            return step_agent(carried[0], carried[1] if rows is None else fetch(carried[1]))

        agents = state, full if rows is None else rows.swapaxes(0, 1)
        stepped = jax.lax.map(step, agents) if job.form == "in-turn" else jax.vmap(step)(agents)
        return jax.tree.map(lambda stack: jnp.tensordot(ring(job.agents), stack, 1), stepped), None

    start = (
        jnp.zeros((job.agents, FEATURES)),
        jnp.zeros((job.agents, 2 * CLASSES, FEATURES)),
        jnp.zeros((job.agents, 2 * CLASSES)),
        jnp.full((job.agents, 3), M0),
    )
    unroll = UNROLLED_ROUNDS if job.form == "unrolled" else 1
    return jax.lax.scan(one_round, start, batches, job.rounds, unroll=unroll)[0]


def main(job: Job) -> None:
    train, device = read(job.folder, "train"), jax.devices(job.device)[0]
    pixels = train.pixels if job.storage == "u8" else train.pixels.astype("f4") / 255
    batches = None if job.full_agents else draw_batches(job.rounds)
    inputs = jax.device_put((batches, pixels, train.labels), device)
    compiled = jax.jit(partial(solve, job)).lower(*inputs).compile()
    jax.block_until_ready(compiled(*inputs))
    started = time.perf_counter()
    _, weights, intercepts, _ = jax.block_until_ready(compiled(*inputs))
    job.report(time.perf_counter() - started, device.device_kind, weights, intercepts)


if __name__ == "__main__":
    main(Job.from_arguments(*sys.argv[1:]))
