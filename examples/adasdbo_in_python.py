"""AdaSDBO (Zhai, Yan and Zhang, 2025) as a solver of your own, in a comparison beside `auto`."""

import bilevel
import numpy as np


class AdaSDBO(bilevel.Solver):
    name = "mine"
    settings = {"gamma": 1.0, "m0": 10.0}  # noqa: RUF012

    def step(self, state: dict, agents: bilevel.Agents, gamma: float, m0: float) -> None:
        gx, gy, gv = agents.directions(state["x"], state["y"], state["v"])
        # Each agent's accumulated norms of the three directions.
        squares = np.column_stack([(g**2).sum(axis=1) for g in (gx, gy, gv)])
        state["m"] = np.sqrt(state.get("m", m0) ** 2 + squares)
        mx, my, mv = np.hsplit(state["m"], 3)
        u = np.maximum(my, mv)
        state["x"] -= gamma / (mx * u) * gx
        state["y"] -= gamma / my * gy
        state["v"] -= gamma / u * gv
        state.update(agents.mix(state))


if __name__ == "__main__":
    print(bilevel.compare(solver=[AdaSDBO(), "auto"], step=[0.1, 1], rounds=300))
