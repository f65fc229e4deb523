"""Measures memory against the rounds on MNIST, and a round's time against the agents."""

import argparse
from pathlib import Path
from statistics import median

from harness import print_table, round_milliseconds, run

AGENT_ROUNDS, REPEATS = 100_000, 5


def microseconds_per_agent(agents: int, rows: int) -> float:
    rounds = AGENT_ROUNDS // agents
    summary = run(
        *("--data", "synthetic", "--solver", "adasdbo", "--agents", agents),
        *("--train-rows", rows * agents, "--validation-rows", rows * agents),
        *("--rounds", rounds, "--score-every", rounds),
    )
    return 1e3 * round_milliseconds(summary) / agents


def main(folder: Path) -> None:
    runs = (
        run("--data", folder, "--solver", "adasdbo", "--rounds", n) for n in (100, 1_000, 10_000)
    )
    print_table(
        ["rounds", "peak MB"],
        ([result["rounds"], f"{result['peak_megabytes']:.1f}"] for result in runs),
    )

    table = []
    for rows in (20, 200, 2_000):
        turns = [
            [microseconds_per_agent(agents, rows) for agents in (100, 1_000)]
            for _ in range(REPEATS)
        ]
        small, large = map(median, zip(*turns, strict=True))
        table.append([rows, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}"])
    print_table(["rows per agent", "µs per agent, ring of 100", "ring of 1,000", "ratio"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four IDX files")
    main(parser.parse_args().mnist.resolve())
