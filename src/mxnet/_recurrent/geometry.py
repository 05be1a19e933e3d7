"""The shapes and convolutions of a cell whose states are feature maps."""

from collections.abc import Sequence
from typing import Any

from mxnet._layer_arguments import Sizes, checked_layout, per_axis


class Geometry:
    """`input_shape` is that of one sample at one step. The state keeps its size from step to step."""

    def __init__(
        self,
        input_shape: Sequence[int],
        channels: int,
        layout: str,
        rank: int,
        **windows: Sizes,
    ) -> None:
        self.layout, self.channels = checked_layout(layout, rank), channels
        if len(input_shape) != rank + 1:
            raise ValueError(f"a sample of shape {tuple(input_shape)} does not fit {layout!r}")
        self.channel_axis = layout.index("C")
        self.windows: dict[str, dict[str, tuple[int, ...]]] = {"i2h": {}, "h2h": {}}
        for key, sizes in windows.items():
            source, setting = key.split("_")
            self.windows[source][setting] = per_axis(key, sizes, rank)
        forward, back = self.windows["i2h"], self.windows["h2h"]
        if not all(size % 2 for size in back["kernel"]):
            raise ValueError(f"h2h_kernel must be odd along every axis, not {back['kernel']}")
        back["pad"] = tuple(reach // 2 for reach in _reaches(back))

        extents = list(input_shape)
        self.in_channels = extents.pop(self.channel_axis - 1)
        axes = zip(extents, _reaches(forward), forward["pad"], forward["stride"])
        # An extent of 0 is unknown, and stays so.
        sizes = [size and (size + 2 * pad - reach) // hop + 1 for size, reach, pad, hop in axes]
        if any(size < 1 for size, extent in zip(sizes, extents) if extent):
            raise ValueError(f"i2h_kernel {forward['kernel']} does not fit in {tuple(extents)}")
        self.state_shape = self._with_channels(sizes, channels)

    def _with_channels(self, sizes: Sequence[int], channels: int) -> tuple[int, ...]:
        return (channels, *sizes) if self.channel_axis == 1 else (*sizes, channels)

    def weight_shape(self, source: str, gates: int) -> tuple[int, ...]:
        depth = self.in_channels if source == "i2h" else self.channels
        return gates * self.channels, *self._with_channels(self.windows[source]["kernel"], depth)

    def convolve(self, F: Any, source: str, gates: int, *inputs: Any, name: str) -> Any:
        """The "i2h" or "h2h" convolution of the data, weight and bias in `inputs`."""
        settings = {"num_filter": gates * self.channels, "layout": self.layout, "name": name}
        return F.Convolution(*inputs, **self.windows[source], **settings)


def _reaches(window: dict[str, tuple[int, ...]]) -> list[int]:
    return [(size - 1) * gap + 1 for size, gap in zip(window["kernel"], window["dilate"])]
