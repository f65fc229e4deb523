"""Derivatives by hand, with the batch gathered into buffers that are reused."""

import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .mnist import BATCH, CLASSES, FEATURES, M0, PENALTY_FACTOR, Job, draw_batches, read, ring

# x; the weights and intercepts of y and v, stacked; the three accumulators.
State = tuple[Tensor, ...]


class Directions:
    """The data terms of gy and gv, stacked, for some agents at once."""

    def __init__(self, job: Job) -> None:
        images, self.at_once = read(job.folder, "train"), 1 if job.form == "in-turn" else job.agents
        self.unit = 1 / 255 if job.storage == "u8" else 1.0
        pixels = torch.as_tensor(images.pixels)
        self.pixels = pixels if job.storage == "u8" else pixels / 255
        self.onehot = torch.eye(CLASSES)[images.labels]
        self.full = []
        if job.full_agents:
            self.full = [
                (self.pixels[rows].float(), self.onehot[rows].mT)
                for rows in map(torch.as_tensor, job.own_rows())
            ]
        else:
            self.gathered = torch.empty(self.at_once * BATCH, FEATURES, dtype=self.pixels.dtype)
            self.widened = self.gathered.float()

    def fetch(self, rows: Tensor, side: int, agents: slice) -> tuple[Tensor, Tensor]:
        if self.full:
            return self.full[side][0][agents], self.full[side][1][agents]
        chosen = rows[side, agents]
        if torch.compiler.is_compiling():
            return self.pixels[chosen].float(), self.onehot[chosen].mT
        torch.index_select(self.pixels, 0, chosen.flatten(), out=self.gathered)
        return self.widened.copy_(self.gathered).view(-1, BATCH, FEATURES), self.onehot[chosen].mT

    def of(
        self, agents: slice, rows: Tensor, weights: Tensor, intercepts: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights, intercepts = self.unit * weights[agents], intercepts[agents]
        batch, wanted = self.fetch(rows, 0, agents)
        z, u = torch.baddbmm(intercepts[..., None], weights, batch.mT).chunk(2, 1)
        p = z.softmax(1)
        inner = torch.cat([p - wanted, p * (u - (p * u).sum(1, keepdim=True))], 1) / batch.shape[1]
        g, g_intercepts = inner @ batch, inner.sum(2)
        batch, wanted = self.fetch(rows, 1, agents)
        z = torch.baddbmm(intercepts[:, :CLASSES, None], weights[:, :CLASSES], batch.mT)
        outer = (z.softmax(1) - wanted) / batch.shape[1]
        g[:, CLASSES:] -= outer @ batch
        g_intercepts[:, CLASSES:] -= outer.sum(2)
        return g * self.unit, g_intercepts

    def __call__(self, rows: Tensor, weights: Tensor, intercepts: Tensor) -> list[Tensor]:
        groups = (slice(at, at + self.at_once) for at in range(0, len(weights), self.at_once))
        parts = zip(*(self.of(group, rows, weights, intercepts) for group in groups), strict=True)
        return [torch.cat(column) for column in parts]


def step(state: State, rows: Tensor, directions: Directions, mixing: Tensor) -> State:
    x, weights, intercepts, m = state
    g, g_intercepts = directions(rows, weights, intercepts)
    penalty = PENALTY_FACTOR * x.exp()
    g.addcmul_(penalty[:, None], weights)
    gx = -penalty * (weights[:, :CLASSES] * weights[:, CLASSES:]).sum(1)
    squares = (g.square().sum(2) + g_intercepts.square()).view(-1, 2, CLASSES).sum(2)
    m = (m * m + torch.cat([gx.square().sum(1, keepdim=True), squares], 1)).sqrt()
    larger = m[:, 1:].amax(1, keepdim=True)
    steps = 1 / torch.cat([m[:, 1:2], larger], 1).repeat_interleave(CLASSES, 1)
    stepped = (
        x - gx / (m[:, :1] * larger),
        weights - steps[..., None] * g,
        intercepts - steps * g_intercepts,
        m,
    )
    return tuple(torch.tensordot(mixing, stack, 1) for stack in stepped)


def as_graph(
    one_round: Callable[[State, Tensor], State], state: State, rows: Tensor
) -> Callable[[State, Tensor], State]:
    """The round as one CUDA graph, which updates `state` in place."""
    graph, slot = torch.cuda.CUDAGraph(), rows.clone()
    with torch.cuda.graph(graph):
        for old, new in zip(state, one_round(state, slot), strict=True):
            old.copy_(new)

    def replay(_: State, rows: Tensor) -> State:
        slot.copy_(rows)
        graph.replay()
        return state

    return replay


@torch.inference_mode()
def main(job: Job) -> None:
    is_gpu = job.device == "gpu"
    if is_gpu:
        torch.set_default_device("cuda")
        torch.set_float32_matmul_precision("high")
    batches = (
        torch.empty(job.rounds, 0) if job.full_agents else torch.as_tensor(draw_batches(job.rounds))
    )
    directions, mixing = Directions(job), torch.as_tensor(ring(job.agents))
    shapes = [(FEATURES,), (2 * CLASSES, FEATURES), (2 * CLASSES,)]
    state = *(torch.zeros(job.agents, *shape) for shape in shapes), torch.full((job.agents, 3), M0)
    one_round: Callable[[State, Tensor], State] = partial(
        step, directions=directions, mixing=mixing
    )
    if job.form == "compiled-graph":
        one_round = torch.compile(one_round, fullgraph=True)
    one_round(state, batches[0])[0].cpu()
    if job.form.endswith("graph"):
        one_round = as_graph(one_round, state, batches[0])
    if is_gpu:
        # A card that has been idle runs at a low clock.
        start = [stack.clone() for stack in state]
        for rows in batches:
            one_round(state, rows)
        for stack, first in zip(state, start, strict=True):
            stack.copy_(first)
        torch.cuda.synchronize()

    started = time.perf_counter()
    for rows in batches:
        state = one_round(state, rows)
    weights, intercepts = state[1].cpu(), state[2].cpu()
    seconds = time.perf_counter() - started
    job.report(seconds, torch.cuda.get_device_name() if is_gpu else "cpu", weights, intercepts)


if __name__ == "__main__":
    main(Job.from_arguments(*sys.argv[1:]))
