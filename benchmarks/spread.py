"""Times a round on MNIST with the agents spread over MPI ranks, and over sites on loopback."""

import argparse
import json
import socket
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import relay
from harness import FEATURES, Contender, binary, race, round_milliseconds, run

ROUNDS, REPEATS, SITES, DELAY = 300, 5, 5, 0.020

Summary = dict[str, Any]


def on_ranks(flags: list[object], ranks: int) -> Summary:
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks, binary()]
    command = [*launcher, "run", "--engine", "mpi", *flags, "--agents", 6, "--threads", 1, "--json"]
    summary: Summary = json.loads(subprocess.check_output(list(map(str, command))))
    return summary


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        servers = [
            held.enter_context(socket.create_server((relay.LOOPBACK, 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def on_sites(settings: dict[str, int | str], delay: float) -> Summary:
    """The summary of the site that was slowest."""
    ports = {f"site-{number}": port for number, port in enumerate(free_ports(SITES))}
    text = "[settings]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in settings.items()
    )
    with TemporaryDirectory() as root:
        for name, port in ports.items():
            subprocess.check_output([binary(), "node", "keygen", name], cwd=root)
            address = f"{relay.LOOPBACK}:{relay.start(port, delay) if delay else port}"
            text += f"[[site]]\nname = '{name}'\naddress = '{address}'\n"
            text += f"certificate = '{name}.crt'\n"
        Path(root, "sites.toml").write_text(text)

        def start(name: str, port: int) -> subprocess.Popen[bytes]:
            flags = f"--federation sites.toml --name {name} --out {name} --threads 1 --json"
            command = [str(binary()), "node", *flags.split(), f"--listen={relay.LOOPBACK}:{port}"]
            return subprocess.Popen(
                command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )

        sites = [start(name, port) for name, port in ports.items()]
        summaries: list[Summary] = [json.loads(site.communicate()[0]) for site in sites]
    return max(summaries, key=round_milliseconds)


def main(folder: Path) -> None:
    FEATURES.append("mpi")
    for solver in ("diffusion", "adasdbo"):
        settings = {"data": str(folder), "solver": solver, "rounds": ROUNDS, "score-every": ROUNDS}
        flags: list[object] = [f"--{key}={value}" for key, value in settings.items()]
        ranks: dict[str, Contender] = {
            f"{solver}, ranks: {count}": partial(on_ranks, flags, count) for count in (2, 1)
        }
        sites: dict[str, Contender] = {
            "one process": partial(run, *flags),
            f"{SITES} sites": partial(on_sites, settings, 0),
            f"{SITES} sites, {1e3 * DELAY:.0f} ms each way": partial(on_sites, settings, DELAY),
        }
        for contenders in (ranks, sites):
            race(contenders, REPEATS, equal_in="validation_loss")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four IDX files")
    main(parser.parse_args().mnist.resolve())
