"""Options say how a result is computed, and never change it."""

from collections.abc import Mapping

from ._library import FilePath, Pointer, check, create, decode, listed
from ._native import lib
from ._settings import spelled


def options_for(backend: FilePath, options: Mapping[str, object]) -> Pointer:
    """An option that is None keeps its default. The back end comes first, as it may add options."""
    handle = create("gem_options", lib.gem_options_new)
    given = {key: value for key, value in options.items() if value is not None}
    for key, value in spelled({"backend": backend, **given}):
        check(lib.gem_options_set(handle, key, value))
    return handle


def backends() -> list[str]:
    """The names of the back ends that this build can run on this host.

    Finding out starts CUDA where there is a GPU, and a process forked after that cannot use it.
    """
    names = map(decode, listed(lib.gem_backend_name))
    return [name for name in names if lib.gem_options_check(options_for(name, {})) == lib.GEM_OK]
