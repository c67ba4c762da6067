"""The two programs of a real federation: the server's, and each site's."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from lunglens.datasets.dataset import Dataset
from lunglens.errors import LunglensError
from lunglens.federation.client import Client
from lunglens.federation.films import open_site, read_data
from lunglens.federation.finishing import describe_model, server_learner, write_model
from lunglens.federation.kits import AUTHORITY, BASE, Kit, read_kit
from lunglens.federation.learners.learner import Learner
from lunglens.federation.link import LinkGrid
from lunglens.federation.messages import Request
from lunglens.federation.node import Connection
from lunglens.federation.port import listening
from lunglens.federation.privacy import guarantee
from lunglens.federation.results import Json, results_of
from lunglens.federation.server import Server
from lunglens.files import replacing
from lunglens.model import folder as files
from lunglens.reports.federation_report import write_federation
from lunglens.training.cache import key_of
from lunglens.training.starting import SCRATCH, holding, signature_of

log = logging.getLogger(__name__)

STATE = "state"  # in a site's kit: what must outlast a restart


def run_server(folder: Path, out: Path, host: str, port: int | None = None) -> Json:
    """Leave the model and its report at `out`. The same call again resumes."""
    kit = read_kit(folder, for_server=True)
    files.check_free(out, ours=SCRATCH)
    learner = server_learner(kit.plan, out, folder / BASE if (folder / BASE).exists() else None)
    _check_frozen(kit, learner)
    grid = LinkGrid(kit.members)
    server = Server(kit.plan, learner, grid)
    authority = (folder / AUTHORITY).read_text()  # under other kits, sites may bring other films
    signature = key_of(kit.plan, authority, signature_of(learner.run, kit.plan.stages()))
    with holding(out) as scratch, listening(grid, folder, host, port or kit.port):
        log.info("Listening on %s, port %d. Sites call %s", host, port or kit.port, kit.address)
        outcome = server.train(scratch / "rounds", signature)
        results = results_of(kit.plan, outcome.record, server.test(outcome))
        write_federation(results, out)
        design, spec = outcome.record.design, describe_model(kit.plan, learner, outcome)
        write_model(learner, design, outcome.weights, spec)
        last_word = Request("finish", design, spec=spec)
        server.members.tell(last_word, outcome.weights, None, list(grid.get_node_ids()))
    return results


def run_site(folder: Path, datasets: Sequence[Dataset], out: Path | None = None) -> None:
    """Take part until the server is done, and leave the shared model at `out`, if given."""
    kit = read_kit(folder, for_server=False)
    assert kit.site
    plan, state, connection = kit.plan, folder / STATE, Connection(folder, kit)
    state.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(state / "lock").acquire(blocking=False))
        except Timeout:
            raise LunglensError(f"{kit.site} is running already") from None
        if out:
            files.check_free(out, ours=SCRATCH)
            held.enter_context(holding(out))
        _check_frozen(kit, server_learner(plan, state, None))
        log.info("The server sees %s", "only means" if plan.secure else "this site's own updates")
        if plan.epsilon:
            log.info("%s", guarantee(plan))
        run = replace(read_data(plan, datasets, out or state), scratch=state)
        joined, signature = state / "joined", signature_of(run, plan.stages())
        if joined.exists() and joined.read_text() != signature:
            raise LunglensError(
                f"{kit.site} joined with other films. Give the same data to rejoin; if the server "
                f"has started afresh, delete {joined}"
            )
        site = open_site(kit.site, plan, run, datasets)
        connection.connect()
        with replacing(joined) as scratch:
            scratch.write_text(signature)
        connection.serve(Client(site, logs_rounds=True), lambda: site.finished is not None)
        joined.unlink()
        assert site.finished
        request, weights = site.finished
        if out and request.design and request.spec:
            write_model(site.learner, request.design, weights, request.spec)


def _check_frozen(kit: Kit, learner: Learner) -> None:
    if learner.frozen != kit.frozen:
        raise LunglensError(
            "the frozen backbones or the anatomy graph here are not those that `init` had. Install "
            "the same versions of lunglens and timm, and download the backbones again"
        )
