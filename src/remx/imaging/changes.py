"""A list of changes to several images, carried out on all at once or on one after another."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.backends import selection
from remx.core.errors import MXNetValueError
from remx.imaging import colours, programs
from remx.imaging.picture import Picture


class Thumbnails(list[np.ndarray]):
    """Small images of bytes, with one number of channels, to be changed all at once.

    They are row-major, except that a pixel may have a spare byte.
    """


Images = Thumbnails | Sequence[Picture]


class _Change(NamedTuple):
    # Takes a Picture and its number.
    one: Callable[[Picture, int], Picture]
    # Takes a backend's stack of all the images.
    many: Callable[[Any], Any]


class Changes:
    """Arrays have a row for each image, and pairs are (x, y) or (width, height).

    `sizes` are those after the changes so far. No pixel is touched until results are asked for.
    """

    def __init__(self, images: Images) -> None:
        self._images, self._steps = images, list[_Change]()
        sides = itertools.chain.from_iterable([image.shape for image in images])
        self.sizes = np.fromiter(sides, np.int64).reshape(-1, 3)[:, 1::-1].copy()
        self._all_sizes = [self.sizes]

    def _add(
        self, sizes: np.ndarray, one: Callable[..., Picture], many: Callable[..., Any]
    ) -> None:
        self._steps.append(_Change(one, many))
        self._all_sizes.append(sizes)
        self.sizes = sizes

    def crop(self, corners: np.ndarray, sizes: np.ndarray) -> None:
        sizes = np.broadcast_to(sizes, self.sizes.shape)
        if corners.min() < 0 or (corners + sizes > self.sizes).any():
            raise MXNetValueError("a region is not within its image")
        if (sizes != self.sizes).any():
            self._add(
                sizes,
                lambda picture, n: picture.cropped(*corners[n].tolist(), *sizes[n].tolist()),
                lambda stack: stack.cropped(corners, sizes),
            )

    def resize(self, sizes: np.ndarray, interps: np.ndarray) -> None:
        sizes = np.broadcast_to(sizes, self.sizes.shape)
        if (sizes != self.sizes).any():
            self._add(
                sizes,
                lambda picture, n: picture.resized(*sizes[n].tolist(), interps.item(n)),
                lambda stack: stack.resized(sizes, interps),
            )

    def pad(self, margin: int, fill: int) -> None:
        sizes = self.sizes + 2 * margin
        self._add(
            sizes,
            lambda picture, n: picture.framed(margin, margin, *sizes[n].tolist(), fill),
            lambda stack: stack.padded(margin, fill),
        )

    def warp(self, matrices: np.ndarray, sizes: np.ndarray, interps: np.ndarray, fill: int) -> None:
        """A matrix maps the result's (x, y, 1) to the source's (x, y). Outside that lies `fill`."""
        self.pad(1, fill)
        self._map(programs.warps(), interps, np.add(matrices, (0, 0, 1)), sizes)

    def shift_hls(self, shifts: np.ndarray) -> None:
        """Adds to hue, lightness and saturation, as `programs.SHIFT_HLS` does."""
        self._map_all(programs.SHIFT_HLS, shifts)

    def recolour(self, matrices: np.ndarray) -> None:
        """Multiplies (red, green, blue, 1) by matrices of 4 by 3."""
        self._map_all(programs.RECOLOUR, matrices)

    def jitter(self, kinds: np.ndarray, factors: np.ndarray) -> None:
        """Scales each image's `colours.BRIGHTNESS`, `CONTRAST` or `SATURATION` by its factor."""
        sizes, factors = self.sizes, factors[:, None, None]
        is_saturation = (kinds == colours.SATURATION)[:, None, None]
        matrices = np.where(is_saturation, colours.saturation(factors), colours.brightness(factors))
        # Their matrices depend on their pixels.
        contrasted = np.flatnonzero(kinds == colours.CONTRAST)
        if not len(contrasted):
            return self.recolour(matrices)
        if (sizes != sizes[0]).any():
            raise MXNetValueError("the images must have one size before their contrast is changed")

        def one(picture: Picture, n: int) -> Picture:
            matrix = matrices[n]
            if n in contrasted:
                pixels = picture.widened()
                picture, matrix = Picture(pixels[:, :, :3]), colours.contrast(factors[n], pixels)
            return programs.RECOLOUR.run(picture, matrix.ravel().tolist())

        def many(stack: Any) -> Any:
            stack, pixels = stack.as_array()
            numbers = matrices.copy()
            numbers[contrasted] = colours.contrast(factors[contrasted], pixels[contrasted])
            chosen = np.zeros(len(sizes), np.int64)
            return stack.mapped([programs.RECOLOUR], chosen, numbers.reshape(-1, 12), sizes)

        self._add(sizes, one, many)

    def _map_all(self, program: programs.Program, numbers: np.ndarray) -> None:
        self._map([program], np.zeros(len(numbers), np.int64), numbers, self.sizes)

    def _map(
        self,
        choices: Sequence[programs.Program],
        chosen: np.ndarray,
        numbers: np.ndarray,
        sizes: np.ndarray,
    ) -> None:
        rows = numbers.reshape(len(numbers), -1)
        self._add(
            sizes,
            lambda picture, n: choices[chosen[n]].run(picture, rows[n].tolist(), sizes[n].tolist()),
            lambda stack: stack.mapped(choices, chosen, rows, sizes),
        )

    def results(self) -> Iterable[Picture]:
        images = self._images
        pictures = map(Picture, images) if isinstance(images, Thumbnails) else images
        for number, picture in enumerate(pictures):
            for step in self._steps:
                picture = step.one(picture, number)
            yield picture

    def render(self, out: np.ndarray, mirrors: np.ndarray, terms: np.ndarray | None = None) -> None:
        """Writes the results to `out`, which is NCHW. `terms` has each image's `normalise`."""
        stack = self._stack_for(out)
        if stack is not None:
            for step in self._steps:
                stack = step.many(stack)
            stack.render(out, mirrors, terms)
            return
        for number, (picture, planes) in enumerate(zip(self.results(), out, strict=True)):
            picture = picture.mirrored() if mirrors[number] else picture
            normalise = () if terms is None else terms[number].tolist()
            picture.render(planes.transpose(1, 2, 0), normalise=normalise)

    def _stack_for(self, out: np.ndarray) -> Any:
        """The images as a stack, or None unless one can take every step and fill `out`."""
        images, kernels = self._images, selection.data_kernels()
        if not (kernels and isinstance(images, Thumbnails)):
            return None
        fills = (
            out.shape[:2] == (len(self.sizes), images[0].shape[2])
            and (self.sizes == out.shape[:1:-1]).all()
            and out.strides[3] == out.itemsize
        )
        return kernels.stack(images, np.array(self._all_sizes)) if fills else None
