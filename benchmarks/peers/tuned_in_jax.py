"""The quickest way to a target in JAX, of three solvers with a grid of steps each.

Only the winner's rounds are on the clock: not the grid, compiling, or scoring.
"""

import json
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .in_jax import directions, step_agent
from .mnist import AGENTS, CLASSES, FEATURES, M0, RING, draw_batches, read

ROUNDS, STEP_X, THETA = 200, 1_000.0, 0.1
SOLVERS, STEPS = ("adasdbo", "sldbo", "sparkle"), (0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20, 30)
SHAPES = [(FEATURES,), (2 * CLASSES, FEATURES), (2 * CLASSES,)]


def mixed(stacks: list[Array]) -> list[Array]:
    return [jnp.tensordot(RING, stack, 1) for stack in stacks]


def solve(solver: str, is_batched: bool, step: Array, batches: Array, *data: Array) -> Any:
    """Agents' mean weights and intercepts after each round."""

    def for_each_agent(work: Any, state: list[Array], rows: Array) -> list[Array]:
        def of_agent(carried: Any) -> Any:
            return work(carried[0], [(data[0][own], data[1][own]) for own in carried[1]])

        agents = state, rows.swapaxes(0, 1)
        return list(jax.vmap(of_agent)(agents) if is_batched else jax.lax.map(of_agent, agents))

    def advance(state: list[Array], rows: Array) -> list[Array]:
        if solver == "adasdbo":
            return mixed(for_each_agent(partial(step_agent, gamma=step), state, rows))
        at, kept, last = state[:3], state[3:6], state[6:]
        g = for_each_agent(lambda own, batch: directions(own[0], own[1], own[2], batch), at, rows)
        steps = [STEP_X, step, step]
        if solver == "sldbo":
            tracked = [t + now - then for t, now, then in zip(mixed(kept), g, last, strict=True)]
            stepped = [s - by * t for s, by, t in zip(at, steps, tracked, strict=True)]
            return mixed(stepped) + tracked + g
        g[0] = (1 - THETA) * last[0] + THETA * g[0]
        stepped = [s - by * own for s, by, own in zip(at, steps, g, strict=True)]
        corrected = [p + s - before for p, s, before in zip(stepped, at, kept, strict=True)]
        return mixed(corrected) + stepped + g[:1]

    def one_round(state: list[Array], rows: Array) -> Any:
        state = advance(state, rows)
        return state, [stack[:, :CLASSES].mean(0) for stack in state[1:3]]

    zeros = [jnp.zeros((AGENTS, *shape)) for shape in SHAPES]
    more = {"adasdbo": [jnp.full((AGENTS, 3), M0)], "sldbo": 2 * zeros, "sparkle": (2 * zeros)[:4]}
    return jax.lax.scan(one_round, zeros + more[solver], batches)[1]


def main(folder: Path, target: float, seed: int) -> None:
    train, test = read(folder, "train"), read(folder, "t10k")
    batches, compiled = (
        jnp.asarray(draw_batches(ROUNDS, seed)),
        jax.jit(solve, static_argnums=(0, 1)),
    )
    forms = [
        (jnp.asarray(rows), jnp.asarray(train.labels))
        for rows in (train.pixels, train.pixels / np.float32(255))
    ]
    pixels, reached = test.pixels / np.float32(255), []
    for solver, step in product(SOLVERS, map(float, STEPS)):
        weights, intercepts = map(np.asarray, compiled(solver, False, step, batches, *forms[0]))
        outputs = (pixels @ weights.reshape(-1, FEATURES).T).reshape(
            -1, ROUNDS, CLASSES
        ) + intercepts
        accuracies = (outputs.argmax(2) == test.labels[:, None]).mean(0)
        if (first := int(np.argmax(accuracies >= target))) > 0:
            reached.append((first + 1, solver, step, float(accuracies[first])))
    rounds, solver, step, accuracy = min(reached)

    def seconds(is_batched: bool, data: tuple[Array, Array]) -> float:
        started = time.perf_counter()
        jax.block_until_ready(compiled(solver, is_batched, step, batches[:rounds], *data))
        return time.perf_counter() - started

    # The first turn of each form compiles it.
    least = min(seconds(*form) for form in product([False, True], forms) for _ in range(3))
    found = {"solver": f"{solver}, step {step:g}", "rounds": rounds, "test_accuracy": accuracy}
    print(json.dumps(found | {"solve_seconds": least}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
