import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from clsweep import cli
from clsweep.errors import StoreError
from clsweep.store.files import Store, redact

PASSWORDS = st.lists(st.sampled_from(["QZ", "7", *"/?#@:&=+%"]), min_size=1).map("".join)


@given(PASSWORDS, st.sampled_from(["sftp", "simplecache::s3", "zip://in/a::https"]), st.sampled_from(["", "?"]))
def test_no_password_or_query_is_shown_whatever_it_holds(password, scheme, query):
    shown = redact(f"{scheme}://me:{password}@host/path{query and f'?sig={password}'}")
    assert shown in (f"{scheme}://host/path", f"{scheme}://***")
    assert "host/path" in shown or "?" in password or (query and "@" in password)


@pytest.mark.parametrize(
    "url",
    [
        "s3://bucket/me@lab/store",
        "hf://datasets/owner/name@main/list.csv",
        "abfs://container@account.dfs.core.windows.net/store",
        "http://127.0.0.1:8000/icon@2x.png",
        "zip://images::s3://bucket/all.zip",
        "/data/what?/me@lab",
    ],
)
def test_a_place_with_no_credentials_is_shown_whole(url):
    assert redact(url) == url


@pytest.mark.parametrize(
    "options",
    [
        {"passphrase": "QZ QZ"},
        {"headers": {"Authorization": "Bearer QZ"}},
        {"client_kwargs": {"proxies": ["http://me:QZ/1@proxy"]}},
        {"anything": b"QZ\n"},
    ],
    ids=str,
)
def test_a_librarys_message_gives_no_option_away(options, monkeypatch):
    def refuse(*_, **__):
        raise OSError(f"denied with {options}, that is QZ, at https://host/a?sig=XJ")

    monkeypatch.setattr(MemoryFileSystem, "cat_file", refuse)
    with pytest.raises(StoreError, match="denied with") as caught:
        Store("memory://secrets", options).read("a.json")
    assert "QZ" not in str(caught.value)
    assert "XJ" not in str(caught.value)


@pytest.mark.parametrize("line", ["dataset: {name: 'URL'}", "'URL': 1", "train: {lr: 'URL'}"])
def test_a_url_in_the_wrong_place_is_not_echoed_whole(tmp_path, monkeypatch, capsys, line):
    (tmp_path / "e.yaml").write_text(line.replace("URL", "s3://me:QZ@b/k?t=QZ"))
    monkeypatch.setattr("sys.argv", ["clsweep", "plan", str(tmp_path / "e.yaml")])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(cli, "leave_threads_behind", lambda _: None)
    monkeypatch.setattr(cli, "torch_environment", dict)
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    said = capsys.readouterr().err
    assert "s3://b/k" in said and "qz" not in said.lower()
