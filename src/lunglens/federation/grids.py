"""Flower's Grid, through which the server reaches the sites; and one that stays in this process."""

import copy
import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flwr.app import Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

log = logging.getLogger(__name__)

POLL = 0.02  # seconds


class SiteGrid(Grid):
    """Knows its nodes by name, and counts the bytes that pass."""

    def __init__(self, names: Mapping[int, str], run: Run) -> None:
        self.names, self.to_sites, self.from_sites = names, 0, 0
        self.set_run(run)

    def set_run(self, run: Run) -> None:
        self._run = run
        TaskIdentity.run_id, TaskIdentity.node_id = run.run_id, SUPERLINK_NODE_ID
        TaskIdentity.task_id = run.primary_task_id or 1

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    @abstractmethod
    def withdraw(self, message_ids: Iterable[str]) -> None:
        """Drop messages that were not answered in time."""

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        sent, replies = list(messages), list[Message]()
        self.to_sites += sum(map(_size, sent))
        end = time.monotonic() + (timeout or float("inf"))
        waiting = dict(zip(self.push_messages(sent), sent, strict=True))
        while True:
            for reply in self.pull_messages(list(waiting)):
                asked = waiting.pop(reply.metadata.reply_to_message_id)
                if reply.has_error():
                    is_lost = reply.metadata.src_node_id == SUPERLINK_NODE_ID
                    self._warn(asked, "it has stopped" if is_lost else reply.error.reason)
                replies.append(reply)
            if not waiting or time.monotonic() > end:
                break
            time.sleep(POLL)
        for asked in waiting.values():
            self._warn(asked, "it missed the deadline")
        self.withdraw(waiting)
        self.from_sites += sum(map(_size, replies))
        return replies

    def _warn(self, asked: Message, reason: str | None) -> None:
        log.warning("No answer from %s: %s", self.names[asked.metadata.dst_node_id], reason)


class LocalGrid(SiteGrid):
    """Hands each message to its site in turn. It needs no socket and no second process."""

    def __init__(self, clients: Mapping[str, Callable[[Message], Message]]) -> None:
        names = dict(enumerate(clients, start=SUPERLINK_NODE_ID + 1))
        super().__init__(names, Run.create_empty(1))
        self.clients, self._replies = clients, dict[str, Message]()

    def get_node_ids(self) -> list[int]:
        return list(self.names)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        for message in messages:
            node = message.metadata.dst_node_id
            own = copy.deepcopy(message)  # Flower's mods change what they are given
            vars(own.metadata)["_message_id"] = str(node)
            self._replies[str(node)] = self.clients[self.names[node]](own)
        return list(self._replies)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(name) for name in message_ids]

    def withdraw(self, message_ids: Iterable[str]) -> None:
        """Every message is answered at once."""


def _size(message: Message) -> int:
    """Count the payload. Flower's own count fails on an empty list."""
    content = message.content if message.has_content() else RecordDict()
    values: list[Any] = [v for record in content.config_records.values() for v in record.values()]
    parts = [part for value in values for part in (value if isinstance(value, list) else [value])]
    settings = sum(len(part) if isinstance(part, bytes | str) else 8 for part in parts)
    return settings + sum(record.count_bytes() for record in content.array_records.values())
