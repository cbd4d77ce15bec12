"""A source's images as a tree of folders."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from clsweep.data.io.files import File


@dataclass
class Folder:
    """Only images, and the folders that lead to some."""

    images: list[File] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, files: Iterable[File]) -> "Folder":
        root = cls()
        for file in files:
            if file.is_image:
                folder = root
                for name in file.parts[:-1]:
                    folder = folder.folders.setdefault(name, cls())
                folder.images.append(file)
        return root

    def unwrapped(self, stop_at: Container[str] = ()) -> "Folder":
        """The first folder that matters: archives tend to wrap their content in a folder or two."""
        if len(self.folders) == 1:
            [(name, inner)] = self.folders.items()
            if inner.folders and name not in stop_at:
                return inner.unwrapped(stop_at)
        return self

    def child(self, name: str) -> "Folder | None":
        return next((folder for own, folder in self.folders.items() if own.lower() == name), None)

    def descendants(self) -> Iterator["Folder"]:
        """This folder first."""
        yield self
        for folder in self.folders.values():
            yield from folder.descendants()

    def all_images(self) -> list[File]:
        return [image for folder in self.descendants() for image in folder.images]
