"""The sites as the server sees them. Each question needs a quorum, and has a deadline."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.common import FitIns, Parameters, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.compat.common import recorddict_compat as compat
from flwr.server import SimpleClientManager
from flwr.server.compat import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg, FedProx
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.federation.grids import SiteGrid
from lunglens.federation.masking import SecureMean
from lunglens.federation.messages import ANSWER, LIMITS, NOTHING, REQUEST, Description, Request
from lunglens.federation.plan import Plan

log = logging.getLogger(__name__)

ATTEMPTS = 5

Result = TypeVar("Result")


class Members:
    def __init__(self, grid: SiteGrid, plan: Plan) -> None:
        self.grid, self.plan = grid, plan
        self.known: dict[str, Description] = {}

    def wait_for(self, count: int, seconds: float) -> list[int]:
        """Give the nodes that can take part, once there are that many or the time is up."""
        end, said = time.monotonic() + seconds, None
        while len(nodes := self._present()) < count and time.monotonic() < end:
            absent = sorted(set(self.grid.names.values()) - set(self._names(nodes)))
            if absent != said:
                log.info("Waiting for %s", ", ".join(said := absent))
            time.sleep(0.2)
        return nodes

    def require_quorum(self) -> None:
        self._with_quorum(lambda nodes: nodes)

    def ask(self, request: Request, vector: Floats, kind: Any) -> dict[str, Any]:
        """Give each site's own answer, of the type `kind`."""

        def attempt(nodes: list[int]) -> dict[str, Any] | None:
            answers = self.tell(request, vector, kind, nodes)
            return answers if len(answers) >= self.plan.quorum else None

        return self._with_quorum(attempt)

    def tell(
        self, request: Request, vector: Floats, kind: Any, nodes: Sequence[int]
    ) -> dict[str, Any]:
        """Ask once, however few answer."""
        given = FitIns(ndarrays_to_parameters([vector]), _config(request))
        content, answers = compat.fitins_to_recorddict(given, keep_input=True), {}
        for node, reply in self._exchange(dict.fromkeys(nodes, content), MessageType.QUERY).items():
            text: Any = reply.config_records[ANSWER][ANSWER]
            answers[self.grid.names[node]] = msgspec.json.decode(text, type=kind)
        return {name: answers[name] for name in self.plan.sites if name in answers}

    def average(self, request: Request, vector: Floats) -> tuple[Floats, list[str]]:
        """Give the mean of the sites' parts, weighted by their films, and whose parts it holds."""
        parameters = ndarrays_to_parameters([vector])
        return self._with_quorum(lambda nodes: self._average(request, parameters, nodes))

    def _average(
        self, request: Request, parameters: Parameters, nodes: list[int]
    ) -> tuple[Floats, list[str]] | None:
        plan, manager = self.plan, SimpleClientManager()
        for node in nodes:
            manager.register(GridClientProxy(node, self.grid, self.grid.run.run_id))
        strategy = _strategy(plan, request)
        gather = self._masked if plan.secure else self._open
        mean, summed = gather(request, parameters, strategy, manager)
        if mean is None or len(summed) < plan.quorum:
            return None
        return parameters_to_ndarrays(mean)[0], [name for name in plan.sites if name in summed]

    def _open(
        self, request: Request, parameters: Parameters, strategy: FedAvg, sites: SimpleClientManager
    ) -> tuple[Parameters | None, list[str]]:
        asked = strategy.configure_fit(request.round, parameters, sites)
        contents = {site.node_id: compat.fitins_to_recorddict(ins, True) for site, ins in asked}
        replies = self._exchange(contents, MessageType.TRAIN)
        results = [
            (sites.all()[str(node)], compat.recorddict_to_fitres(replies[node], False))
            for node in sorted(replies)
        ]
        return strategy.aggregate_fit(request.round, results, [])[0], self._names(list(replies))

    def _masked(
        self, request: Request, parameters: Parameters, strategy: FedAvg, sites: SimpleClientManager
    ) -> tuple[Parameters | None, list[str]]:
        state = RecordDict()
        state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: request.round})
        state[MAIN_PARAMS_RECORD] = compat.parameters_to_arrayrecord(parameters, True)
        context = LegacyContext(Context(0, 0, {}, state, {}), None, strategy, sites)
        most_films = max(site.films for site in self.known.values())
        workflow = SecureMean(self.plan, LIMITS[request.step], most_films)
        workflow(self.grid, context)
        mean = compat.arrayrecord_to_parameters(state.array_records[MAIN_PARAMS_RECORD], False)
        return mean, self._names(workflow.summed)

    def _with_quorum(self, attempt: Callable[[list[int]], Result | None]) -> Result:
        quorum = self.plan.quorum
        for _ in range(ATTEMPTS):
            nodes = self.wait_for(quorum, self.plan.deadline)
            if len(nodes) >= quorum and (result := attempt(nodes)) is not None:
                return result
            log.warning("Fewer than the quorum of %d sites answered", quorum)
        raise LunglensError(
            f"there was no quorum of {quorum} sites in {ATTEMPTS} attempts. Once they are back, "
            "the same command resumes from the last round"
        )

    def _present(self) -> list[int]:
        """A site may first appear in any round."""
        names, nodes = self.grid.names, sorted(self.grid.get_node_ids())
        if new := [node for node in nodes if names[node] not in self.known]:
            self.known.update(self.tell(Request("describe"), NOTHING, Description, new))
        return [node for node in nodes if names[node] in self.known]

    def _exchange(self, contents: dict[int, RecordDict], kind: str) -> dict[int, RecordDict]:
        messages = [Message(content, node, kind) for node, content in contents.items()]
        replies = self.grid.send_and_receive(messages, timeout=self.plan.deadline)
        return {r.metadata.src_node_id: r.content for r in replies if not r.has_error()}

    def _names(self, nodes: Sequence[int]) -> list[str]:
        return [self.grid.names[node] for node in nodes]


def _config(request: Request) -> dict[str, Any]:
    return {REQUEST: msgspec.json.encode(request).decode()}


def _strategy(plan: Plan, request: Request) -> FedAvg:
    """Flower's strategies wait a day for missing nodes, so they are shown only present ones."""
    settings: dict[str, Any] = {
        "min_fit_clients": 1,
        "min_evaluate_clients": 1,
        "min_available_clients": 1,
        "on_fit_config_fn": lambda _: _config(request),
    }
    if plan.strategy == "fedprox":
        return FedProx(proximal_mu=plan.mu, **settings)
    return FedAvg(**settings)
