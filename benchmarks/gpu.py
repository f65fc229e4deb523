"""Times an AdaSDBO round on the GPU beside JAX and PyTorch, on made-up images of MNIST's shape."""

import argparse
import gzip
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import FEATURES, Contender, fastest_form, race, run

SIDE, CLASSES, IMAGES = 28, 10, {"train": 60_000, "t10k": 10_000}
MANY_AGENTS = 100


def write_images(folder: Path) -> None:
    """A noisy pattern for each class, with a tenth of the labels shuffled: 91% is the most."""
    rng = np.random.default_rng(0)
    patterns = 100 * (rng.random((CLASSES, SIDE, SIDE)) < 0.2).astype("u1")
    for prefix, count in IMAGES.items():
        labels = rng.integers(0, CLASSES, count, "u1")
        images = patterns[labels] * rng.integers(0, 3, (count, SIDE, SIDE), "u1")
        labels = np.where(rng.random(count) < 0.1, rng.permutation(labels), labels)
        for name, values in [("images-idx3", images), ("labels-idx1", labels)]:
            header = np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes()
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + values.tobytes(), 0)
            )


def main(rehearse: bool) -> None:
    FEATURES.append("gpu")
    warnings = run("--device", "gpu", "--rounds", 0)["warnings"]
    if not rehearse and any("software adapter" in warning for warning in warnings):
        raise SystemExit("there is no real GPU, so nothing can be measured; see --rehearse")
    rounds, repeats, device = (10, 1, "cpu") if rehearse else (500, 5, "gpu")
    peers = {
        "in_jax": ["batched", "unrolled"],
        "in_torch": ["batched"] if rehearse else ["graph", "compiled-graph"],
    }
    with TemporaryDirectory() as root:
        write_images(folder := Path(root))
        common = (
            "--data",
            folder,
            "--solver",
            "adasdbo",
            "--rounds",
            rounds,
            "--score-every",
            rounds,
        )
        for full_agents, shape in [
            (0, "--agents 5 --batch 1000"),
            (MANY_AGENTS, f"--agents {MANY_AGENTS} --batch full"),
        ]:
            print(shape)
            contenders: dict[str, Contender] = {
                f"bilevel, {device}": partial(run, *common, *shape.split(), "--device", device)
                for device in ("gpu", "cpu")
            }
            for peer, forms in peers.items():
                form, contender = fastest_form(peer, folder, rounds, forms, device, full_agents)
                contenders[f"{peer.removeprefix('in_')}, {form}"] = contender
            race(contenders, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="a few rounds, with any adapter and the peers on the CPU: the times mean nothing",
    )
    main(parser.parse_args().rehearse)
