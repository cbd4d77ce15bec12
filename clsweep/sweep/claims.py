"""Which command is working on what, so that two on one store share the runs and never train the same one.

drivers/ID.json   a living command's runs and searches. It renews the file, so a dead one's claims lapse

A command writes its claim first, and only then reads the others'. Of two that want a run at once, at least one sees the
other and steps back.
"""

import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress

from clsweep.errors import StoreError
from clsweep.store.commands import is_alive, this_process
from clsweep.store.files import Store

SECONDS_BETWEEN_RENEWALS = 15


class Claims:
    def __init__(self, store: Store) -> None:
        self._store, self._name, self._held = store, f"{uuid.uuid4().hex}.json", set[str]()
        self._process = this_process()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="clsweep-claims", daemon=True)

    def take(self, keys: Iterable[str]) -> set[str]:
        """Gives those that another command holds, which are not taken."""
        if not (wanted := set(keys)):
            return set()
        if self._renewer.ident is None:
            self._renewer.start()
        self._write(self._held | wanted)
        if refused := wanted & self.of_others():
            self._write(self._held - refused)
        return refused

    def release(self, keys: Iterable[str]) -> None:
        """The others see it with the next claim or renewal. What was finished they see at once, in the store."""
        self._held = self._held.difference(keys)

    def withdraw(self, keys: Iterable[str] | None = None) -> None:
        """These or all, and at once."""
        self._write(set() if keys is None else self._held.difference(keys))

    def of_others(self) -> set[str]:
        held: set[str] = set()
        for name in set(self._store.names("drivers")) - {self._name}:
            if (record := self._store.read(f"drivers/{name}")) is not None and is_alive(record, record["renewed"]):
                held.update(record["claims"])
            elif record is not None:
                self._store.remove(f"drivers/{name}")
        return held

    def close(self) -> None:
        with self._lock, suppress(StoreError):  # it lapses
            self._closed.set()
            if self._renewer.ident is not None:
                self._store.remove(f"drivers/{self._name}")

    def _write(self, held: set[str] | None = None) -> None:
        with self._lock:
            self._held = self._held if held is None else held
            if not self._closed.is_set():
                record = {**self._process, "renewed": time.time(), "claims": sorted(self._held)}
                self._store.write(f"drivers/{self._name}", record)

    def _renew(self) -> None:
        while not self._closed.wait(SECONDS_BETWEEN_RENEWALS):
            with suppress(StoreError):  # the next one may get through
                self._write()
