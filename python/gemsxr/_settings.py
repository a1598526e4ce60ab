"""Settings say what is computed. In Python they are a mapping from keys to values."""

import functools
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from ._library import FilePath, InvalidError, Pointer, check, create, decode, encode, texts, warn
from ._native import ffi, lib

Settings: TypeAlias = Mapping[str, object]


def spell(key: str, value: object, separators: tuple[bytes, ...] = (b" ", b":")) -> bytes:
    """A value as it would stand in a profile. A list of pairs is written as in 5.9:88 6.49:12."""
    if isinstance(value, str | os.PathLike):
        return encode(value)
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if isinstance(value, numbers.Real):
        return encode(str(value))
    if isinstance(value, list | tuple | range | np.ndarray) and separators:
        return separators[0].join(spell(key, item, separators[1:]) for item in value)
    raise InvalidError(f"{key}: {value!r} is not a text, a number, a flag or a list of those")


def spelled(settings: Settings | None) -> list[tuple[bytes, bytes]]:
    if not isinstance(settings, Mapping | None):
        raise TypeError(f"settings must be a mapping of keys to values, not {settings!r}; "
                        "give a profile as profile=...")
    return [(encode(key), spell(key, value)) for key, value in (settings or {}).items()]


def layered(*layers: Settings | None, data: Pointer = ffi.NULL,
            profiles: Iterable[FilePath | None] = ()) -> Pointer:
    """The defaults, overlaid in turn with the data's own settings, the profiles and the layers."""
    handle = create("gem_settings", lib.gem_settings_new, data)
    overlay(handle, *layers, profiles=profiles)
    return handle


def overlay(handle: Pointer, *layers: Settings | None,
            profiles: Iterable[FilePath | None] = ()) -> None:
    for profile in profiles:
        if profile is not None:
            check(lib.gem_settings_load(handle, encode(profile)))
    for layer in layers:
        for key, value in spelled(layer):
            check(lib.gem_settings_set(handle, key, value))


def warn_of_rounding(handle: Pointer) -> None:
    warn(*texts(lib.gem_settings_warning, handle))


def value_of(handle: Pointer, key: str) -> str:
    value = ffi.new("char[]", lib.GEM_SETTING_BYTES)
    check(lib.gem_settings_get(handle, encode(key), value, len(value)))
    return decode(value)


def values_of(handle: Pointer) -> dict[str, str]:
    return {key: value_of(handle, key) for key in texts(lib.gem_setting_name)}


@functools.cache
def defaults() -> Mapping[str, str]:
    return values_of(layered())


def changes_of(handle: Pointer) -> dict[str, str]:
    """The values that are not the defaults, in a form that holds in any working directory."""
    changes = {key: value for key, value in values_of(handle).items() if value != defaults()[key]}
    if "dataset.calibration" in changes:  # the only file that an analysis reads
        changes["dataset.calibration"] = os.path.join(os.getcwd(), changes["dataset.calibration"])
    return changes
