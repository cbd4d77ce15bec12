"""Images in folders. A layout such as `split/class` says what each level of the folders is."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import chain, groupby

from clsweep.data.base_settings import FromFiles
from clsweep.data.formats import splits
from clsweep.data.formats.splits import REST, Parts, Sample, holds_a_pair, is_plain, is_plain_test, role_of
from clsweep.data.io.files import File
from clsweep.data.notes import Notes, ask, key_line, note_unclassed, some_of
from clsweep.data.raw import RawDataset, in_counting_order
from clsweep.errors import InputError

_UNLABELLED = re.compile(r"(unlabell?ed|unsup|unsupervised)[\W_]*(data|sets?|images?|imgs?)?[\W\d_]*", re.IGNORECASE)
_DOMAINS = "The layout is DOMAIN/SPLIT/CLASS/image or DOMAIN/CLASS/image. For one domain, set dataset.name to folder."


class _Listing:
    """A source's images, each with its folders, less those that only wrap another."""

    def __init__(self, files: Sequence[File], settings: FromFiles, notes: Notes) -> None:
        images = sorted(splits.data_files(files, "an image", settings, notes), key=lambda image: image.parts[:-1])
        children = defaultdict[Parts, set[str]](set)
        for path in {image.parts[:depth] for image in images for depth in range(1, len(image.parts))}:
            children[path[:-1]].add(path[-1])
        if not children:
            advice = "For Parquet files, set dataset.name to parquet. To read an archive, name it as the source"
            raise InputError(f"It holds no images in class folders. {advice}.")
        self.images, self.notes, self.named = images, notes, splits.named_splits({*chain(*children.values())}, settings)
        known = {name for names in children.values() if len(names) > 1 for name in names}

        @cache
        def unwrapped(path: Parts) -> Parts:
            above, name = unwrapped(path[:-1]) if path[1:] else (), path[-1]
            # A lone folder may yet be a class's only split, or a split's only class.
            matters = above and (name in known or (role_of(name) and not any(map(role_of, above))))
            is_lone = len(children[path[:-1]]) == 1 and path in children
            return above if is_lone and (name in above or not (matters or name in self.named)) else (*above, name)

        self.rows = [(image, path) for image in images if image.parts[1:] and (path := unwrapped(image.parts[:-1]))]
        self.inner = _inner(path for _, path in self.rows)

    def samples(self, layouts: dict[str, str], *, needs_split: bool = False, tidies: bool = True) -> list[Sample]:
        """By the layout of each first folder. Only a split that has no classes at all keeps its unlabelled images."""
        found = []
        for image, path in self.rows:
            level = dict(zip(layouts[path[0]].split("/"), path, strict=False))
            label, split, domain = level.get("class", ""), level.get("split", REST), level.get("domain", "")
            is_loose = (needs_split and split == REST) or (tidies and _UNLABELLED.fullmatch(label))
            if (label and not is_loose) or layouts[path[0]] == "split":
                found.append(Sample(label, split, image, domain, subfolders=path[len(level) :]))
        note_unclassed(self.images, (each.image for each in found), self.notes)
        return found


def read_folders(files: Sequence[File], settings: FromFiles, notes: Notes, order: Sequence[str] = ()) -> RawDataset:
    listing, given = _Listing(files, settings, notes), getattr(settings, "layout", "auto")
    inner, below = listing.inner, {*chain(*listing.inner.values())}
    layouts = dict.fromkeys(inner, layout := _layout_of(inner, listing.named, settings) if given == "auto" else given)
    known = {name for names in inner.values() if len(names) > 1 for name in names}
    for name in inner if layout == "split/class" else ():
        if settings.train_split == REST and not (is_plain_test(name) or name in listing.named):
            layouts[name] = "class"
        elif not inner[name] & known - {name}:  # a split without labels is flat, or has one folder such as `images`
            layouts[name] = "split"
    needs_split = layout == "class/split" and "train" in map(role_of, below)
    samples = listing.samples(layouts, needs_split=needs_split, tidies=given == "auto")
    if layout == "class" and given == "auto":
        names, labels = [each.image.parts[-1:] for each in samples], [each.label for each in samples]
        shown = splits.shown_by_paths(names, labels, settings, notes)
        samples = [each._replace(split=split) for each, split in zip(samples, shown, strict=False)] or samples
    train, test = splits.divide(samples, settings, notes, gaps=[""])
    if given == "auto" and _is_doubtful(_classes_and_subfolders(train + test, notes), layout):
        raise ask(
            f"Its folders are {some_of(inner)}, with {some_of(below) or 'images'} in them. Nothing says which are"
            " classes and which are splits. If one of them is the whole data set, name that as the source. A layout"
            " that is not below needs a list of paths and labels.",
            key_line("layout", "class", f"the classes are {some_of(inner, 3)}, and there are no splits"),
            key_line("layout", "split/class", "those are the splits"),
            key_line("layout", "class/split", "those are the classes, with the splits in them"),
            key_line("train_split", REST, "the classes lie beside the test folder"),
        )
    return splits.dataset_of(train, test, order)


