"""A few images of each class and split, as they are stored."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from clsweep.data.images import Images
from clsweep.report.figures.canvas import Canvas
from clsweep.report.figures.chart import Chart

#: Images of each class.
_TRAIN, _TEST = 6, 3
_CLASSES_A_COLUMN, _MOST_COLUMNS = 25, 4
_TILE_PIXELS, _GAP_PIXELS, _TILE_INCHES = 72, 4, 0.45
_PITCH = _TILE_PIXELS + _GAP_PIXELS


def contact_sheet(class_names: list[str], train: Images, test: Images) -> Chart:
    labels = _spread(np.arange(len(class_names)), _CLASSES_A_COLUMN * _MOST_COLUMNS)
    notes = [f"{len(labels)} of the {len(class_names):,} classes are shown."] * (len(labels) < len(class_names))
    caption = "Images spread evenly over each class, as they are stored."
    return Chart("images", "The images", caption, partial(_draw, class_names, labels, train, test), notes=notes)


def mosaic(labels: np.ndarray, train: Images, test: Images) -> np.ndarray:
    """A row of tiles for each label: training images, a blank, then test images."""
    sheet = np.full((len(labels) * _PITCH, (_TRAIN + 1 + _TEST) * _PITCH, 3), 255, np.uint8)
    for line, label in enumerate(labels):
        for images, first, count in ((train, 0, _TRAIN), (test, _TRAIN + 1, _TEST)):
            rows = _spread(images.index_N.numpy()[images.labels_N.numpy() == label], count)
            for column, row in enumerate(rows, first):
                top, left = line * _PITCH, column * _PITCH
                sheet[top : top + _TILE_PIXELS, left : left + _TILE_PIXELS] = _tile(np.array(images.pixels[row]))
    return sheet


def _draw(class_names: list[str], labels: np.ndarray, train: Images, test: Images, canvas: Canvas) -> None:
    figure = canvas.figure
    figure.set_dpi(_TILE_PIXELS / _TILE_INCHES)
    columns = np.array_split(labels, math.ceil(len(labels) / _CLASSES_A_COLUMN))
    width = (_TRAIN + 1 + _TEST) * _TILE_INCHES + 1.5
    figure.set_size_inches(width * len(columns), 0.5 + _TILE_INCHES * len(columns[0]))
    for axes, shown in zip(figure.subplots(1, len(columns), squeeze=False).flat, columns, strict=True):
        _draw_column(
            axes, [canvas.text(class_names[label], 1.3, lines=2) for label in shown], mosaic(shown, train, test)
        )


def _draw_column(axes: Axes, names: list[str], sheet: np.ndarray) -> None:
    axes.imshow(sheet, extent=(0, _TRAIN + 1 + _TEST, len(names), 0), interpolation="antialiased")
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set_xticks([0, _TRAIN + 1], ["train", "test"], ha="left")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_anchor("NE")
    axes.grid(False)
    axes.spines[:].set_visible(False)


def _tile(pixels: np.ndarray) -> np.ndarray:
    """Small images are not smoothed, so that their size shows."""
    resampling = Image.Resampling.NEAREST if len(pixels) < _TILE_PIXELS else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(pixels).resize((_TILE_PIXELS, _TILE_PIXELS), resampling))


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
