"""The push API as an iterator: the cards' bytes go in as they come, and slices come out."""

import heapq
import math
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._axes import slice_axes
from ._library import COUNTERS, FilePath, InvalidError, Pointer, check, create, texts, view, warn
from ._native import ffi, lib
from ._options import options_for
from ._records import RECORDS, checked_channel
from ._relay import Relay
from ._settings import Settings, layered, values_of, warn_of_rounding

Bytes: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]
Card: TypeAlias = Bytes | Iterable[Bytes | int]

END_OF_STREAM = 2**64 - 1
NO_BYTES = ffi.from_buffer(b"")
PUSHED_BYTES = 1 << 20  # at a time, so that the cards take turns
SUSPECT_LEAP = 10_000  # empty slices in a row, from one piece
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


def _is_one_piece(card: Any) -> bool:
    try:
        return memoryview(card).ndim > 0  # a NumPy number has bytes too
    except (TypeError, ValueError):
        return isinstance(card, np.ndarray)


class _Feeder:
    """One card's pieces. It asks for the next only once the library has taken the last."""

    def __init__(self, number: int, card: Any, record: np.dtype[np.void]) -> None:
        self.number, self._record = number, record
        if isinstance(card, str) or not (isinstance(card, Iterable) or _is_one_piece(card)):
            raise InvalidError(f"stream {number}: a card is a piece or an iterable of pieces, such "
                               f"as a stream's records, and not a {type(card).__name__}")
        self._pieces: Iterator[Any] = iter([card] if _is_one_piece(card) else card)
        self._piece: Pointer = NO_BYTES
        self._taken = 0
        self.has_ended = False

    def _bytes_of(self, piece: Any) -> Pointer:
        if not _is_one_piece(piece):
            raise InvalidError(f"stream {self.number}: a piece is bytes, an array of records or a "
                               f"whole number of ticks, and not a {type(piece).__name__}")
        if isinstance(piece, np.ndarray):
            if piece.dtype not in (self._record, np.uint8):
                raise InvalidError(f"stream {self.number}: an array must hold bytes, or the "
                                   f"records of dataset.record, {self._record}, not {piece.dtype}")
            piece = np.ascontiguousarray(piece)
        return ffi.from_buffer(piece)

    def step(self, relay: Relay[Slice], analysis: Pointer) -> Iterator[Slice]:
        """The relay's calls do not refer to the card, which may itself refer to the iterator."""
        if self._taken == len(self._piece):
            self._piece, self._taken = NO_BYTES, 0  # the card may now resize the last piece
            piece = next(self._pieces, END_OF_STREAM)
            if isinstance(piece, int | np.integer):
                if not 0 <= int(piece) <= END_OF_STREAM:
                    raise InvalidError(f"stream {self.number}: the clock {piece} is not a tick")
                self.has_ended = int(piece) == END_OF_STREAM
                yield from relay.run(_call(lib.gem_live_advance, analysis, self.number, int(piece)))
                return
            self._piece = self._bytes_of(piece)
        size, taken = min(len(self._piece) - self._taken, PUSHED_BYTES), ffi.new("size_t *")
        yield from relay.run(_call(lib.gem_live_push, analysis, self.number,
                                   self._piece + self._taken, size, taken, needs=self._piece))
        self._taken += taken[0]


def _call(function: Callable[..., int], *arguments: object,
          needs: object = None) -> Callable[[], None]:
    def call(needs: object = needs) -> None:
        if (status := function(*arguments)) != lib.GEM_WOULD_BLOCK:
            check(status)

    return call


def _slices(feeders: Sequence[_Feeder], shape: Sequence[int],
            *arguments: object) -> Generator[Any, None, None]:
    """Yields the relay once the analysis is open, and then the slices."""
    relay = Relay[Slice](min(WAITING_BYTES // (4 * math.prod(shape)) + 1, WAITING_SLICES))
    context = ffi.new_handle((relay, shape))
    opened: list[Pointer] = []
    try:
        relay.start()
        # Opening starts the workers of the thread that it runs on.
        yield from relay.run(lambda: opened.append(create(
            "gem_live", lib.gem_live_open, *arguments, lib.take_slice, context, needs=context)))
        analysis = opened.pop()
        yield relay
        # Every slice waits for the card that is furthest behind, and that card never blocks.
        clocks = [(0, feeder.number) for feeder in feeders]
        empty = 0
        while clocks:
            feeder = feeders[heapq.heappop(clocks)[1]]
            for count, one in enumerate(feeder.step(relay, analysis)):
                empty = 0 if one.counters["events"] or not count else empty + 1
                if empty == SUSPECT_LEAP:
                    warn(f"stream {feeder.number} leaps over more than {empty:,} empty slices; if "
                         "that is a stray time stamp, they may never end")
                yield one
            if not feeder.has_ended:
                heapq.heappush(clocks, (lib.gem_live_clock(analysis, feeder.number), feeder.number))
        yield from relay.run(_call(lib.gem_live_finish, analysis))
        warn(*texts(lib.gem_live_warning, analysis))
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
    warn_of_rounding(in_force)
    feeders = [_Feeder(number, card, RECORDS[values["dataset.record"]])
               for number, card in enumerate(cards)]
    if len(feeders) != len(first_channels):
        raise InvalidError(f"there are {len(feeders)} cards, but {len(first_channels)} first "
                           "channels")
    firsts = [checked_channel(channel) for channel in first_channels]
    chosen = options_for(backend, options)
    shape = [axis.bins for axis in slice_axes(values)[1:]]
    slices = _slices(feeders, shape, firsts, len(firsts), in_force, chosen)
    weakref.finalize(slices, next(slices).close)  # at exit, this runs while threads still can
    return slices
