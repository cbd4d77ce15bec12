"""The MLflow UI over a store's own database, on loopback."""

import getpass
import socket
from collections.abc import Callable
from contextlib import suppress

from clsweep.store.files import Store
from clsweep.tracking.disks import local_folder
from clsweep.tracking.follower import Follower
from clsweep.tracking.server import HOST, Server
from clsweep.tracking.tracker import explain

_SECONDS_BETWEEN_LOOKS = 10


def tunnel(port: int) -> str:
    user = ""
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = f"{getpass.getuser()}@"
    return f"ssh -N -L {port}:{HOST}:{port} {user}{socket.gethostname()}"


def serve(store: Store, server: Server, say: Callable[[str], None]) -> None:
    """Until this command is interrupted."""
    follower, said = Follower(store), None
    with server.serving(local_folder(store)):
        while True:
            try:
                follower.catch_up()
            except Exception as error:  # the store or MLflow, and the next look may get through
                if said != (problem := explain(error, None)):
                    say(f"MLflow is behind the store ({(said := problem)}).")
            server.wait(_SECONDS_BETWEEN_LOOKS)
