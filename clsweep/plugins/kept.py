"""Users' code in the store, so that a run can be repeated, and can predict, once its folder is gone.

code/HASH.json       the modules of the code with one identity
code/first.json      for each identity of the first release whose runs were found here, the code's present identity
"""

from clsweep.errors import StoreError
from clsweep.plugins.code import Code
from clsweep.settings import digest
from clsweep.store.files import Store

FIRST_IDENTITIES = "code/first.json"


def keep(store: Store, code: Code) -> None:
    if not store.exists(path := _path(code.identity)):
        store.write(path, {"kind": code.kind, "modules": code.modules})


def fetch(store: Store, identity: str, name: str) -> Code | None:
    """The code that a result names, under the name that its run gave it."""
    identity = first_identities(store).get(identity, identity)
    record = store.read(_path(identity))
    if record is None:
        return None
    code = Code(record["kind"], name, tuple((path, text) for path, text in record["modules"]))
    if code.identity != identity or any(path.startswith("/") or ".." in path.split("/") for path, _ in code.modules):
        raise StoreError(f"{store}/{_path(identity)} is not the code that it is named after.")
    return code


def first_identities(store: Store) -> dict[str, str]:
    return dict((store.read(FIRST_IDENTITIES) or {}).get("identities", {}))


def note_first_identity(store: Store, first: str, code: Code) -> None:
    """Its runs are then still found after a comment has changed."""
    known = first_identities(store)
    if first not in known:
        keep(store, code)
        store.write(FIRST_IDENTITIES, {"identities": known | {first: code.identity}})


def _path(identity: str) -> str:
    return f"code/{digest(identity)}.json"
