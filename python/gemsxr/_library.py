"""What every call into C needs: errors, text, and the ownership of handles and memory."""

import itertools
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._native import ffi, lib

Pointer: TypeAlias = Any
FilePath: TypeAlias = str | os.PathLike[str]


class Error(Exception):
    """Bad data, or a run that failed. The other errors of this package derive from it."""


class InvalidError(Error, ValueError):
    """Wrong arguments or settings."""


class UnavailableError(Error):
    """This host or this build cannot run the back end."""


class ResultWarning(UserWarning):
    """The data or the result are probably not what was meant."""


def encode(text: FilePath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:  # C would take the text to end there
        raise InvalidError(f"{text!r} has a zero byte")
    return encoded


def decode(text: Pointer) -> str:
    return os.fsdecode(ffi.string(text))


def version() -> str:
    return decode(lib.gem_version())


def check(status: int, message: Callable[[], Pointer] = lib.gem_error_message) -> None:
    """Raises a failure. Each thread has its own message, so call this on the one that failed."""
    if status != lib.GEM_OK:
        kinds = {lib.GEM_INVALID: InvalidError, lib.GEM_UNAVAILABLE: UnavailableError}
        raise kinds.get(status, Error)(decode(message()))


def warn(*messages: str) -> None:
    """Warns at the user's line, which is the nearest caller outside this package."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(lambda frame: frame.f_globals.get("__package__") == __package__,
                                 frames)
    level = 1 + sum(1 for _ in inside)
    for message in messages:
        warnings.warn(message, ResultWarning, stacklevel=level)


def expanded(path: FilePath) -> Path:
    """A path as a shell would have made it, which holds in any working directory."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a path is needed, not a {type(path).__name__}; give several as *paths")
    return Path(os.path.expanduser(path)).absolute()


def listed(item: Callable[..., Pointer], *arguments: Pointer) -> Iterator[Pointer]:
    """One of the library's lists, which count from 0 and end with NULL."""
    return itertools.takewhile(bool, (item(*arguments, index) for index in itertools.count()))


def texts(item: Callable[..., Pointer], *arguments: Pointer) -> tuple[str, ...]:
    return tuple(map(decode, listed(item, *arguments)))


def create(kind: str, opener: Callable[..., int], *arguments: object, needs: object = None,
           message: Callable[[], Pointer] = lib.gem_error_message) -> Pointer:
    """Opens a handle that frees itself once nothing refers to it. `needs` lives until then."""
    place = ffi.new(f"{kind} **")
    check(opener(*arguments, place), message)
    free = getattr(lib, f"{kind}_free")
    return ffi.gc(place[0], lambda handle, needs=needs: free(handle))


def view(memory: Pointer, count: int, dtype: DTypeLike, owner: object) -> NDArray[Any]:
    """A read-only array of the library's memory, which keeps `owner` alive."""
    held = ffi.gc(ffi.cast("char *", memory), lambda _, owner=owner: None)
    buffer = ffi.buffer(held, count * np.dtype(dtype).itemsize)
    return np.frombuffer(memoryview(buffer).toreadonly(), dtype)


COUNTERS = texts(lib.gem_counter_name)
