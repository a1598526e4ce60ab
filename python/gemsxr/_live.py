"""The push API as an iterator: the cards' bytes go in as they come, and slices come out."""

import heapq
import math
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._axes import slice_axes
from ._library import COUNTERS, FilePath, InvalidError, Pointer, check, create, view
from ._native import ffi, lib
from ._options import options_for
from ._records import RECORDS, checked_channel
from ._relay import Relay
from ._settings import Settings, layered, values_of

Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]
Card: TypeAlias = Bytes | Iterable[Bytes | int]

END_OF_STREAM = 2**64 - 1
PUSHED_BYTES = 1 << 20  # at a time, so that the cards take turns
WAITING_BYTES, WAITING_SLICES = 64 << 20, 256  # the most that are ready but not yet taken


@dataclass(frozen=True, eq=False)
class Slice:
    """All the bins of one time bin: position by charge, or y by x by charge.

    `start` is its first tick. The fields from `version` on are filled by a server only, and
    docs/wire.md explains them.
    """

    number: int
    start: int
    bins: NDArray[Any] = field(repr=False)
    counters: dict[str, int]
    version: int = 0
    pulse: int = 0
    flags: tuple[str, ...] = ()
    edges: tuple[int, ...] | None = None
    plasma: dict[str, Any] | None = None


def take_slice(context: Pointer, given: Pointer) -> Any:
    relay, shape = ffi.from_handle(context)

    def copy() -> Slice:  # the library uses the same memory for the next slice
        bins = view(given.bins, math.prod(shape), np.uint32, None).reshape(shape).copy()
        counters = dict(zip(COUNTERS, given.counters[0:len(COUNTERS)]))
        return Slice(given.number, given.start, bins, counters)

    return lib.GEM_OK if relay.hand_over(copy) else lib.GEM_FAILED


ffi.def_extern(error=lib.GEM_FAILED)(take_slice)


class _Feeder:
    """Pushes one card's pieces. It asks for the next only once the library has taken the last."""

    def __init__(self, number: int, card: Card, record: np.dtype[np.void]) -> None:
        self.number, self._record = number, record
        is_one_piece = isinstance(card, bytes | bytearray | memoryview | np.ndarray)
        self._pieces: Iterator[Any] = iter([card] if is_one_piece else card)
        self._rest: Pointer = ffi.from_buffer(b"")
        self._taken = self._clock = 0
        self.has_ended = False

    def fetch(self) -> None:
        if self._taken < len(self._rest):
            return
        # Letting go of the last piece first allows the card to resize it.
        self._rest, self._taken = ffi.from_buffer(b""), 0
        piece = next(self._pieces, END_OF_STREAM)
        if isinstance(piece, int | np.integer):
            if not 0 <= int(piece) <= END_OF_STREAM:
                raise InvalidError(f"stream {self.number}: the clock {piece} is not a tick")
            self._clock = int(piece)
            self.has_ended = self._clock == END_OF_STREAM
            return
        if isinstance(piece, np.ndarray):
            if piece.dtype not in (self._record, np.uint8):
                raise InvalidError(f"stream {self.number}: an array must hold bytes, or the "
                                   f"records of dataset.record, {self._record}, not {piece.dtype}")
            piece = np.ascontiguousarray(piece)
        self._rest = ffi.from_buffer(piece)

    def push(self, analysis: Pointer) -> None:
        size = min(len(self._rest) - self._taken, PUSHED_BYTES)
        if not size:
            return check(lib.gem_live_advance(analysis, self.number, self._clock))
        taken = ffi.new("size_t *")
        status = lib.gem_live_push(analysis, self.number, self._rest + self._taken, size, taken)
        self._taken += taken[0]
        if status != lib.GEM_WOULD_BLOCK:
            check(status)


def _slices(relay: Relay[Slice], analysis: Pointer,
            feeders: Sequence[_Feeder]) -> Generator[Slice, None, None]:
    # Every slice waits for the card that is furthest behind, and that card never blocks.
    clocks = [(0, feeder.number) for feeder in feeders]
    try:
        while clocks:
            feeder = feeders[heapq.heappop(clocks)[1]]
            feeder.fetch()
            yield from relay.run(lambda: feeder.push(analysis))
            if not feeder.has_ended:
                heapq.heappush(clocks, (lib.gem_live_clock(analysis, feeder.number), feeder.number))
        yield from relay.run(lambda: check(lib.gem_live_finish(analysis)))
    finally:
        relay.close()


def live(cards: Iterable[Card], first_channels: Sequence[int], settings: Settings | None = None, *,
         profile: FilePath | None = None, backend: str = "cpu",
         **options: object) -> Generator[Slice, None, None]:
    """Analyses the cards' records as they come, and yields each slice once nothing can change it.

    A card is an iterable of pieces, or one piece. A piece is bytes, which may begin and end within
    a record; or an array of records; or a tick, which promises that no earlier event will follow.
    The settings must give `detector.channels` or `histogram.channels`. The other arguments are
    those of `analyse`.
    """
    in_force = layered(settings, profiles=[profile])
    values = values_of(in_force)
    feeders = [_Feeder(number, card, RECORDS[values["dataset.record"]])
               for number, card in enumerate(cards)]
    if len(feeders) != len(first_channels):
        raise InvalidError(f"there are {len(feeders)} cards, but {len(first_channels)} first "
                           "channels")
    firsts = [checked_channel(channel) for channel in first_channels]
    chosen = options_for(backend, options)
    shape = [axis.bins for axis in slice_axes(values)[1:]]

    relay = Relay[Slice](min(WAITING_BYTES // (4 * math.prod(shape)) + 1, WAITING_SLICES))
    context = ffi.new_handle((relay, shape))
    opened: list[Pointer] = []
    try:
        # Opening starts the workers of the thread that it runs on.
        list(relay.run(lambda: opened.append(create(
            "gem_live", lib.gem_live_open, firsts, len(firsts), in_force, chosen, lib.take_slice,
            context, needs=context))))
    except BaseException:
        relay.close()
        raise
    slices = _slices(relay, opened.pop(), feeders)
    weakref.finalize(slices, relay.close)  # for one that is never started, or is left at exit
    return slices
