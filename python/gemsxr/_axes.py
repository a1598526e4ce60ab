"""A histogram's axes in physical units, and the labelled array that xarray makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ._library import Pointer, create, decode, listed
from ._native import ffi, lib
from ._settings import layered

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True)
class Axis:
    """An axis of a histogram. Bin i begins at `origin + i * bin_width`."""

    name: str
    unit: str
    origin: float
    bin_width: float
    bins: int

    @property
    def centres(self) -> NDArray[np.float64]:
        return self.origin + (np.arange(self.bins, dtype=np.float64) + 0.5) * self.bin_width

    @property
    def edges(self) -> NDArray[np.float64]:
        return self.origin + np.arange(self.bins + 1, dtype=np.float64) * self.bin_width


def axes_of(analyser: Pointer) -> tuple[Axis, ...]:
    return tuple(Axis(decode(scale.name), decode(scale.unit), scale.origin, scale.bin_width,
                      scale.bins) for scale in listed(lib.gem_analyser_scale, analyser))


def slice_axes(settings: Mapping[str, str]) -> tuple[Axis, ...]:
    """The axes of one slice under these settings, as the library fits them to no events."""
    shaping = {key: value for key, value in settings.items() if key.startswith((
        "histogram.", "readout.", "clusters.rule", "dataset.clock_hz", "dataset.counts_per_kev"))}
    shaping["detector.channels"] = settings.get("detector.channels", "auto")
    nothing = create("gem_data", lib.gem_data_new)
    return axes_of(create("gem_analyser", lib.gem_analyser_open, nothing,
                          layered(shaping, {"histogram.time_bins": 1}), ffi.NULL, needs=nothing))


def labelled(bins: NDArray[np.uint32], axes: Sequence[Axis],
             attributes: Mapping[str, object]) -> "xarray.DataArray":
    import xarray  # it takes a second to load, which a script that needs none of it is spared

    coordinates = {axis.name: (axis.name, axis.centres, {"units": axis.unit}) for axis in axes}
    return xarray.DataArray(bins, coordinates, list(coordinates), "counts", dict(attributes))
