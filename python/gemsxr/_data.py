"""Data: streams with the settings that came with them, in memory or in files."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import (Error, FilePath, InvalidError, Pointer, check, create, decode, encode,
                       expanded, texts, view, warn)
from ._native import ffi, lib
from ._records import NARROW, RECORDS, WIDE, Stream, checked_channel, hits_of, streams_of
from ._settings import Settings, changes_of, layered, overlay, value_of, values_of, warn_of_rounding


class Data:
    """Up to 256 streams of events, with their settings.

    Most data come from `generate`, `open` or `Data.from_arrays`. This constructor takes records
    where they lie, so they must not change while an analysis runs.
    """

    def __init__(self, streams: Iterable[Stream], settings: Settings | None = None, *,
                 profile: FilePath | None = None, truth: NDArray[np.void] | None = None) -> None:
        self._streams = tuple(streams)
        self._truth = truth
        given = layered(settings, profiles=[profile])
        self._changes = changes_of(given)
        warn_of_rounding(given)
        self._changes.pop("dataset.record", None)  # the streams decide that
        memory = [_memory_of(stream) for stream in self._streams]
        self._hold(create("gem_data", lib.gem_data_new, needs=memory))
        for stream, records in zip(self._streams, memory):
            wrap = lib.gem_data_wrap_wide if stream.records.dtype == WIDE else lib.gem_data_wrap
            check(wrap(self._handle, records, len(stream.records),
                       checked_channel(stream.first_channel)))

    def _hold(self, handle: Pointer) -> None:
        self._handle = handle
        # The collector cannot see through an array, so it frees the handle only after every
        # finaliser that can still reach these data has run.
        self._anchor = view(handle, 0, np.uint8, handle)

    @staticmethod
    def from_arrays(channel: ArrayLike, charge: ArrayLike, time: ArrayLike,
                    settings: Settings | None = None, *, profile: FilePath | None = None) -> "Data":
        """Data from three columns of hits in any order: channels, ADC counts and clock ticks."""
        record = RECORDS[value_of(layered(settings, profiles=[profile]), "dataset.record")]
        return Data(streams_of(channel, charge, time, record), settings, profile=profile)

    @property
    def streams(self) -> Sequence[Stream]:
        """Each card's records, where they lie."""
        return self._streams

    @property
    def truth(self) -> NDArray[np.void] | None:
        """The true photons, with the columns of truth.npy; None if the data have none."""
        return self._truth

    @property
    def events(self) -> int:
        return sum(len(stream.records) for stream in self._streams)

    @property
    def settings(self) -> Mapping[str, str]:
        """Every key with its value, in ticks and ADC counts. `analyse` takes other values."""
        return MappingProxyType(values_of(self._settings_with(None, None)))

    def hits(self) -> NDArray[np.void]:
        """A copy of all events in time order: `channel`, `charge`, `time`; with truth, `photon`."""
        return hits_of(self.streams, self.truth is not None)

    def _settings_with(self, settings: Settings | None, profile: FilePath | None) -> Pointer:
        handle = layered(self._changes, data=self._handle)
        overlay(handle, settings, profiles=[profile])
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Data, truth=self._truth), (self._streams, self._changes)

    def __repr__(self) -> str:
        return f"<gemsxr.Data: {self.events:,} events in {len(self._streams)} stream(s)>"


def _memory_of(stream: Stream) -> Pointer:
    if not isinstance(stream, Stream):
        raise TypeError(f"a stream must be a gemsxr.Stream, not a {type(stream).__name__}; "
                        "Data.from_arrays takes columns")
    records = stream.records
    if not (isinstance(records, np.ndarray) and records.dtype in (NARROW, WIDE)
            and records.ndim == 1 and records.flags.c_contiguous):
        raise InvalidError("a stream's records must be a contiguous, one-dimensional array of "
                           "gemsxr.NARROW or gemsxr.WIDE; Data.from_arrays takes columns")
    return ffi.from_buffer(records)


class _MappedData(Data):
    """Data in files. Their truth is read only when asked for, and a pickle holds just the paths."""

    def __init__(self, paths: Sequence[Path], flags: int) -> None:
        self._source = (paths, flags)
        self._changes = {}
        names = [ffi.new("char[]", encode(path)) for path in paths]
        self._hold(create("gem_data", lib.gem_data_open, names, len(names), flags))
        events, first, is_wide = ffi.new("size_t *"), ffi.new("uint32_t *"), ffi.new("int *")
        streams: list[Stream] = []
        while memory := lib.gem_data_stream(self._handle, len(streams), events, first, is_wide):
            records = view(memory, events[0], WIDE if is_wide[0] else NARROW, self._handle)
            streams.append(Stream(records, first[0]))
        self._streams = tuple(streams)
        files = (lib.gem_data_stream_photons(self._handle, s) for s in range(len(streams)))
        self._photon_files = [Path(decode(file)) if file else None for file in files]

    @functools.cached_property
    def streams(self) -> Sequence[Stream]:
        return tuple(Stream(stream.records, stream.first_channel,
                            _map_photons(file, len(stream.records)) if file else None)
                     for stream, file in zip(self._streams, self._photon_files))

    @functools.cached_property
    def truth(self) -> NDArray[np.void] | None:
        file = next(filter(None, self._photon_files), None)
        return _map_array(file.with_name("truth.npy")) if file else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _MappedData, self._source


def _map_array(path: Path) -> NDArray[Any]:
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise Error(f"cannot read the truth in {path}: {error}") from None


def _map_photons(path: Path, events: int) -> NDArray[np.int64]:
    photons = _map_array(path)
    if photons.dtype != np.int64 or photons.ndim != 1 or len(photons) < events:
        raise Error(f"{path} is not an int64 for each of its stream's {events} events")
    return photons[:events]


def open(*paths: FilePath, allow_truncated: bool = False, wide: bool = False) -> Data:
    """Maps a data set (its folder or its dataset.ini), or bare stream files.

    A bare file is written as "FILE" or "FILE@FIRST_CHANNEL", and `wide` says that such files have
    wide records. `allow_truncated` takes the whole records of a file that was cut short.
    """
    flags = lib.GEM_ALLOW_TRUNCATED * allow_truncated | lib.GEM_WIDE_FILES * wide
    data = _MappedData([expanded(path) for path in paths], flags)
    warn(*texts(lib.gem_data_warning, data._handle))
    return data
