"""A folder for each domain, which holds either class folders or splits of class folders."""

from collections import Counter
from collections.abc import Sequence

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.folders import (
    Classes,
    ImageFolder,
    check_no_packed_test_set,
    labelled,
    repeated_subfolders,
    tidy_classes,
)
from clsweep.data.formats.splits import REST, Role, best_split, given_names, holds_a_pair, matches, role_of
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, ask, key_line, note_strays, note_unclassed, reachable, some_of
from clsweep.data.raw import RawDataset, Rows, in_counting_order
from clsweep.errors import InputError

_LAYOUTS = "The layout is DOMAIN/SPLIT/CLASS/image or DOMAIN/CLASS/image. For one domain, set dataset.name to folder."


def read_domains(files: Sequence[File], settings: FromFiles, notes: Notes, test_share: float | None) -> RawDataset:
    files = reachable(files, settings, notes)
    note_strays((file for file in files if not file.is_image), "an image", notes)
    top = ImageFolder.of(files).unwrapped().folders
    domains = {
        name: _splits_of(name, top[name], settings) for name in sorted(top, key=in_counting_order) if top[name].folders
    }
    if len(domains) < 2 or (holds_a_pair(top) and all(map(role_of, top))):
        raise InputError(f"It needs two domains or more, and would have {some_of(domains) or 'none'}. {_LAYOUTS}")
    names = {name for splits in domains.values() for name in splits}
    for wanted in (each for key in given_names(settings) for each in key.split("+")):
        if not any(matches(wanted, name) for name in names):
            raise InputError(f"No domain has the split {wanted!r}. They have {some_of(names - {REST}) or 'none'}.")
    every_split = [classes for splits in domains.values() for classes in splits.values()]
    note_unclassed(files, (image for classes in every_split for _, image in labelled(classes)), notes)
    tidy_classes(every_split, notes)

    train, test, unused = {}, {}, []
    for domain, splits in domains.items():
        tested = _chosen("test", settings.test_split, list(splits), domain)
        trained = _chosen("train", settings.train_split, [name for name in splits if name not in tested], domain)
        train[domain], test[domain] = ([row for n in each for row in labelled(splits[n])] for each in (trained, tested))
        unused += [f"{domain}/{name}" for name in splits if name not in (*trained, *tested)]
    if unused:
        notes.append(f"Left out: {some_of(unused, 50)}. To use them, set dataset.train_split or dataset.test_split.")
    classes = {domain: {name for name, _ in train[domain] + test[domain]} for domain in domains}
    counts = Counter(name for own in classes.values() for name in own)
    if apart := [domain for domain, own in classes.items() if own and all(counts[name] == 1 for name in own)]:
        notes.append(f"No class of {some_of(apart)} is in another domain. If they are the same, spell them alike.")

    is_tested = any(test.values())
    if undivided := frozenset(name for name in domains if train[name] and (REST in domains[name] or not is_tested)):
        check_no_packed_test_set(files, settings)
    kinds = {
        "Tested on their own test folders": [name for name in train if train[name] and test[name]],
        "Tested on dataset.test_share of their images": list(undivided),
        "Only trained on": [name for name in train if train[name] and not test[name] and name not in undivided],
        "Only tested on": [name for name in train if test[name] and not train[name]],
    }
    notes.summary = " ".join(f"{kind}: {some_of(each, 50)}." for kind, each in kinds.items() if each)
    test_rows = Rows.of_domains(test) if is_tested else None
    return RawDataset(Rows.of_domains(train), test_rows, test_share=test_share, undivided=undivided)


def _splits_of(domain: str, folder: ImageFolder, settings: FromFiles) -> dict[str, Classes]:
    """A split holds folders. One that holds only images may be a class, as `train` is in DomainNet."""
    keys, below = given_names(settings), {name for each in folder.descendants() for name in each.folders}
    names = {name for name in below if role_of(name) or any(matches(key, name) for key in keys)}
    inner = folder.unwrapped(stop_at=names).folders
    has_splits = any(inner[name].folders for name in names & inner.keys())
    flat = {name for name in inner if not inner[name].folders}
    if flat - names if has_splits else holds_a_pair(inner) and inner.keys() <= names:
        raise InputError(f"In the domain {domain!r}, {some_of(inner)} are neither splits nor classes. {_LAYOUTS}")
    if has_splits:
        return {name: dict(each.unwrapped().folders) for name, each in inner.items() if each.folders}
    if settings.train_split != REST and (repeated := repeated_subfolders(inner.values())):
        cause = f"In the domain {domain!r}, {some_of(inner)} hold {some_of(repeated)}, and either could be the classes."
        lines = [key_line("train_split", name, "and set dataset.test_split too") for name in inner]
        raise ask(cause, key_line("train_split", REST, f"the classes are {some_of(inner, 3)}"), *lines)
    return {REST: dict(inner)}


def _chosen(role: Role, key: str, names: list[str], domain: str) -> list[str]:
    if REST in names:
        return names if role == "train" else []
    if key not in ("auto", REST):
        return [name for name in names if key != "none" and matches(key, name)]
    return best_split(role, names, lambda _: True, f" of {domain!r}")
