"""The MLflow UI over a store's own database, on loopback."""

import getpass
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from clsweep.errors import counted
from clsweep.store.files import Store
from clsweep.tracking.location import explain, local_folder
from clsweep.tracking.server import HOST, Server
from clsweep.tracking.sync import StoreSync, Synced

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_REMOTE_LOOKS = 3, 10
#: Each sweep gets so many runs written before its links are printed, and more only for so long.
_RUNS_AT_ONCE, _SECONDS_AT_ONCE = 100, 10


def describe(synced: Synced, address: str | None) -> str:
    """A sweep's state, and its links below `address`."""
    runs = ", ".join(f"{number:,} {state}" for state, number in synced.runs.most_common()) or "none yet"
    trials = f" {counted(synced.trials, 'trial')}." if synced.trials else ""
    behind = f" {counted(synced.left, 'run')} will follow." if synced.left else ""
    links = (f"\n  {name:8}{address}{link}" for name, link in synced.links.items()) if address else ()
    return f"{synced.name}: {synced.state}. Runs: {runs}.{trials}{behind}{''.join(links)}"


def serve(store: Store, server: Server, log: Callable[[str], None]) -> None:
    """Until this command is interrupted."""
    sync, announced, said = StoreSync(store, None), set[tuple[str, ...]](), None
    with server.serving(local_folder(store)):
        log("MLflow is ready. Whoever has one of its links can change your runs there. Ctrl-C stops it.")
        log(f"To open it on another machine, run this there: {_tunnel(server.port)}")
        while True:
            is_behind = False
            try:
                for sweep_id, synced in sync.update(_for_a_while()):
                    is_behind |= synced.left > 0
                    if (pages := (sweep_id, *synced.links)) not in announced:
                        announced.add(pages)
                        log(f"\n{describe(synced, server.url)}")
            except Exception as error:  # the store or MLflow, and the next look may get through
                if said != (problem := explain(error, None)):
                    log(f"MLflow, at {server.url}, is behind the store ({(said := problem)}).")
            server.wait(0 if is_behind else _SECONDS_BETWEEN_LOOKS if store.is_local else _SECONDS_BETWEEN_REMOTE_LOOKS)


def _for_a_while() -> Callable[[int], bool]:
    deadline = time.monotonic() + _SECONDS_AT_ONCE
    return lambda written: written < _RUNS_AT_ONCE or time.monotonic() < deadline


def _tunnel(port: int) -> str:
    user = ""
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = f"{getpass.getuser()}@"
    return f"ssh -N -L {port}:{HOST}:{port} {user}{socket.gethostname()}"
