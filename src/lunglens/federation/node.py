"""A site's connection: Flower's Fleet client, which hands each message to the installed app.

Flower's own SuperNode runs whatever app the server sends, in a new process for each message.
"""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_object as objects
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable import inflatable_utils as transfer
from flwr.supercore.primitives.asymmetric import bytes_to_private_key, public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from lunglens.errors import LunglensError
from lunglens.federation.client import failure
from lunglens.federation.kits import AUTHORITY, CERTIFICATE, KEY, Kit
from lunglens.federation.members import ATTEMPTS

log = logging.getLogger(__name__)

BEAT = 3.0  # seconds; after 20 without one, the server takes a site for dead
RETRY = 1.0
BROKEN = (httpx.HTTPError, transfer.ObjectPullError, transfer.ObjectPushError)


class Connection:
    def __init__(self, folder: Path, kit: Kit) -> None:
        self.kit, self.node = kit, Node()
        try:
            tls = ssl.create_default_context(cafile=folder / AUTHORITY)
            tls.load_cert_chain(folder / CERTIFICATE, folder / KEY)
        except ssl.SSLError as error:
            raise LunglensError(f"the key or a certificate in {folder} is damaged") from error
        key = bytes_to_private_key((folder / KEY).read_bytes())
        self.public_key = public_key_to_bytes(key.public_key())
        signer = NodeAuthHttpInterceptor(key, key.public_key())
        self.fleet = FleetHttpClient(f"https://{kit.address}", interceptors=[signer], verify=tls)

    def serve(self, client: Callable[[Message], Message], is_done: Callable[[], bool]) -> None:
        """Once connected, answer until `is_done`. Connect again whenever the server goes away."""
        stopped = threading.Event()
        heart = threading.Thread(target=self._beat, args=(stopped,), daemon=True)
        heart.start()
        try:
            while not is_done():
                try:
                    if message := self._receive():
                        self._send(_reply(client, message))
                except BROKEN as error:
                    if not is_done():
                        log.warning("Lost the server: %s", str(error).partition("\n")[0])
                        time.sleep(RETRY)
                        self.connect()
        finally:
            stopped.set()
            heart.join()
            self.fleet.close()

    def connect(self) -> None:
        address, end = self.kit.address, time.monotonic() + ATTEMPTS * self.kit.plan.deadline
        request = ActivateNodeRequest(
            public_key=self.public_key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
        )
        said = None
        while time.monotonic() < end:
            try:
                self.node = Node(node_id=self.fleet.ActivateNode(request).node_id)
            except httpx.HTTPStatusError:
                raise LunglensError(
                    f"the server at {address} refuses this kit. Has the site been taken off its "
                    "list, or is this machine's clock wrong?"
                ) from None
            except httpx.TransportError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise LunglensError(
                        f"this kit is not for the server at {address}, or has expired: {error}"
                    ) from None
                if said != str(error):
                    log.info("Waiting for the server at %s (%s)", address, said := str(error))
                time.sleep(RETRY)
            else:
                log.info("Connected to %s", address)
                return
        raise LunglensError(f"the server at {address} does not answer; the same command rejoins")

    def _beat(self, stopped: threading.Event) -> None:
        while not stopped.wait(BEAT):
            beat = SendNodeHeartbeatRequest(
                node=self.node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL
            )
            with suppress(httpx.HTTPError):
                self.fleet.SendNodeHeartbeat(beat)

    def _receive(self) -> Message | None:
        pulled = self.fleet.PullMessages(PullMessagesRequest(node=self.node))
        if not pulled.messages_list:
            return None
        message, fleet = message_from_proto(pulled.messages_list[0]), self.fleet
        whose = self.node, message.metadata.run_id
        message.content = transfer.pull_and_inflate_object_from_tree(
            pulled.message_object_trees[0],
            calls.make_pull_object_fn_protobuf(fleet.PullObject, *whose),
            calls.make_confirm_message_received_fn_protobuf(fleet.ConfirmMessageReceived, *whose),
            return_type=Message,
        ).content
        return message

    def _send(self, reply: Message) -> None:
        with objects.no_object_id_recompute():
            vars(reply.metadata)["_message_id"] = reply.object_id
            tree, parts = objects.get_object_tree(reply), objects.get_all_nested_objects(reply)
            head = message_to_proto(remove_content_from_message(reply))
            pushed = self.fleet.PushMessages(
                PushMessagesRequest(
                    node=self.node, messages_list=[head], message_object_trees=[tree]
                )
            )
            push = calls.make_push_object_fn_protobuf(
                self.fleet.PushObject, self.node, reply.metadata.run_id, pushed.session_id
            )
            transfer.push_objects(parts, push, object_ids_to_push=set(pushed.objects_to_push))


def _reply(client: Callable[[Message], Message], message: Message) -> Message:
    try:
        reply = client(message)
    except Exception as error:  # noqa: BLE001  # one bad round must not take a hospital out
        log.warning("This step failed: %r", error)
        return failure(message, "it failed; the cause is in its own log")  # which may name a film
    if reply.has_error():
        log.warning("Sitting out this step: %s", reply.error.reason)
    return reply
