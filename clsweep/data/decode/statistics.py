"""What a pass over a source's images has shown: which are unreadable, how deep they are, and which came out black."""

from collections.abc import Iterable, Iterator

import numpy as np

from clsweep.data.decode.images import Decoded
from clsweep.data.decode.levels import Levels, Span, full_scale, levels_for
from clsweep.data.notes import Notes, printable, some_of
from clsweep.errors import InputError, counted

#: An image is nearly black if less than a hundredth of it is brighter than this.
_DARK = 24
_SHARE_OF_DARK_IMAGES_TO_NOTE = 0.1
_SHARE_OF_THE_SCALE_TO_NOTE = 0.25


class ImageStatistics:
    def __init__(self) -> None:
        #: The cause, by the image's place.
        self.failures: dict[str, str] = {}
        self._values: dict[str, Span] = {}
        self._own_levels: set[tuple[str, Span]] = set()
        self._seen, self._dark, self._first_dark = 0, 0, ""

    def watch(self, images: Iterable[Decoded]) -> Iterator[np.ndarray]:
        for image in images:
            self._add(image)
            yield image.pixels

    def levels(self) -> Levels:
        return {depth: levels_for(depth, values) for depth, values in self._values.items()}

    @property
    def had_one_scale(self) -> bool:
        """Whether each deep image, scaled by its own values, came out as it would by those of all."""
        return self._own_levels == set(self.levels().items())

    def refusal(self) -> InputError:
        causes = "".join(f"\n  {printable(cause)}" for cause in self.failures.values())
        return InputError(
            f"{counted(len(self.failures), 'image')} cannot be read. Replace what is listed here, or set"
            f" dataset.skip_unreadable to true to go on without it.{causes}"
        )

    def note_skipped(self, notes: Notes) -> None:
        notes.append(
            f"Left out: {counted(len(self.failures), 'unreadable image')}: {some_of(self.failures, 50)}."
            " To see every name and cause, set dataset.skip_unreadable to false."
        )

    def note_levels(self, notes: Notes) -> None:
        for depth, (black, white) in self.levels().items():
            low, high = self._values[depth]
            is_faint = high - low < _SHARE_OF_THE_SCALE_TO_NOTE * (white - black)
            if is_faint or (black, white) != full_scale(depth):
                effect = ", so they came out nearly black or flat" if is_faint else ""
                notes.append(
                    f"Its {depth} images hold values from {low:g} to {high:g}. {black:g} became black and {white:g}"
                    f" white{effect}. For another scale, set dataset.black_level and dataset.white_level."
                )

    def note_darkness(self, notes: Notes) -> None:
        if self._dark > _SHARE_OF_DARK_IMAGES_TO_NOTE * self._seen:
            advice = "lower dataset.white_level" if self._values else "save them brighter, with 8 bits a colour"
            example = f", such as {some_of([self._first_dark])}" if self._first_dark else ""
            notes.append(
                f"{self._dark:,} of its {self._seen:,} images came out nearly black{example}. Look at them with"
                f" `clsweep data show`, and if they are too dark, {advice}."
            )

    def _add(self, image: Decoded) -> None:
        if image.failure:
            self.failures[image.place] = image.failure
            return
        self._seen += 1
        if 100 * np.count_nonzero(image.pixels > _DARK) < image.pixels.size:
            self._dark, self._first_dark = self._dark + 1, self._first_dark or image.place
        if image.deep:
            depth, values = image.deep
            before = self._values.get(depth, values)
            self._values[depth] = Span(min(before.low, values.low), max(before.high, values.high))
            self._own_levels.add((depth, levels_for(depth, values)))
