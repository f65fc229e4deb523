"""The problem that all peers solve: the defaults of `bilevel run --solver adasdbo` on MNIST."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

AGENTS, CLASSES, FEATURES, BATCH = 5, 10, 784, 1_000
TRAIN_ROWS, VALIDATION_ROWS = 10_000, 2_000
PENALTY_FACTOR = 2 / (CLASSES * FEATURES)
M0 = 10.0


def ring(agents: int) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = np.mean(
        [np.roll(np.eye(agents, dtype="f4"), by, 0) for by in (-1, 0, 1)], axis=0
    )
    return weights


RING = ring(AGENTS)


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


def deal(agents: int, rng: np.random.Generator) -> list[NDArray[np.int64]]:
    """The training and the validation rows, each as [agent, row]."""
    owned = rng.permutation(AGENTS * (TRAIN_ROWS + VALIDATION_ROWS)).reshape(agents, -1)
    return np.split(owned, [AGENTS * TRAIN_ROWS // agents], axis=1)


@dataclass
class Job:
    """A peer's command line."""

    folder: Path
    rounds: int
    # "u8" or "f32".
    storage: str
    # "batched" or "in-turn"; on a GPU also JAX's "unrolled", PyTorch's "graph" and "compiled-graph".
    form: str
    device: str = "cpu"
    # This many agents read all their rows, in place of five that read batches.
    full_agents: int = 0

    @classmethod
    def from_arguments(
        cls,
        folder: str,
        rounds: str,
        storage: str,
        form: str,
        device: str = "cpu",
        full_agents: str = "0",
    ) -> "Job":
        return cls(Path(folder), int(rounds), storage, form, device, int(full_agents))

    @property
    def agents(self) -> int:
        return self.full_agents or AGENTS

    def own_rows(self) -> list[NDArray[np.int64]]:
        return deal(self.agents, np.random.default_rng(0))

    def report(self, seconds: float, device: str, *stacks: Any) -> None:
        """Takes the agents' weights and intercepts."""
        accuracy = read(self.folder, "t10k").accuracy(
            *(np.asarray(stack).mean(0)[:CLASSES] for stack in stacks)
        )
        times = {"solve_seconds": seconds, "rounds": self.rounds}
        print(json.dumps(times | {"test_accuracy": accuracy, "adapter": device}))


def draw_batches(rounds: int, seed: int = 0) -> NDArray[np.int64]:
    """Row numbers as [round, training or validation, agent, row]. Peers get them off the clock."""
    rng = np.random.default_rng(seed)
    pools = deal(AGENTS, rng)
    draws = [
        [[rng.choice(rows, BATCH, replace=False) for rows in pool] for pool in pools]
        for _ in range(rounds)
    ]
    return np.sort(draws, axis=-1)
