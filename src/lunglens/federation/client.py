"""A site as a Flower ClientApp: the same one in a simulation and in a hospital."""

import logging

import msgspec
import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.constant import ErrorCode
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins

from lunglens.arrays import Floats
from lunglens.errors import LunglensError
from lunglens.federation.masking import masking_mods
from lunglens.federation.messages import ANSWER, REQUEST, Request
from lunglens.federation.site import Site

log = logging.getLogger(__name__)


class Client:
    """Turns each message into its reply. A site runs this, and no code that the server names."""

    def __init__(self, site: Site, logs_rounds: bool = False) -> None:
        self.site, self.logs_rounds, self._app = site, logs_rounds, ClientApp()
        self._context = Context(0, 0, {}, RecordDict(), {})
        self._app.query()(self._answer)
        self._app.train(mods=masking_mods(site.plan, site.description.films))(self._contribute)

    def __call__(self, message: Message) -> Message:
        try:
            return self._app(message, self._context)
        except LunglensError as error:
            return failure(message, str(error))

    def _answer(self, message: Message, context: Context) -> Message:
        answer = self.site.answer(*_unpack(message)[:2])
        record = ConfigRecord({ANSWER: msgspec.json.encode(answer)})
        return Message(RecordDict({ANSWER: record}), reply_to=message)

    def _contribute(self, message: Message, context: Context) -> Message:
        request, vector, mu = _unpack(message)
        if self.logs_rounds and request.round:
            log.info("Round %d of %d", request.round, self.site.plan.rounds)
        part = self.site.contribute(request, vector, mu)
        # Flower quantises in the type that it is given, and float32 has too few digits for that.
        parameters = ndarrays_to_parameters([part.astype(float if self.site.plan.secure else "f4")])
        result = FitRes(Status(Code.OK, "ok"), parameters, self.site.description.films, {})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)


def failure(message: Message, reason: str) -> Message:
    return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)


def _unpack(message: Message) -> tuple[Request, Floats, float]:
    """Also give FedProx's mu, which is 0 under FedAvg."""
    given = recorddict_to_fitins(message.content, keep_input=True)
    request = msgspec.json.decode(str(given.config[REQUEST]), type=Request)
    vector = np.asarray(parameters_to_ndarrays(given.parameters)[0])
    return request, vector, float(given.config.get("proximal_mu", 0))
