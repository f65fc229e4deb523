"""Derivatives by hand, with the batch gathered into buffers that are reused."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import Tensor

from .mnist import (
    AGENTS,
    BATCH,
    CLASSES,
    FEATURES,
    M0,
    PENALTY_FACTOR,
    RING,
    Images,
    draw_batches,
    read,
)


class Directions:
    """The data terms of gy and gv, stacked, for some agents at once."""

    def __init__(self, images: Images, storage: str, agents: int) -> None:
        self.unit = 1 / 255 if storage == "u8" else 1.0
        pixels = torch.from_numpy(images.pixels)
        self.pixels = pixels if storage == "u8" else pixels / 255
        self.onehot = torch.eye(CLASSES)[images.labels]
        self.gathered = torch.empty(agents * BATCH, FEATURES, dtype=self.pixels.dtype)
        self.widened = torch.empty(agents * BATCH, FEATURES) if storage == "u8" else self.gathered

    def fetch(self, rows: Tensor) -> Tensor:
        torch.index_select(self.pixels, 0, rows.flatten(), out=self.gathered)
        return self.widened.copy_(self.gathered).view(-1, BATCH, FEATURES)

    def __call__(self, rows: Tensor, weights: Tensor, intercepts: Tensor) -> tuple[Tensor, Tensor]:
        weights, batch = self.unit * weights, self.fetch(rows[0])
        z, u = torch.baddbmm(intercepts[..., None], weights, batch.mT).chunk(2, 1)
        p = z.softmax(1)
        inner = torch.cat([p - self.onehot[rows[0]].mT, p * (u - (p * u).sum(1, keepdim=True))], 1)
        g, g_intercepts = inner @ batch, inner.sum(2)
        batch = self.fetch(rows[1])
        z = torch.baddbmm(intercepts[:, :CLASSES, None], weights[:, :CLASSES], batch.mT)
        outer = z.softmax(1) - self.onehot[rows[1]].mT
        g[:, CLASSES:] -= outer @ batch
        g_intercepts[:, CLASSES:] -= outer.sum(2)
        return g * (self.unit / BATCH), g_intercepts / BATCH


@torch.inference_mode()
def main(folder: Path, rounds: int, storage: str, agents: str) -> None:
    at_once = AGENTS if agents == "batched" else 1
    directions = Directions(read(folder, "train"), storage, at_once)
    batches, ring = torch.from_numpy(draw_batches(rounds)), torch.from_numpy(RING)
    x, m = torch.zeros(AGENTS, FEATURES), torch.full((AGENTS, 3), M0)
    weights, intercepts = (
        torch.zeros(AGENTS, 2 * CLASSES, FEATURES),
        torch.zeros(AGENTS, 2 * CLASSES),
    )
    directions(batches[0, :, :at_once], weights[:at_once], intercepts[:at_once])

    started = time.perf_counter()
    for rows in batches:
        groups = map(
            directions, rows.split(at_once, 1), weights.split(at_once), intercepts.split(at_once)
        )
        g, g_intercepts = (torch.cat(parts) for parts in zip(*groups, strict=True))
        penalty = PENALTY_FACTOR * x.exp()
        g.addcmul_(penalty[:, None], weights)
        gx = -penalty * (weights[:, :CLASSES] * weights[:, CLASSES:]).sum(1)
        squares = (g.square().sum(2) + g_intercepts.square()).view(AGENTS, 2, CLASSES).sum(2)
        m = (m * m + torch.cat([gx.square().sum(1, keepdim=True), squares], 1)).sqrt()
        larger = m[:, 1:].amax(1, keepdim=True)
        steps = 1 / torch.cat([m[:, 1:2], larger], 1).repeat_interleave(CLASSES, 1)
        stepped = (
            x - gx / (m[:, :1] * larger),
            weights - steps[..., None] * g,
            intercepts - steps * g_intercepts,
            m,
        )
        x, weights, intercepts, m = (torch.tensordot(ring, stack, 1) for stack in stepped)
    seconds = time.perf_counter() - started

    model = (stack.mean(0)[:CLASSES].numpy() for stack in (weights, intercepts))
    accuracy = read(folder, "t10k").accuracy(*model)
    print(json.dumps({"solve_seconds": seconds, "rounds": rounds, "test_accuracy": accuracy}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
