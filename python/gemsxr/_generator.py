"""Generated data, which lie in the generator's memory."""

from collections.abc import Mapping

import numpy as np

from ._data import Data
from ._library import FilePath, InvalidError, check, create, encode, view
from ._native import ffi, lib
from ._records import RECORDS, Stream
from ._settings import Settings, changes_of, layered, spelled, value_of, warn_of_rounding

PHOTON = [("time", "<u8"), ("position", "<f8"), ("energy", "<f8"), ("events", "<u4")]
MOST_THREADS = 1024


def generate(profile: FilePath | None = None, settings: Settings | None = None, *,
             truth: bool = False, threads: int | None = None) -> Data:
    """Simulates a detector in memory, with the same bytes as `gemsxr gen`.

    The profile "reference" is overlaid with `profile`, a built-in name or an INI file, and then
    with `settings`. `truth` also keeps the photons, and which of them made each event.
    """
    if isinstance(profile, Mapping):
        raise TypeError("the first argument is a profile; give settings as settings=...")
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise InvalidError(f"threads: {threads} is not from 1 to {MOST_THREADS}")
    in_force = layered(settings, profiles=["reference", profile])
    record = RECORDS[value_of(in_force, "dataset.record")]
    warn_of_rounding(in_force)

    message = lib.gem_generator_error
    generator = create("gem_generator", lib.gem_generator_open,
                       ffi.NULL if profile is None else encode(profile), message=message)
    for key, value in spelled(settings):
        check(lib.gem_generator_set(generator, key, value), message)
    check(lib.gem_generator_run(generator, lib.GEM_WITH_TRUTH * truth, threads or 0), message)

    streams: list[Stream] = []
    card = ffi.new("gem_generated_stream *")
    while lib.gem_generator_stream(generator, len(streams), card):
        origins = view(card.photons, card.events, np.int64, generator) if truth else None
        records = view(card.records, card.events, record, generator)
        streams.append(Stream(records, card.first_channel, origins))
    count, has_y = ffi.new("size_t *"), ffi.new("int *")
    rows = lib.gem_generator_truth(generator, count, has_y)
    photons = view(rows, count[0], PHOTON + [("y", "<f8")] * has_y[0], generator) if rows else None
    return Data(streams, changes_of(in_force), truth=photons)
