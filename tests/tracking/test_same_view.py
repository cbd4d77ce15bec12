"""Live logging, `sync` into an empty database and `sync` of a copied store all show the same."""

import threading
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from clsweep.cli.tracking import fill_mlflow
from clsweep.store.files import Store
from clsweep.tracking.location import connect
from clsweep.tracking.sync import StoreSync
from tests.servers import mlflow_server, s3_store
from tests.store.lab import command
from tests.tracking.kit import SEARCH, TABLE, at_each_event, drive, experiment, killed, rebuilt, runs_in, shown

pytestmark = pytest.mark.slow


class Step(NamedTuple):
    file: str
    overrides: tuple = ()
    fresh: bool = False
    #: The event at which it is cut short, and whether that is by a kill.
    ends_at: int = 0
    is_killed: bool = False


STEPS = st.builds(
    Step,
    st.sampled_from(["a/config.yaml", "b/config.yaml", "search.yaml"]),
    st.sampled_from([(), ("learner.alpha=0.2",), ("seeds=[2]",), ("learner.gamma=1e38", "learner.margin=1e-38")]),
    st.booleans(),
    st.sampled_from([0, 0, 2, 5, 9]),
    st.booleans(),
)


def take(step, folder, store, uri=None):
    """With a `ui` beside it, which looks in now and then."""
    ui, earlier = StoreSync(store, uri), threading.enumerate()

    def look_in(_, number):
        if number % 5 == 2:
            list(ui.update())
        if number == step.ends_at:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.enter_context(at_each_event(look_in))
        if step.is_killed:
            stack.enter_context(killed())
        drive(folder / step.file, store, *step.overrides, fresh=step.fresh, mlflow=uri)
    if step.is_killed or step.ends_at:  # neither waits for MLflow
        for thread in (each for each in threading.enumerate() if each.name == "mlflow" and each not in earlier):
            thread.join()
        list(ui.update())


def write_files(world, folder):
    experiment(world, folder / "a/config.yaml")
    experiment(world, folder / "b/config.yaml", {"tables": {"rates": {"grid": {"train.lr": [0.01, 1e37]}}}})
    experiment(world, folder / "search.yaml", SEARCH)
    return folder


def copy_of(store, target, *options):
    command("store", "copy", store, target, *options)
    return Store(target)


@settings(max_examples=4, phases=[Phase.explicit, Phase.generate])
@given(st.lists(STEPS, min_size=1, max_size=3))
@example([Step("search.yaml", ends_at=5, is_killed=True), Step("search.yaml")])
@example([Step("a/config.yaml", ends_at=2), Step("b/config.yaml"), Step("a/config.yaml", fresh=True)])
def test_after_any_commands(world, tmp_path_factory, steps):
    folder, store = write_files(world, tmp_path_factory.mktemp("steps")), world.store()
    for step in steps:
        take(step, folder, store)
    live = shown(store)
    assert len(live) == len({step.file for step in steps})
    assert rebuilt(store) == live
    assert rebuilt(copy_of(store, folder / "copy")) == live


@pytest.mark.servers
def test_on_a_server_with_an_s3_store_and_two_users(world, tmp_path, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    ours, own = s3_store(s3_endpoint), world.store()
    write_files(world, tmp_path)
    with mlflow_server(tmp_path) as uri:
        monkeypatch.setenv("LOGNAME", "ann")
        take(Step("search.yaml", ends_at=5), tmp_path, ours, uri)
        drive(tmp_path / "a/config.yaml", ours, mlflow=uri.removeprefix("http://"))
        client = connect(ours, uri)
        anns = {run.info.run_id for run in runs_in(client, "config").values()}

        monkeypatch.setenv("LOGNAME", "bob")  # he finishes her search, and runs the same table in a store of his own
        drive(tmp_path / "search.yaml", ours, mlflow=uri)
        drive(experiment(world, tmp_path / "mine/config.yaml", TABLE), own, mlflow=uri)
        live = shown(ours, uri, ["config", "search"])
        assert set(shown(own, uri)) == {"config", "search", "config (bob, mine)"}
        assert {run["tags"]["mlflow.user"] for run in live["search"].values()} == {"ann", "bob"}

        copy = copy_of(ours, tmp_path / "copy")
        for store in (copy, own, ours):
            fill_mlflow(store, uri)
        assert shown(ours, uri, ["config", "search"]) == live
        assert len(shown(own, uri)) == 3

        drive(tmp_path / "a/config.yaml", copy, fresh=True)  # the copy goes its own way, and so does the original
        drive(tmp_path / "a/config.yaml", ours, mlflow=uri)
        fill_mlflow(copy, uri)
        assert {run.info.run_id for run in runs_in(client, "config").values()} == anns
        assert shown(copy, uri, ["config (ann, a)"])["config (ann, a)"] == shown(copy)["config"]
        fill_mlflow(ours, uri)  # a description names the store that wrote it last
        live = shown(ours, uri, ["config", "search"])
    fill_mlflow(ours, None)
    assert shown(ours) == live
    assert rebuilt(copy)["search"] == live["search"]
