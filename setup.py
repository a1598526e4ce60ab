"""Builds gemsxr._native: the two C libraries as `make` builds them, behind cffi."""

import os
import re
import subprocess
from pathlib import Path

import cffi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

HEADERS = ["include/gemsxr.h", "include/gemsxr_gen.h", "python/cluster_table.h"]


def declarations(header: str) -> str:
    """The header as cffi takes it: with no directives, except those that define a number."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", Path(header).read_text("utf-8"), flags=re.S)
    return re.sub(r"^#(?!define \w+ \d).*", "", text, flags=re.M)


def write_bindings(path: Path) -> None:
    ffi = cffi.FFI()
    for header in HEADERS:
        ffi.cdef(declarations(header))
    ffi.cdef('extern "Python" gem_status take_slice(void *context, const gem_slice *slice);')
    ffi.set_source("gemsxr._native", "".join(f'#include "{header}"\n' for header in HEADERS))
    path.parent.mkdir(parents=True, exist_ok=True)
    ffi.emit_c_code(str(path))


def make_libraries() -> list[str]:
    """Returns the linker's arguments. CUDA, CUDA_ARCH and the like come from the environment."""
    flags = Path(os.environ.get("BUILD", "build"), "public", "link-flags")
    # A make that started pip cannot share its jobs through it, so this one runs by itself.
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("MAKEFLAGS", "MAKELEVEL")}
    if "-O" not in environment.get("CFLAGS", "-O"):  # pip's users expect it to add to the defaults
        environment["CFLAGS"] += " -O2"
    subprocess.run(["make", str(flags)], env=environment, check=True)
    return flags.read_text().split()


class BuildWithMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        bindings = Path(self.build_temp, "_native.c")
        write_bindings(bindings)
        ext.sources = [str(bindings), "python/cluster_table.c"]
        # Hiding the static libraries keeps their CUDA runtime apart from that of other packages.
        ext.extra_link_args = [*make_libraries(), "-Wl,--exclude-libs,ALL"]
        self.force = True  # setuptools cannot tell whether the libraries changed
        super().build_extension(ext)


setup(
    version=re.findall(r'#define GEM_VERSION "(.*)"', Path(HEADERS[0]).read_text("utf-8"))[0],
    ext_modules=[Extension("gemsxr._native", [], [".", "include"], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
)
