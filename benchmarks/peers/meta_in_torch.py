"""AdaSDBO on meta-learning's defaults for CIFAR-10, with the heads' derivatives by hand."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, one_hot

from .mnist import AGENTS, M0, RING

WAYS, SHOTS, TASKS, FEATURES, RIDGE = 5, 50, 512, 64, 0.64
ROWS = WAYS * SHOTS // AGENTS
KERNELS = [(32, 3, 3, 3), (64, 3, 3, 32), (64, 3, 3, 64), (FEATURES, 4 * 4 * 64)]
SHAPES = [shape for kernel in KERNELS for shape in (kernel, kernel[:1])]
SIZES = [int(np.prod(shape)) for shape in SHAPES]


def features(weights: list[Tensor], images: Tensor) -> Tensor:
    """Images are [image, row, column, agent, channel], and each agent is a group of channels."""
    count, agents = images.shape[0], images.shape[3]
    values = images.flatten(3).permute(0, 3, 1, 2)
    for kernel, bias in zip(weights[0:6:2], weights[1:6:2], strict=True):
        grouped = kernel.flatten(0, 1).permute(0, 3, 1, 2)
        values = conv2d(values, grouped, bias.flatten(), 2, 1, groups=agents).relu_()
    flat = values.unflatten(1, (agents, -1)).permute(1, 0, 3, 4, 2).reshape(agents, count, -1)
    sums = torch.baddbmm(weights[7][:, None], flat, weights[6].mT)
    return sums * sums.square().mean(-1, keepdim=True).rsqrt()


def directions(images: Tensor, labels: Tensor, x: Tensor, y: Tensor, v: Tensor) -> list[Tensor]:
    """gx, gy and gv for one task. Training and validation images share one pass each way."""
    parts = zip(x.split(SIZES, 1), SHAPES, strict=True)
    weights = [part.unflatten(1, shape).detach().requires_grad_() for part, shape in parts]
    taped = features(weights, images)
    training, validation = taped.detach().split(ROWS, 1)
    probabilities = (taped.detach() @ y.mT).softmax(-1)
    inner, outer = ((probabilities - labels) / ROWS).split(ROWS, 1)
    along, fitted = training @ v.mT, probabilities[:, :ROWS]
    change = fitted * (along - (fitted * along).sum(-1, keepdim=True)) / ROWS
    by_x = torch.autograd.grad(taped, weights, torch.cat([-inner @ v - change @ y, outer @ y], 1))
    gv = change.mT @ training + RIDGE * v - outer.mT @ validation
    return [torch.cat([part.flatten(1) for part in by_x], 1), inner.mT @ training + RIDGE * y, gv]


def draw_tasks(classes: Tensor) -> Tensor:
    """Image numbers as [task, agent, image]: training and then validation, class by class."""
    members = [(classes == label).nonzero()[:, 0] for label in range(10)]
    chosen = [members[label] for _ in range(TASKS) for label in torch.randperm(10)[:WAYS]]
    drawn = torch.stack([images[torch.randperm(len(images))[: 2 * SHOTS]] for images in chosen])
    return drawn.view(TASKS, WAYS, 2, AGENTS, -1).permute(0, 3, 2, 1, 4).flatten(2)


def main(folder: Path, rounds: int, agents: str) -> None:
    torch.manual_seed(0)
    records = torch.from_numpy(np.fromfile(folder / "data_batch_1.bin", "u1")).view(-1, 3073)
    pixels = records[:, 1:].view(-1, 3, 32, 32).permute(0, 2, 3, 1).contiguous().float()
    pixels = (pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))
    tasks, ring = draw_tasks(records[:, 0]), torch.from_numpy(RING)
    labels = one_hot(torch.arange(WAYS).repeat_interleave(ROWS // WAYS).repeat(2))
    start = [
        torch.randn(shape) * (2 / np.prod(shape[1:])) ** 0.5 * (len(shape) > 1) for shape in SHAPES
    ]
    x = torch.cat([part.flatten() for part in start]).repeat(AGENTS, 1)
    y, v = torch.zeros(2, AGENTS, TASKS, WAYS, FEATURES)
    m, at_once = torch.full((AGENTS, 3), M0), AGENTS if agents == "batched" else 1

    def of_agents(rows: Tensor, x: Tensor, y: Tensor, v: Tensor) -> list[Tensor]:
        return directions(pixels[rows.T].permute(0, 2, 3, 1, 4), labels, x, y, v)

    # The first round warms up.
    for task in range(rounds + 1):
        if task == 1:
            started = time.perf_counter()
        parts = (stack.split(at_once) for stack in (tasks[task], x, y[:, task], v[:, task]))
        gx, gy, gv = map(torch.cat, zip(*map(of_agents, *parts), strict=True))
        m = (m * m + torch.stack([g.flatten(1).square().sum(1) for g in (gx, gy, gv)], 1)).sqrt()
        larger = m[:, 1:].amax(1, keepdim=True)
        x -= gx / (m[:, :1] * larger)
        y[:, task] -= gy / m[:, 1, None, None]
        v[:, task] -= gv / larger[..., None]
        x, y, v, m = (torch.tensordot(ring, stack, 1) for stack in (x, y, v, m))
    assert x.isfinite().all()
    print(json.dumps({"solve_seconds": time.perf_counter() - started, "rounds": rounds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
