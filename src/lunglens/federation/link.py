"""A Grid on the state of Flower's SuperLink, in the server's own process."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import cast

from flwr.app import Message
from flwr.app.message import make_message, remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable import inflatable_object as objects
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.superlink.federation import NoOpFederationManager

from lunglens.federation.grids import SiteGrid


class LinkGrid(SiteGrid):
    """It holds the one run that there is. That run has no app bundle for a site to fetch."""

    def __init__(self, members: Mapping[str, str]) -> None:
        stores = ObjectStoreFactory(FLWR_IN_MEMORY_DB_NAME)
        self.factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), stores)
        self.state = state = cast(InMemoryLinkState, self.factory.state())
        names = {
            state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key.encode(), 0): name
            for name, key in members.items()
        }
        run_id = state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        (run,) = state.get_run_info(run_ids=[run_id])
        assert run.primary_task_id
        state.claim_task(run.primary_task_id)
        state.activate_task(run.primary_task_id)
        state.task_token_store.clear()  # the task is this process, so it needs no heartbeat
        super().__init__(names, run)
        self.connections: Counter[int] = Counter()
        self._asked: dict[str, Message] = {}
        self._arriving: dict[str, Message] = {}

    def get_node_ids(self) -> set[int]:
        return self.state.get_nodes(self.run.run_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        store, ids = self.state.object_store, []
        with objects.no_object_id_recompute():
            for message in messages:
                vars(message.metadata)["_message_id"] = name = message.object_id
                parts = objects.get_all_nested_objects(message)
                for missing in store.preregister(self.run.run_id, objects.get_object_tree(message)):
                    store.put(missing, parts[missing].deflate())
                self._asked[name] = remove_content_from_message(message)
                self.state.store_message_ins(self._asked[name])
                ids.append(name)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """A reply is announced before its content is sent, and its site may die in between."""
        wanted = set(message_ids)
        for reply in self.state.get_message_res(set(wanted), self.run.run_id):
            asked = reply.metadata.reply_to_message_id
            self._drop(self._arriving.pop(asked, None))
            self._arriving[asked] = reply
        whole = [self._whole(self._arriving[name]) for name in wanted if name in self._arriving]
        replies = [reply for reply in whole if reply]
        self.withdraw([reply.metadata.reply_to_message_id for reply in replies])
        return replies

    def withdraw(self, message_ids: Iterable[str]) -> None:
        for name in message_ids:
            self.state.delete_messages({name})
            self._drop(self._asked.pop(name, None))
            self._drop(self._arriving.pop(name, None))

    def has_news(self, node: int) -> bool:
        return any(not message.metadata.delivered_at for message in self._for(node))

    def reconnect(self, node: int) -> None:
        """Let a site in at once. Flower would refuse it, and wait for answers that it has lost."""
        self.connections[node] += 1
        self.state.deactivate_node(node)
        lost = [message.metadata for message in self._for(node) if message.metadata.delivered_at]
        self.state.delete_messages({metadata.message_id for metadata in lost})

    def _for(self, node: int) -> list[Message]:
        return [m for m in list(self._asked.values()) if m.metadata.dst_node_id == node]

    def _whole(self, reply: Message) -> Message | None:
        if reply.has_error():
            return reply
        store, name = self.state.object_store, reply.metadata.message_id
        if name not in store:  # its upload has expired, which the next poll will say
            return None
        parts = objects.iterate_object_tree(store.get_object_tree(name))
        contents = {part.object_id: store.get(part.object_id) or b"" for part in parts}
        if not all(contents.values()):
            return None
        content = cast(Message, inflate_object_from_contents(name, contents)).content
        return make_message(reply.metadata, content)

    def _drop(self, message: Message | None) -> None:
        if message:
            self.state.object_store.delete(message.metadata.message_id)
