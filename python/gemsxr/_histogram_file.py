"""Reads the HDF5 histograms of `gemsxr run` and the recordings of `gemsxr serve`."""

import dataclasses
import errno
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ._axes import labelled, slice_axes
from ._library import Error, FilePath, InvalidError, expanded, warn

if TYPE_CHECKING:
    import xarray

FORMAT = 2
FLAGS = ("gap restart late unsorted bad_channel oversized malformed leap quiet overrun forced_pack "
         "stopped unrecorded")


def _attributes(file: Any, group: str) -> dict[str, Any]:
    pairs = file[group].attrs.items() if group in file else ()
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in pairs}


def _read(file: Any, slices: slice) -> "xarray.DataArray":
    facts, settings = _attributes(file, "/"), _attributes(file, "settings")
    if "histogram" not in file or "gemsxr_format" not in facts:
        raise Error("it has no /histogram from `gemsxr run` or `gemsxr serve`")
    if facts["gemsxr_format"] > FORMAT:
        raise Error(f"format {facts['gemsxr_format']} is newer than this gemsxr, "
                    f"which reads {FORMAT}")
    recorded = len(file["slices" if "slices" in file else "histogram"])
    wanted = range(min(recorded, len(file["histogram"])))[slices]
    part = slice(wanted.start, wanted.start + len(wanted))

    # The scales come from the settings, because an unfinished recording has no others.
    time, *others = slice_axes(settings)
    time = dataclasses.replace(time, origin=time.origin + wanted.start * time.bin_width,
                               bins=len(wanted))
    facts |= _attributes(file, "counters") | settings
    for group in ("incidents", "dropped_events"):
        facts |= {f"{group}.{kind}": count for kind, count in _attributes(file, group).items()}
    if "versions" in _attributes(file, "slices"):
        facts["versions"] = file["slices"].attrs["versions"]
    histogram = labelled(file["histogram"][part], [time, *others], facts)

    if "slices" in file:
        table = file["slices"][part]
        histogram = histogram.assign_coords({name: ("time", table[name])
                                             for name in table.dtype.names})
        histogram["flags"].attrs = {"flag_masks": [1 << bit for bit in range(len(FLAGS.split()))],
                                    "flag_meanings": FLAGS}
    return histogram


def read_histogram(path: FilePath, slices: slice = slice(None)) -> "xarray.DataArray":
    """Reads an .h5 histogram or recording, or the part that `slices` selects, as in slice(10, 20).

    The coordinates are the bins' centres, each with its `units`. Where the file has a table of its
    slices, the columns are further coordinates along time. The attributes have all else.
    """
    import h5py

    if not isinstance(slices, slice) or slices.step not in (None, 1) or not all(
            isinstance(end, int | np.integer | None) for end in (slices.start, slices.stop)):
        raise InvalidError(f"slices are chosen by number, as in slice(10, 20), not by {slices!r}")
    try:
        with h5py.File(expanded(path), "r") as file:
            histogram, is_finished = _read(file, slices), "counters" in file
    except (OSError, KeyError, ValueError, Error) as error:
        code = getattr(error, "errno", None)  # HDF5 words those with all its flags and addresses
        reason = "a server is still writing it" if code == errno.EAGAIN else (
            os.strerror(code) if code else error)
        raise Error(f"cannot read {path} as an HDF5 histogram: {reason}") from None
    if not is_finished:
        warn(f"{path} is an unfinished recording, which lacks its totals and its last slices")
    if not len(histogram):
        warn(f"{path} has none of the slices {slices.start} to {slices.stop}")
    if "flags" in histogram.coords and (flagged := np.count_nonzero(histogram["flags"])):
        warn(f"{path}: {flagged} slice(s) may lack events; the coordinate `flags` says why")
    return histogram
