"""A folder for each domain, which holds either class folders or splits of class folders."""

from collections.abc import Sequence

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats.folders import Labelled, labelled, leave_out_unlabelled, note_unclassed
from clsweep.data.formats.layouts import Classes
from clsweep.data.formats.split_names import Role, holds_a_pair, role_of
from clsweep.data.formats.splits import REST, best_split, given_names, matches
from clsweep.data.formats.tree import Folder
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, check_no_packed_test_set, note_strays, reachable, some_of
from clsweep.data.raw import RawDataset, Rows, in_counting_order
from clsweep.errors import InputError

_LAYOUTS = "The layout is DOMAIN/train/CLASS/image and DOMAIN/test/CLASS/image, or DOMAIN/CLASS/image."


def read_domains(files: Sequence[File], settings: FromFiles, notes: Notes, test_share: float | None) -> RawDataset:
    files = reachable(files, settings, notes)
    note_strays((file for file in files if not file.is_image), "an image", notes)
    domains = {name: _splits_of(name, folder, settings) for name, folder in _domain_folders(files).items()}
    _check_keys_name_splits(domains, settings)
    every_split = [classes for splits in domains.values() for classes in splits.values()]
    note_unclassed(files, (image for classes in every_split for _, image in labelled(classes)), notes)
    leave_out_unlabelled(every_split, notes)
    _note_subfolders(every_split, notes)

    train, test, unused = dict[str, Labelled](), dict[str, Labelled](), []
    for domain, splits in domains.items():
        held = _chosen("held out", settings.test_split, list(splits), domain)
        trained = _chosen("train", settings.train_split, [name for name in splits if name not in held], domain)
        train[domain], test[domain] = (
            [row for name in names for row in labelled(splits[name])] for names in (trained, held)
        )
        unused += [f"{domain}/{name}" for name in splits if name not in (*trained, *held)]
    if unused:
        notes.append(f"Left out: {some_of(unused, 50)}. To use them, set dataset.train_split or dataset.test_split.")

    has_a_test_set = any(test.values())
    undivided = {name for name, splits in domains.items() if train[name] and (REST in splits or not has_a_test_set)}
    if undivided:
        check_no_packed_test_set(files, settings)
    notes.summary = _summary(train, test, undivided)
    _note_classes_of_one_domain({name: train[name] + test[name] for name in domains}, notes)
    test_rows = Rows.of_domains(test) if has_a_test_set else None
    return RawDataset(Rows.of_domains(train), test_rows, test_share=test_share, undivided=frozenset(undivided))


def _domain_folders(files: Sequence[File]) -> dict[str, Folder]:
    found = Folder.of(files).unwrapped().folders
    if holds_a_pair(found) and all(map(role_of, found)):
        raise InputError(
            f"Its domains would be {some_of(found)}. {_LAYOUTS} For one domain, set dataset.name to folder."
        )
    domains = {name: found[name] for name in sorted(found, key=in_counting_order) if found[name].folders}
    if len(domains) < 2:
        raise InputError(
            f"It needs two domains or more, but has {some_of(domains) or 'none'}. {_LAYOUTS} For one domain, set"
            " dataset.name to folder."
        )
    return domains


def _splits_of(domain: str, folder: Folder, settings: FromFiles) -> dict[str, Classes]:
    """A split holds folders. One that holds only images may be a class, as `train` is in DomainNet."""

    def says_split(name: str) -> bool:
        return bool(role_of(name)) or any(matches(key, name) for key in given_names(settings))

    names = {name for each in folder.descendants() for name in each.folders if says_split(name)}
    inner = folder.unwrapped(stop_at=names).folders
    splits = [name for name in inner if name in names and inner[name].folders]
    if not splits:
        if holds_a_pair(inner) and inner.keys() <= names:
            raise InputError(f"In the domain {some_of([domain])}, {some_of(inner)} hold no class folders. {_LAYOUTS}")
        return {REST: dict(inner)}
    if beside := [name for name in inner if name not in names and not inner[name].folders]:
        raise InputError(
            f"The domain {some_of([domain])} has both splits, {some_of(splits)}, and classes, {some_of(beside)}."
            f" {_LAYOUTS}"
        )
    return {name: dict(each.unwrapped().folders) for name, each in inner.items() if each.folders}


def _chosen(role: Role, key: str, names: list[str], domain: str) -> list[str]:
    if REST in names:
        return names if role == "train" else []
    if key != "auto":
        return [name for name in names if key != "none" and matches(key, name)]
    paths = {f"{domain}/{name}": name for name in names}
    return [paths[path] for path in best_split(role, paths, lambda _: True)]


def _check_keys_name_splits(domains: dict[str, dict[str, Classes]], settings: FromFiles) -> None:
    names = {name for splits in domains.values() for name in splits} - {REST}
    for wanted in (each for key in given_names(settings) for each in key.split("+")):
        if not any(matches(wanted, name) for name in names):
            raise InputError(f"No domain has the split {some_of([wanted])}. They have {some_of(names) or 'no splits'}.")


def _note_subfolders(splits: list[Classes], notes: Notes) -> None:
    if pooled := {f"{name}/{sub}" for classes in splits for name, folder in classes.items() for sub in folder.folders}:
        notes.append(
            f"The subfolders {some_of(pooled)} count as the class that they lie in. If they are the classes, name"
            " the folders above them in dataset.train_split and dataset.test_split."
        )


def _note_classes_of_one_domain(domains: dict[str, Labelled], notes: Notes) -> None:
    """A domain may lack a class, but one that shares none has most likely spelled them another way."""
    classes = {domain: {name for name, _ in rows} for domain, rows in domains.items() if rows}
    others = {domain: set[str]().union(*(classes[each] for each in classes if each != domain)) for domain in classes}
    if apart := [domain for domain in classes if not classes[domain] & others[domain]]:
        notes.append(
            f"No class of {some_of(apart)} is in another domain. If they are the same classes, spell them alike."
        )


def _summary(train: dict[str, Labelled], test: dict[str, Labelled], undivided: set[str]) -> str:
    kinds = {
        "Tested on their own test folders": [name for name in train if train[name] and test[name]],
        "Tested on dataset.test_share of their images": list(undivided),
        "Only trained on": [name for name in train if train[name] and not test[name] and name not in undivided],
        "Only tested on": [name for name in train if test[name] and not train[name]],
    }
    return " ".join(f"{kind}: {some_of(names, 50)}." for kind, names in kinds.items() if names)
