"""Work that goes on in the background for as long as the service runs."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from lunglens.service.logs import log, log_fault
from lunglens.service.store.folder import StorageError, Store

IDLE = 0.5  # seconds until the next look, unless the store changes first
AFTER_FAILURE = 3
LONGEST_STOP = 10  # what is cut short is done again at the next start

Step = Callable[[], bool]
"""Does a little work, and tells whether there was any."""


@contextmanager
def running(store: Store, steps: Mapping[str, Step]) -> Iterator[list[threading.Thread]]:
    """Repeat each step on a thread of its own, until the block ends."""
    stop = threading.Event()

    def repeat(name: str, step: Step) -> None:
        while not stop.is_set():
            try:
                if not step():
                    store.wait_for_change(IDLE)
            except Exception as error:  # noqa: BLE001 (the thread must outlive any fault)
                if isinstance(error, StorageError):
                    log.error("%s waits: %s", name, error)
                else:
                    log_fault(name, error)
                stop.wait(AFTER_FAILURE)

    threads = [threading.Thread(target=repeat, args=step, daemon=True) for step in steps.items()]
    for thread in threads:
        thread.start()
    try:
        yield threads
    finally:
        stop.set()
        for thread in threads:
            thread.join(LONGEST_STOP)
