"""Derivatives by PyTorch's autograd. It runs until the test accuracy reaches a target."""

import json
import sys
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .mnist import AGENTS, BATCH, CLASSES, FEATURES, M0, PENALTY_FACTOR, RING, draw_batches, read


class Directions:
    """gx, gy and gv for some agents at once. The last column of y and v is the intercept."""

    def __init__(self, folder: Path, agents: int) -> None:
        images = read(folder, "train")
        self.pixels = torch.from_numpy(images.pixels) / 255
        self.labels = torch.from_numpy(images.labels)
        self.buffers = [torch.empty(agents * BATCH, FEATURES) for _ in range(2)]

    def loss(self, y: Tensor, rows: Tensor, buffer: Tensor) -> Tensor:
        batch = torch.index_select(self.pixels, 0, rows.flatten(), out=buffer)
        outputs = torch.baddbmm(y[..., -1:], y[..., :-1], batch.view(-1, BATCH, FEATURES).mT)
        return cross_entropy(outputs, self.labels[rows], reduction="sum") / BATCH

    def __call__(self, rows: Tensor, x: Tensor, y: Tensor, v: Tensor) -> tuple[Tensor, ...]:
        x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
        penalty = PENALTY_FACTOR / 2 * (x.exp() * y[..., :-1].square()).sum()
        inner = self.loss(y, rows[0], self.buffers[0]) + penalty
        (gy,) = torch.autograd.grad(inner, y, create_graph=True)
        # One more backward pass gives J v and H v - grad f together.
        lagrangian = (gy * v).sum() - self.loss(y, rows[1], self.buffers[1])
        mixed, gv = torch.autograd.grad(lagrangian, (x, y))
        return -mixed, gy.detach(), gv


def main(folder: Path, rounds: int, target: float, agents: str) -> None:
    at_once = AGENTS if agents == "batched" else 1
    directions, test = Directions(folder, at_once), read(folder, "t10k")
    batches, ring = torch.from_numpy(draw_batches(rounds)), torch.from_numpy(RING)
    x, m = torch.zeros(AGENTS, 1, FEATURES), torch.full((AGENTS, 3, 1, 1), M0)
    y, v = torch.zeros(2, AGENTS, CLASSES, FEATURES + 1)
    directions(batches[0, :, :at_once], x[:at_once], y[:at_once], v[:at_once])

    seconds, made, accuracy = 0.0, 0, 0.0
    while made < rounds and accuracy < target:
        started = time.perf_counter()
        parts = [batches[made].split(at_once, 1), *(stack.split(at_once) for stack in (x, y, v))]
        gx, gy, gv = map(torch.cat, zip(*map(directions, *parts), strict=True))
        squares = torch.stack([g.square().sum((1, 2), keepdim=True) for g in (gx, gy, gv)], 1)
        m = (m * m + squares).sqrt()
        larger = m[:, 1:].amax(1)
        stepped = x - gx / (m[:, 0] * larger), y - gy / m[:, 1], v - gv / larger, m
        x, y, v, m = (torch.tensordot(ring, stack, 1) for stack in stepped)
        seconds, made = seconds + time.perf_counter() - started, made + 1
        # NumPy's threads would go on spinning into the next round.
        mean = y.mean(0)
        outputs = torch.from_numpy(test.pixels).float() @ mean[:, :-1].T / 255 + mean[:, -1]
        accuracy = float((outputs.argmax(1) == torch.from_numpy(test.labels)).float().mean())
    print(json.dumps({"solve_seconds": seconds, "rounds": made, "test_accuracy": accuracy}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
