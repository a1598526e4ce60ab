"""The records of a stream, and how columns of hits become streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import InvalidError

NARROW = np.dtype([("channel", "u1"), ("charge", "<u2"), ("time", "<u8")])
WIDE = np.dtype([("channel", "<u2"), ("charge", "<u2"), ("time", "<u8")])
RECORDS = {"narrow": NARROW, "wide": WIDE}  # by the value of dataset.record

MOST_STREAMS = 256
MOST_CHANNELS = 1 << 20
UNITS = {"channel": "", "charge": " of ADC counts", "time": " of clock ticks"}


@dataclass(frozen=True, eq=False)
class Stream:
    """One card's events in time order, as NARROW or WIDE records.

    An event's channel is that of its record plus `first_channel`. With truth, `photons` has the
    row of each event's photon, or -1 for noise.
    """

    records: NDArray[np.void]
    first_channel: int
    photons: NDArray[np.int64] | None = None


def checked_channel(first_channel: int) -> int:
    if not 0 <= first_channel < MOST_CHANNELS:
        raise InvalidError(f"first channel {first_channel} is not from 0 to {MOST_CHANNELS - 1}")
    return first_channel


def whole_numbers(name: str, values: ArrayLike, most: int) -> NDArray[Any]:
    """A column that can be stored in a record with no value changing."""
    column = np.asarray(values)
    if np.ma.is_masked(values):
        raise InvalidError(f"{name} has masked values; leave those hits out")
    if column.ndim != 1 or column.dtype.kind not in "iuf":
        raise InvalidError(f"{name} must be a one-dimensional array of numbers, "
                           f"not one of {column.dtype} with the shape {column.shape}")
    if column.dtype.kind == "f":
        most = min(most, 2 ** (np.finfo(column.dtype).nmant + 1) - 1)  # above, it may be rounded
        wrong = ~((column >= 0) & (column <= most) & (column == np.floor(column)))
    else:
        wrong = (column < 0) | (column > min(most, np.iinfo(column.dtype).max))
    if wrong.any():
        hit = wrong.argmax()
        raise InvalidError(f"{name}[{hit}] is {column[hit]}, but in a {column.dtype} array it "
                           f"must be a whole number{UNITS[name]} from 0 to {most}")
    return column


def streams_of(channel: ArrayLike, charge: ArrayLike, time: ArrayLike,
               record: np.dtype[np.void]) -> list[Stream]:
    """Sorts the hits by time, into as few streams as hold their channels."""
    channels = whole_numbers("channel", channel, MOST_CHANNELS - 1).astype(np.uint32)
    charges = whole_numbers("charge", charge, np.iinfo(np.uint16).max)
    times = whole_numbers("time", time, np.iinfo(np.uint64).max)
    if not len(channels) == len(charges) == len(times):
        raise InvalidError("channel, charge and time must have one length, "
                           f"not {len(channels)}, {len(charges)} and {len(times)}")
    if channels.max(initial=0) >= MOST_STREAMS * 256:
        record = WIDE
    on_a_card = np.iinfo(record["channel"]).max + 1
    cards = (channels // on_a_card).astype(np.uint8)
    order = np.lexsort((times, cards))
    records = np.empty(len(order), record)
    records["channel"] = channels[order] % on_a_card
    records["charge"] = charges[order]
    records["time"] = times[order]
    parts = np.split(records, np.bincount(cards).cumsum()[:-1])
    return [Stream(part, card * on_a_card) for card, part in enumerate(parts) if len(part)]


def hits_of(streams: Sequence[Stream], has_truth: bool) -> NDArray[np.void]:
    """The streams as one table in time order."""
    columns = [("channel", "<u4"), ("charge", "<u2"), ("time", "<u8")]
    sizes = [len(stream.records) for stream in streams]
    hits = np.empty(sum(sizes), columns + [("photon", "<i8")] * has_truth)
    for stream, part in zip(streams, np.split(hits, np.cumsum(sizes, dtype=int))):
        for name, _ in columns:
            part[name] = stream.records[name]
        part["channel"] += np.uint32(stream.first_channel)
        if has_truth:
            part["photon"] = -1 if stream.photons is None else stream.photons
    return hits[np.argsort(hits["time"], kind="stable")]
