"""A real federation: a server and four sites, each a process of its own, on loopback over TLS."""

import json
import multiprocessing
import os
import shutil
import socket
import ssl
import sys
import time
from contextlib import ExitStack

import httpx
import pytest
from helpers import class_folders
from typer.testing import CliRunner

import lunglens
from lunglens.cli import app, main
from lunglens.federation.kits import read_kit
from lunglens.federation.link import LinkGrid
from lunglens.federation.node import Connection
from lunglens.federation.port import PATHS, listening

# isort: split
# After lunglens has switched Flower's telemetry off.
from flwr.app import Message, RecordDict
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

SITES = ("north", "east", "south", "west")
ROUNDS = 6
TINY = ["variations=1", "classify.pretrained=false", "classify.size=32"]
PATIENCE = 600


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def command(*arguments):
    done = CliRunner().invoke(app, ["federate", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def init(out, port=None, sites=SITES, *more):
    port = port or free_port()
    settings = [part for change in TINY for part in ("--set", change)]
    plan = ["--recipe", "timm:test_resnet", "--rounds", ROUNDS, *settings, *more]
    command(
        "init", "--sites", ",".join(sites), "--address", f"127.0.0.1:{port}", "--out", out, *plan
    )
    return port


def connection(folder):
    return Connection(folder, read_kit(folder, for_server=False))


def tls(kit, with_key):
    context = ssl.create_default_context(cafile=kit / "authority.pem")
    if with_key:
        context.load_cert_chain(kit / "certificate.pem", kit / "key.pem")
    return context


def check_the_door(port, kit, foreign_kit):
    """Nobody without a kit gets in, and nobody with one can start a run."""
    with pytest.raises(lunglens.LunglensError, match="not for the server"):
        connection(foreign_kit).connect()
    others = {path for _, path in PROTOBUF_REQUEST_TYPES} - PATHS
    assert {"/v1/control/start-run", "/v1/fleet/get-fab", "/v1/fleet/register-node"} <= others
    address = f"https://127.0.0.1:{port}"
    protobuf = {"content-type": "application/protobuf"}
    with httpx.Client(base_url=address, verify=tls(kit, False), timeout=60) as stranger:
        for path in ("/v1/fleet/activate-node", "/v1/control/start-run"):
            with pytest.raises(httpx.TransportError):
                stranger.post(path, headers=protobuf)
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://127.0.0.1:{port}/v1/control/start-run", timeout=60)
    with httpx.Client(base_url=address, verify=tls(kit, True), timeout=60) as member:
        assert {member.post(path, headers=protobuf).status_code for path in others} == {404}
        assert {member.post(path, headers=protobuf).status_code for path in PATHS} == {401}


def party(log, arguments):
    with log.open("a") as lines:
        os.dup2(lines.fileno(), 1)
        os.dup2(lines.fileno(), 2)
    sys.argv = ["lunglens", "federate", *map(str, arguments)]
    main()


def test_sites_and_the_server_die_and_return(children, tmp_path, rg1, monkeypatch):
    # Forked from one fresh process, so that seven starts pay for the imports once.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(["lunglens.federation.deployment", "onnxscript"])
    kits, processes = tmp_path / "kits", {}
    port = init(kits)
    init(tmp_path / "foreign", port)
    for place, name in enumerate(SITES):
        ill = children["bacterial"][place::4] + children["viral"][place::4][:place]
        well = {} if name == "west" else {"Normal": children["normal"][place::4]}
        class_folders(tmp_path / name, PNEUMONIA=ill, **well)
    commands = {name: ["site", kits / "sites" / name, tmp_path / name] for name in SITES}
    commands["server"] = ["server", kits / "server", "--out", tmp_path / "model"]
    commands["west"] += ["--out", tmp_path / "own"]

    def said(name="server"):
        return (tmp_path / f"{name}.log").read_text()

    def start(name):
        (log := tmp_path / f"{name}.log").touch()
        processes[name] = process = forks.Process(target=party, args=(log, commands[name]))
        process.start()
        running.callback(process.join)
        running.callback(process.kill)

    def wait_for(text, at="server", times=1):
        end = time.monotonic() + PATIENCE
        while said(at).count(text) < times:
            assert time.monotonic() < end, said(at)
            assert not (dead := [said(n) for n, one in processes.items() if one.exitcode]), dead
            time.sleep(0.01)

    def kill(name):
        processes[name].kill()
        processes.pop(name).join()

    with ExitStack() as running:
        for name in commands:
            start(name)
        wait_for("Waiting for")
        check_the_door(port, kits / "sites" / "north", tmp_path / "foreign" / "sites" / "north")
        wait_for("Round 2 of", at="north")
        kill("north")
        start("north")
        wait_for("Round 3 of")
        kill("server")
        other = ["server", tmp_path / "foreign" / "server", "--port", free_port()]
        with pytest.raises(lunglens.LunglensError, match="other data or settings"):
            command(*other, "--out", tmp_path / "model")
        wait_for("films to train on", at="north", times=2)
        start("server")
        for name, process in processes.items():
            process.join(PATIENCE)
            assert process.exitcode == 0, said(name)

    assert not any("Traceback" in said(name) for name in commands)
    assert "Resuming after round" in said()
    assert said().count("Round 1 of") == 1
    results = json.loads((tmp_path / "model" / "federation.json").read_text())
    assert results["plan"]["secure"]
    summed = [done["sites"] for done in results["rounds"]]
    assert len(summed) == ROUNDS
    assert min(map(len, summed)) >= 3
    assert any("north" in sites for sites in summed[2:])
    assert all(site["test"]["films"] for site in results["sites"].values())
    shared, own = (lunglens.load_model(tmp_path / name).predict(rg1) for name in ("model", "own"))
    assert shared.status == "ok"
    assert own.probabilities == pytest.approx(shared.probabilities)


def test_a_kit_serves_only_to_answer_and_only_while_it_is_listed(tmp_path):
    port = init(tmp_path)
    members = dict(read_kit(tmp_path / "server", for_server=True).members)
    del members["west"]
    grid = LinkGrid(members)
    with listening(grid, tmp_path / "server", "127.0.0.1", port):
        with pytest.raises(lunglens.LunglensError, match="refuses this kit"):
            connection(tmp_path / "sites" / "west").connect()
        north = connection(tmp_path / "sites" / "north")
        north.connect()
        assert [grid.names[node] for node in grid.get_node_ids()] == ["north"]
        east = next(node for node, name in grid.names.items() if name == "east")
        with pytest.raises(httpx.HTTPStatusError, match="403"):
            north._send(Message(RecordDict(), east, "train"))
        assert grid.state.num_message_ins() == 0


@pytest.mark.parametrize("fate", ["restarts", "falls silent"])
def test_a_round_does_not_wait_for_an_answer_that_is_lost(tmp_path, fate):
    port = init(tmp_path)
    grid = LinkGrid(read_kit(tmp_path / "server", for_server=True).members)
    with listening(grid, tmp_path / "server", "127.0.0.1", port):
        north = connection(tmp_path / "sites" / "north")
        north.connect()
        asked = grid.push_messages([Message(RecordDict(), north.node.node_id, "query")])
        assert north._receive()
        assert grid.pull_messages(asked) == []
        if fate == "restarts":
            north.connect()
        else:
            grid.state.nodes[north.node.node_id].online_until = time.time() - 1
        assert [reply.has_error() for reply in grid.pull_messages(asked)] == [True]
        assert len(grid.state.object_store) == 0
        north.fleet.close()


def test_wrong_calls_name_their_cause(tmp_path, rg1):
    def refused(problem, call, *arguments):
        with pytest.raises(lunglens.LunglensError, match=problem):
            call(*arguments)

    kits, films = tmp_path / "kits", tmp_path / "films"
    refused("--server-sees-updates", init, kits, 9092, ("a", "b"))
    refused("same name", init, kits, 9092, ("a", "b", "B"))
    refused("letters, digits", init, kits, 9092, ("a", "b", "../c"))
    refused("not HOST:PORT", init, kits, "https", SITES)
    refused("no site can call", init, kits, 9092, SITES, "--address", "0.0.0.0:9092")
    refused("has the backbone", init, kits, 9092, SITES, "--from", "shipped")
    init(kits, 9092, ("a", "b"), "--server-sees-updates")
    assert (kits / "sites" / "a" / "key.pem").stat().st_mode & 0o077 == 0
    refused("not an empty folder", init, kits, 9092, SITES)
    (films / "opacity").mkdir(parents=True)
    shutil.copy(rg1, films / "opacity")
    refused("is no kit", command, "site", films, films)
    refused("the kit of the server", command, "site", kits / "server", films)
    refused("the kit of a", command, "server", kits / "sites" / "a", "--out", tmp_path / "model")
    refused("unknown label 'opacity'", command, "site", kits / "sites" / "a", films)
    for kit in kits.glob("**/kit.json"):
        kit.write_text(json.dumps(json.loads(kit.read_text()) | {"frozen": "of other weights"}))
    refused("frozen backbones", command, "site", kits / "sites" / "a", films)
    refused("frozen backbones", command, "server", kits / "server", "--out", tmp_path / "model")


def test_init_gives_a_server_command_that_the_sites_can_reach(tmp_path):
    plan = ["init", "--sites", "a,b,c", "--recipe", "timm:test_resnet", "--out"]
    assert "only this machine reaches" in (local := command(*plan, tmp_path / "local"))
    assert "--host" not in local
    assert "--host 0.0.0.0" in command(*plan, tmp_path / "far", "--address", "example.org:9092")
