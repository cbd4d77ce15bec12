"""An address at which no Ray listens ends the command."""

import socket

import pytest

from clsweep.backends.ray import session as ray_session
from clsweep.errors import InputError


@pytest.mark.timeout(120)
@pytest.mark.parametrize("is_remembered", [False, True], ids=["given", "auto"])
def test_a_port_that_nothing_listens_on_is_given_up_with_the_cause(monkeypatch, is_remembered):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray reads it once, as it is imported
    monkeypatch.setattr(ray_session, "SECONDS_TO_LISTEN", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{deaf.getsockname()[1]}")
        session = ray_session.ray_session("auto" if is_remembered else address)
        with pytest.raises(InputError, match=rf"nothing answers at {address} .*refused"), session:
            pass
