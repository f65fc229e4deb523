"""The problem that all peers solve: the defaults of `bilevel run --solver adasdbo` on MNIST."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

AGENTS, CLASSES, FEATURES, BATCH = 5, 10, 784, 1_000
TRAIN_ROWS, VALIDATION_ROWS = 10_000, 2_000
PENALTY_FACTOR = 2 / (CLASSES * FEATURES)
M0 = 10.0
RING = np.mean([np.roll(np.eye(AGENTS, dtype="f4"), by, 0) for by in (-1, 0, 1)], axis=0)


@dataclass
class Images:
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]

    def accuracy(self, weights: NDArray[np.float32], intercepts: NDArray[np.float32]) -> float:
        outputs = self.pixels.astype("f4") @ weights.T / 255 + intercepts
        return float((outputs.argmax(1) == self.labels).mean())


def read(folder: Path, prefix: str) -> Images:
    def values(name: str, header: int) -> NDArray[np.uint8]:
        content = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, "u1", offset=header).copy()

    return Images(
        values("images-idx3", 16).reshape(-1, FEATURES), values("labels-idx1", 8).astype("i8")
    )


def draw_batches(rounds: int, seed: int = 0) -> NDArray[np.int64]:
    """Row numbers as [round, training or validation, agent, row]. Peers get them off the clock."""
    rng = np.random.default_rng(seed)
    owned = rng.permutation(AGENTS * (TRAIN_ROWS + VALIDATION_ROWS)).reshape(AGENTS, -1)
    pools = owned[:, :TRAIN_ROWS], owned[:, TRAIN_ROWS:]
    draws = [
        [[rng.choice(own, BATCH, replace=False) for own in pool] for pool in pools]
        for _ in range(rounds)
    ]
    return np.sort(draws, axis=-1)
