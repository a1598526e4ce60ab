"""The offline analysis: a histogram with its counters, or the list of single clusters."""

import enum
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._axes import Axis, axes_of, labelled
from ._data import Data
from ._library import COUNTERS, FilePath, Pointer, check, create, decode, texts, view, warn
from ._native import ffi, lib
from ._options import options_for
from ._settings import Settings, value_of, values_of, warn_of_rounding

if TYPE_CHECKING:
    import xarray


class Result:
    """What `analyse` found.

    `histogram` is a read-only view of the library's memory, with one dimension for each of `axes`.
    `masked` counts the events that a calibration left out, which no counter includes.
    """

    histogram: NDArray[np.uint32]
    axes: tuple[Axis, ...]
    counters: dict[str, int]
    masked: int
    backend: str
    warnings: tuple[str, ...]

    def __init__(self, analyser: Pointer, result: Pointer) -> None:
        self._analyser, self._result = analyser, result
        self.axes = axes_of(analyser)
        shape = [axis.bins for axis in self.axes]
        bins = view(lib.gem_result_bins(result), math.prod(shape), np.uint32, analyser)
        self.histogram = bins.reshape(shape)
        self.counters = {name: lib.gem_result_counter(result, counter)
                         for counter, name in enumerate(COUNTERS)}
        self.masked = lib.gem_result_masked(result)
        self.backend = decode(lib.gem_analyser_backend(analyser))
        self.warnings = texts(lib.gem_result_warning, result)

    @functools.cached_property
    def digest(self) -> str:
        """The checksum of the bins, as `gemsxr run` prints it."""
        return f"{lib.gem_result_digest(self._result):016x}"

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """Every key with the value that was used, and the fitted axes in place of `auto`."""
        return values_of(lib.gem_analyser_settings(self._analyser))

    def to_xarray(self) -> "xarray.DataArray":
        """The same bins, with their centres as coordinates, and the counters and settings."""
        facts = {"backend": self.backend, "digest": self.digest, "masked": self.masked}
        return labelled(self.histogram, self.axes, facts | self.counters | self.settings)

    def __getstate__(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {**values, "digest": self.digest, "settings": self.settings}

    def __repr__(self) -> str:
        shape = " x ".join(f"{axis.bins} {axis.name}" for axis in self.axes)
        return (f"<gemsxr.Result: {self.counters['accepted']:,} accepted of "
                f"{self.counters['clusters']:,} clusters, in {shape} bins>")


def _settings_for(data: Data, settings: Settings | None, profile: FilePath | None) -> Pointer:
    if not isinstance(data, Data):
        raise TypeError(f"data must be a gemsxr.Data, not a {type(data).__name__}; "
                        "gemsxr.open makes one of a path, and Data.from_arrays of columns")
    in_force = data._settings_with(settings, profile)
    warn_of_rounding(in_force)
    return in_force


def analyse(data: Data, settings: Settings | None = None, *, profile: FilePath | None = None,
            backend: FilePath = "cpu", **options: object) -> Result:
    """Finds the photons, and counts them by time, position and energy.

    The data's own settings are overlaid with `profile`, and then with `settings`. The options are
    those of gem_options_set in gemsxr.h, such as `threads=4`; none changes the result.
    """
    in_force = _settings_for(data, settings, profile)
    analyser = create("gem_analyser", lib.gem_analyser_open, data._handle, in_force,
                      options_for(backend, options), needs=data._handle)
    place = ffi.new("const gem_result **")
    check(lib.gem_analyser_run(analyser, place))
    result = Result(analyser, place[0])
    warn(*result.warnings)
    return result


class Outcome(enum.IntEnum):
    """What became of a cluster: the values of the column `outcome`."""

    ACCEPTED = lib.GEM_ACCEPTED
    REJECTED_SIZE = lib.GEM_REJECTED_SIZE
    REJECTED_REPEAT = lib.GEM_REJECTED_REPEAT
    REJECTED_SPAN = lib.GEM_REJECTED_SPAN
    REJECTED_SHAPE = lib.GEM_REJECTED_SHAPE
    OUT_OF_RANGE = lib.GEM_OUT_OF_RANGE
    UNMATCHED = lib.GEM_UNMATCHED
    AMBIGUOUS = lib.GEM_AMBIGUOUS


CLUSTER_COLUMNS = {"time": "<u8", "position": "<f8", "y": "<f8", "charge": "<u8", "size": "<u8",
                   "span": "<u8", "first_channel": "<u4", "channels": "<u4", "valley": "<u4",
                   "outcome": "<u4"}


def clusters(data: Data, settings: Settings | None = None, *, profile: FilePath | None = None,
             backend: FilePath = "cpu", **options: object) -> NDArray[np.void]:
    """Every cluster, rejected ones too, with the rows and columns of `gemsxr run --clusters`.

    The arguments are those of `analyse`. A cluster takes 64 bytes.
    """
    in_force = _settings_for(data, settings, profile)
    table = ffi.gc(ffi.new("gem_cluster_table *"), lib.gem_cluster_table_close)
    status = lib.gem_cluster_table_fill(table, data._handle, in_force,
                                        options_for(backend, options))
    if table.is_out_of_memory:
        raise MemoryError(f"there is no memory for more than {table.count:,} clusters")
    check(status)
    has_y = value_of(in_force, "readout.layout") != "row"
    names = [name for name in CLUSTER_COLUMNS if has_y or name != "y"]
    row = np.dtype({"names": names, "formats": [CLUSTER_COLUMNS[name] for name in names],
                    "offsets": [ffi.offsetof("gem_listed_cluster", name) for name in names],
                    "itemsize": ffi.sizeof("gem_listed_cluster")})
    return view(table.rows, table.count, row, table) if table.count else np.empty(0, row)
