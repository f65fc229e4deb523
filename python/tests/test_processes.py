"""A problem of one's own at sites on loopback, and on ranks."""

import json
import socket
import subprocess
import sys
import time

import bilevel
import member
import pytest

NAMES = ["ash", "birch", "cedar"]
BATCHES = {"solver": "adasdbo", "batch": 10, "rounds": 400}


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*arguments, launcher=()):
        line = [*launcher, sys.executable, member.__file__, *map(json.dumps, arguments)]
        processes.append(subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def federate(folder, version, settings):
    text, ports = f"format_version = {version}\n[settings]\n", []
    text += "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    for name in NAMES:
        keygen = [sys.executable, "-m", "bilevel", "node", "keygen", name]
        subprocess.run(keygen, cwd=folder, check=True, capture_output=True)
        ports.append(socket.create_server(("127.0.0.1", 0)))
        address = f"127.0.0.1:{ports[-1].getsockname()[1]}"
        text += f"[[site]]\nname = '{name}'\naddress = '{address}'\ncertificate = '{name}.crt'\n"
    for port in ports:
        port.close()
    (folder / "federation.toml").write_text(text)
    return [{"federation": "federation.toml", "name": name} for name in NAMES]


def ends(process):
    log = process.communicate(timeout=120)[1]
    return process.returncode, log


def check(folder, processes, firsts, agents, settings):
    for status, log in map(ends, processes):
        assert status == 0, log
    alone = bilevel.solve(member.problem(range(agents)), **settings)
    summaries = [json.loads((folder / f"{first}.json").read_text()) for first in firsts]
    for summary in summaries:
        assert summary["point"] == pytest.approx([*alone.x.tolist(), *alone.y.tolist()], abs=1e-13)
        assert summary["status"] == alone.status
    return summaries


def test_three_masked_sites_equal_one_process(tmp_path, start):
    sites = [start(at, 1, place) for at, place in enumerate(federate(tmp_path, 2, {}))]
    assert check(tmp_path, sites, range(3), 3, {"secure_sums": True})[0]["status"] == "converged"


def test_a_killed_site_rejoins_under_a_solver_of_ones_own(tmp_path, start):
    mine = {"solver": "mine"}
    places = [
        own | mine for own in federate(tmp_path, 1, BATCHES | mine | {"checkpoint_every": 10})
    ]
    sites = [start(at, 1, place) for at, place in enumerate(places)]
    while len(list(tmp_path.glob("cedar/*/*.ckpt"))) < 2 and sites[2].poll() is None:
        time.sleep(0.005)
    sites[2].kill()
    assert ends(sites[2])[0] != 0
    sites[2] = start(2, 1, places[2])
    assert all(own["resumed_from"] > 0 for own in check(tmp_path, sites, range(3), 3, BATCHES))


@pytest.mark.parametrize("call", [0, 30])
def test_an_exception_at_one_site_ends_all_and_stays_there(tmp_path, start, call):
    places = federate(tmp_path, 2, BATCHES)
    sites = [start(at, 1, place, *[call] * (at == 1)) for at, place in enumerate(places)]
    for at, (status, log) in enumerate(map(ends, sites)):
        last = log.splitlines()[-1]
        assert status == 1 and ("a secret" in log) == (at == 1)
        assert (
            last.startswith("KeyError") if at == 1 else "BilevelError" in last and "birch" in last
        )


@pytest.mark.skipif(not hasattr(bilevel._native, "join_ranks"), reason="needs the feature mpi")
def test_two_ranks_equal_one_process_and_end_together(tmp_path, start):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    for settings in {}, BATCHES:
        ranks = start(0, 2, settings | {"engine": "mpi"}, launcher=launcher)
        check(tmp_path, [ranks], [0, 2], 4, settings)
    status, log = ends(start(0, 2, BATCHES | {"engine": "mpi"}, 30, launcher=launcher))
    assert status != 0 and "KeyError" in log and "rank 1 has failed" in log