def read_domains(files: Sequence[File], settings: FromFiles, notes: Notes, test_share: float | None) -> RawDataset:
    """A folder for each domain, which holds either class folders or splits of class folders."""
    listing = _Listing(files, settings, notes)
    domains = [name for name in listing.inner if listing.inner[name]]
    if len(domains) < 2 or (holds_a_pair(domains) and all(map(role_of, domains))):
        raise InputError(f"It needs two domains or more, and would have {some_of(domains) or 'none'}. {_DOMAINS}")
    below = {name: {path[1:] for _, path in own} - {()} for name, own in groupby(listing.rows, lambda row: row[1][0])}
    samples = listing.samples({name: _layout_of_domain(name, below[name], listing.named, settings) for name in below})
    samples.sort(key=lambda each: in_counting_order(each.domain))
    splits.check_split_keys({each.split for each in samples}, settings)
    roles: dict[tuple[str, str], str] = {}
    for domain, names in _inner((each.domain, each.split) for each in samples).items():
        tested = splits.pick("test", settings.test_split, names)
        trained = names & {REST} or splits.pick("train", settings.train_split, names.difference(tested))
        roles |= {(domain, name): "train" if name in trained else "test" * (name in tested) for name in names}
    if unused := ["/".join(folder) for folder, role in roles.items() if not role]:
        notes.append(f"Left out: {some_of(unused, 50)}. To use them, set dataset.train_split or dataset.test_split.")
    train, test = ([each for each in samples if roles[each.domain, each.split] == role] for role in ("train", "test"))
    _classes_and_subfolders(train + test, notes)
    classes = _inner((each.domain, each.label) for each in train + test)
    counts = Counter(chain(*classes.values()))
    if apart := [domain for domain, own in classes.items() if all(counts[name] == 1 for name in own)]:
        notes.append(f"No class of {some_of(apart)} is in another domain. If they are the same, spell them alike.")
    undivided = frozenset(each.domain for each in train if each.split == REST or not test)
    notes.summary = f"Tested on dataset.test_share of their images: {some_of(undivided, 50) or 'no domains'}."
    return splits.dataset_of(train, test, test_share=test_share, undivided=undivided)


def are_named_like_splits(names: Collection[str]) -> bool:
    """As `cat_train` and `cat_test` are, or `cat` and `cat_test`."""
    rests = (name.replace(other, "", 1) for name in filter(role_of, names) for other in names if other in name)
    return any(map(is_plain, rests)) or (holds_a_pair(names) and all(map(role_of, names)))


def _layout_of(inner: dict[str, set[str]], named: set[str], settings: FromFiles) -> str:
    """The level that has the names of splits is the splits. If none has, the first level is the classes."""
    if named or settings.train_split == REST:
        return "class/split" if named and named.isdisjoint(inner) else "split/class"
    nested = [name for name in inner if inner[name]]
    are_divided = all(holds_a_pair(inner[name]) or any(map(is_plain_test, inner[name])) for name in nested)
    if len(nested) > 1 and are_divided and not (holds_a_pair(nested) and all(map(role_of, nested))):
        return "class/split"
    trains = [name for name in inner if role_of(name) == "train" and len(inner[name]) > 1]
    has_test = (settings.test_split != "auto" or "test" in map(role_of, inner)) and any(map(is_plain, trains))
    return "split/class" if has_test or (trains and holds_a_pair(inner)) else "class"


def _layout_of_domain(domain: str, paths: set[Parts], named: set[str], settings: FromFiles) -> str:
    """A split holds folders. One that holds only images may be a class, as `train` is in DomainNet."""
    inner = _inner(paths)
    names = {name for name in inner if role_of(name) or name in named}
    if any(map(inner.get, names)) and all(map(inner.get, inner.keys() - names)):
        return "domain/split/class"
    if settings.train_split != REST and (any(map(inner.get, names)) or _is_doubtful(paths, "class")):
        cause = f"In the domain {domain!r}, {some_of(inner)} could be classes or splits. {_DOMAINS}"
        lines = [key_line("train_split", name, "and set dataset.test_split too") for name in inner if inner[name]]
        raise ask(cause, key_line("train_split", REST, "they are the classes"), *lines)
    return "domain/class"


def _classes_and_subfolders(samples: list[Sample], notes: Notes) -> set[Parts]:
    paths = {(each.label, *each.subfolders) for each in samples}
    inner = _inner((*path, "") for path in paths)
    if pooled := [f"{name}/{sub}" for name, subs in inner.items() if len(subs) > 1 for sub in subs if sub]:
        notes.append(f"The subfolders {some_of(pooled)} count as the class that they lie in.")
    return paths


def _is_doubtful(paths: set[Parts], layout: str) -> bool:
    """Whether there may be splits among these classes or in them, or classes in them."""
    inner, below = _inner(paths), _inner((path[0], name) for path in paths for name in path[1:])
    copies = sum(inner[name] >= inner.keys() - {name} for name in inner)  # of the whole data set
    if are_named_like_splits(inner) or any(map(holds_a_pair, below.values())) or 0 < copies < len(inner) - 1:
        return True
    has_test = any(map(is_plain_test, chain(inner, *inner.values())))
    if layout == "class" and (has_test or any(role_of(name) and len(inner[name]) > 1 for name in inner)):
        return True
    # Classes that hold no images themselves may share two subfolders or more, which could be the classes.
    counts = Counter(chain(*(names for name, names in inner.items() if (name,) not in paths)))
    return layout != "split/class" and sum(count > 1 for count in counts.values()) > 1


def _inner(paths: Iterable[Parts]) -> dict[str, set[str]]:
    """The first folders, and those in each."""
    inner: dict[str, set[str]] = {}
    for path in paths:
        inner.setdefault(path[0], set()).update(path[1:2])
    return inner
