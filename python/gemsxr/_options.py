"""Options say how a result is computed, and never change it."""

from collections.abc import Mapping

from ._library import FilePath, InvalidError, Pointer, check, create, texts
from ._native import lib
from ._settings import spelled


def options_for(backend: FilePath, options: Mapping[str, object]) -> Pointer:
    """An option that is None keeps its default. The back end comes first, as it may add options."""
    handle = create("gem_options", lib.gem_options_new)
    given = {key: value for key, value in options.items() if value is not None}
    for key, value in spelled({"backend": backend, **given}):
        try:
            check(lib.gem_options_set(handle, key, value))
        except InvalidError as error:
            meant = [name for name in texts(lib.gem_setting_name)
                     if name.endswith(f".{key.decode()}")]
            if not meant:
                raise
            raise InvalidError(f"{error}; for a setting, give {{{meant[0]!r}: ...}}") from None
    return handle


def backends() -> list[str]:
    """The names of the back ends that this build can run on this host.

    Finding out starts CUDA where there is a GPU, and a process forked after that cannot use it.
    """
    names = texts(lib.gem_backend_name)
    return [name for name in names if lib.gem_options_check(options_for(name, {})) == lib.GEM_OK]
