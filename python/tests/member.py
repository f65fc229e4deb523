"""One site or one rank of a PyTorch problem: `member.py FIRST COUNT SETTINGS [FAILING_CALL]`."""

import itertools
import json
import os
import runpy
import sys
from pathlib import Path

import bilevel
import torch

torch.set_num_threads(1)


def problem(agents, failing_call=None):
    calls = itertools.count()

    def rows(seed):
        # Agents of one size would share a batch in one process, which rounds differently.
        generator = torch.Generator().manual_seed(seed)
        a = torch.randn(40 + seed, 4, dtype=torch.float64, generator=generator)
        return a[:, :3], a[:, 0] - a[:, 1] + a[:, 3]

    def outer(x, y, own):
        return (own[0] @ y - own[1]).square().mean()

    def inner(x, y, own):
        if next(calls) == failing_call:
            raise KeyError("a secret")
        return outer(x, y, own) + x.exp() @ y**2

    x, y = torch.zeros(2, 3, dtype=torch.float64)
    train, validation = ([rows(2 * agent + side) for agent in agents] for side in (0, 1))
    return bilevel.torch.Problem(
        outer=outer, inner=inner, x=x, y=y, train=train, validation=validation, bounds=(-6, 3)
    )


if __name__ == "__main__":
    first, count, settings, *failing = map(json.loads, sys.argv[1:])
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    first += rank * count
    own = problem(range(first, first + count), *failing[: first > 0])
    if settings.get("solver") == "mine":
        example = Path(__file__).parents[2] / "examples/adasdbo_in_python.py"
        settings["solver"] = runpy.run_path(str(example))["AdaSDBO"]()
    result = (bilevel.node if "name" in settings else bilevel.solve)(own, **settings)
    with open(f"{first}.json", "w") as file:
        json.dump(result.summary | {"point": [*result.x.tolist(), *result.y.tolist()]}, file)
