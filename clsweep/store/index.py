"""A sweep's results in one file, since a remote store takes a request for each.

It is only a cache. An entry counts while the listing shows the very file that it was copied from.
"""

from collections.abc import Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

from clsweep.errors import StoreError
from clsweep.store.files import Record, Store
from clsweep.store.results import Results

#: Fewer results are read as quickly one by one.
FEWEST_INDEXED = 100
#: What this process has read beyond the index. A command looks several times, and `status --watch` again and again.
_read = WeakKeyDictionary[Store, dict[str, Record]]()


def read_results(store: Store, sweep: str, versions: Mapping[str, str], update: bool = False) -> dict[str, Record]:
    """The results of finished runs, by id, less those that are damaged.

    Args:
        store: Where they lie.
        sweep: The sweep's key.
        versions: For each id, its version in `Outcomes.done`.
        update: Bring the index up to date as well.
    """
    if store.is_local or len(versions) < FEWEST_INDEXED:
        return Results(store).results(versions)
    path, entries = f"indexes/{sweep}.json", dict[str, Record]()
    with suppress(StoreError):  # the results themselves may be whole
        entries = (store.read(path) or {}).get("results", {})
    names, read = {key: f"{key}@{version}" for key, version in versions.items()}, _read.setdefault(store, {})
    lacking = Results(store).results(key for key, name in names.items() if name not in entries and name not in read)
    read |= {names[key]: result for key, result in lacking.items()}
    results = {key: result for key, name in names.items() if (result := entries.get(name) or read.get(name))}
    if update and any(names[key] not in entries for key in results):
        store.write(path, {"results": {names[key]: result for key, result in results.items()}})
    return results
