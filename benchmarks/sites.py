"""A federation on loopback, with a process for each site."""

import json
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import relay
from harness import binary, round_milliseconds

Summary = dict[str, Any]


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        servers = [
            held.enter_context(socket.create_server((relay.LOOPBACK, 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def on_sites(
    settings: Mapping[str, object],
    count: int,
    delay: float = 0,
    head: str = "",
    own_flags: Sequence[Sequence[str]] = (),
) -> Summary:
    """The summary of the site that was slowest, with the `seconds` until all had ended.

    `head` is the top of the federation file, and `own_flags` has those of each site.
    """
    ports = {f"site-{number}": port for number, port in enumerate(free_ports(count))}
    text = f"{head}\n[settings]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in settings.items()
    )
    with TemporaryDirectory() as root:
        for name, port in ports.items():
            subprocess.check_output([binary(), "node", "keygen", name], cwd=root)
            address = f"{relay.LOOPBACK}:{relay.start(port, delay) if delay else port}"
            text += f"[[site]]\nname = '{name}'\naddress = '{address}'\n"
            text += f"certificate = '{name}.crt'\n"
        Path(root, "sites.toml").write_text(text)

        def start(name: str, port: int, own: Sequence[str]) -> subprocess.Popen[bytes]:
            flags = f"--federation sites.toml --name {name} --out {name} --threads 1 --json"
            command = [str(binary()), "node", *flags.split(), f"--listen={relay.LOOPBACK}:{port}"]
            return subprocess.Popen(
                [*command, *own], cwd=root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )

        each, started = (
            zip(ports.items(), own_flags or [()] * count, strict=True),
            time.perf_counter(),
        )
        sites = [start(name, port, own) for (name, port), own in each]
        summaries: list[Summary] = [json.loads(site.communicate()[0]) for site in sites]
        seconds = time.perf_counter() - started
    return max(summaries, key=round_milliseconds) | {"seconds": seconds}
