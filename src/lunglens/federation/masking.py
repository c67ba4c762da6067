"""Flower's secure aggregation (SecAgg+), with ranges that never clip and masks that are secret."""

import hashlib
import math
from importlib import import_module
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from flwr.app import Context, Message, MessageType
from flwr.client.mod import secaggplus_mod
from flwr.clientapp.typing import ClientAppCallable, Mod
from flwr.common import bytes_to_ndarray, ndarray_to_bytes
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.server.compat import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid

from lunglens.arrays import Array
from lunglens.errors import LunglensError
from lunglens.federation.plan import Plan

MODULUS = 2**32


def draw_masks(seed: bytes, modulus: int, shapes: list[tuple[int, ...]]) -> list[Array]:
    """Expand a secret with AES in counter mode.

    Flower's own folds the secret into 32 bits for a Mersenne Twister, which a server could search.
    """
    stream = Cipher(algorithms.AES(hashlib.sha256(seed).digest()), modes.CTR(bytes(16))).encryptor()
    masks = (stream.update(bytes(4 * math.prod(shape))) for shape in shapes)
    return [np.frombuffer(mask, "<u4").reshape(s) for mask, s in zip(masks, shapes, strict=True)]


for _user in (secaggplus_mod, SecAggPlusWorkflow):
    vars(import_module(_user.__module__))["pseudo_rand_gen"] = draw_masks


def levels(plan: Plan) -> int:
    """Give as many steps of quantisation as all the sites can add up without overflow."""
    return MODULUS >> len(plan.sites).bit_length()


class SecureMean(SecAggPlusWorkflow):
    """The server's side of one mean. Every site shares its secrets with every other."""

    def __init__(self, plan: Plan, limit: float, most_films: int) -> None:
        super().__init__(
            num_shares=1.0,
            reconstruction_threshold=plan.quorum,
            max_weight=float(most_films),
            clipping_range=limit,
            quantization_range=levels(plan),
            modulus_range=MODULUS,
            timeout=plan.deadline,
        )
        self.summed: list[int] = []
        """The nodes whose parts are in the mean; none if it failed."""

    def share_keys_stage(self, grid: Grid, context: LegacyContext, state: WorkflowState) -> bool:
        """Forget sites that left before sharing: Flower would ask for shares that nobody has."""
        has_quorum = super().share_keys_stage(grid, context, state)
        active = state.sampled_node_ids = set(state.active_node_ids)
        state.nid_to_neighbours = {node: set(active) for node in active}
        return has_quorum

    def unmask_stage(self, grid: Grid, context: LegacyContext, state: WorkflowState) -> bool:
        masked = sorted(state.active_node_ids)
        if is_done := super().unmask_stage(grid, context, state):
            self.summed = masked
        return is_done


def masking_mods(plan: Plan, films: int) -> list[Mod]:
    """Give a site's side. Under a secure plan, it has no way to send an update unmasked."""

    def guard(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        asked: Any = message.content.config_records.get(RECORD_KEY_CONFIGS)
        # Flower's mod does not mask under another name for the same step, such as `train.default`.
        _check(asked if message.metadata.message_type == MessageType.TRAIN else None, plan, films)
        reply = call_next(message, context)
        told: Any = reply.content.config_records[RECORD_KEY_CONFIGS]
        if masked := told.get(Key.MASKED_PARAMETERS):  # Flower sends 8 bytes where 4 will do
            halved = (bytes_to_ndarray(part).astype(np.uint32) for part in masked)
            told[Key.MASKED_PARAMETERS] = list(map(ndarray_to_bytes, halved))
        return reply

    return [guard, secaggplus_mod] if plan.secure else []


def _check(asked: Any, plan: Plan, films: int) -> None:
    """Flower's mod takes the server's word for all of these."""
    if asked is None:
        raise LunglensError("the plan has secure aggregation, and the server asked for it unmasked")
    if asked[Key.STAGE] == Stage.SETUP:
        if asked[Key.THRESHOLD] < plan.quorum or asked[Key.MOD_RANGE] != MODULUS:
            raise LunglensError("the server asked for weaker masking than the plan has")
        if films > asked[Key.MAX_WEIGHT]:
            raise LunglensError("it has more films than when it joined")
    elif asked[Key.STAGE] == Stage.UNMASK:
        named = [*asked[Key.ACTIVE_NODE_ID_LIST], *asked[Key.DEAD_NODE_ID_LIST]]
        if len(set(named)) < len(named):
            raise LunglensError("the server asked for both of a site's secrets")
