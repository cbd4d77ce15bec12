"""Users' code in the store, so that a run can be repeated, and can predict, once its folder is gone.

code/HASH.json   the modules of the code with one identity
"""

from contextlib import suppress

from clsweep.plugins.code import Code
from clsweep.settings import digest
from clsweep.store.files import DamagedFile, Store


def save_code(store: Store, code: Code) -> None:
    if store.read(path := code_path(code.identity)) is None:
        store.write(path, {"kind": code.kind, "modules": code.modules})


def load_code(store: Store, identity: str, name: str) -> Code | None:
    """The code that a result names, under the name that its run gave it. None of it is run."""
    record = store.read(code_path(identity))
    if record is None:
        return None
    with suppress(KeyError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError, MemoryError):
        code = Code(record["kind"], name, tuple((path, text) for path, text in record["modules"]))
        if code.identity == identity and all(_is_a_module_below(path) for path, _ in code.modules):
            return code
    raise DamagedFile.at(store, code_path(identity), "is not the code that it is named after")


def _is_a_module_below(path: str) -> bool:
    return path.endswith(".py") and {"", ".", ".."}.isdisjoint(path.split("/"))


def code_path(identity: str) -> str:
    return f"code/{digest(identity)}.json"
