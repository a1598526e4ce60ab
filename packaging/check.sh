#!/usr/bin/env bash
# check.sh TARBALL VENV: installs the current build, the tarball and a clone of the last commit, and the
# Python package in each way. It deletes the copies of the source, and uses each installation as a newcomer would.
set -Eeuo pipefail
unset DESTDIR LIBDIR
tarball=$1 venv=$(realpath "$2") source=$PWD commit=$(git rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: line $LINENO failed" >&2' ERR

# Unoptimised and without CUDA; the current build covers the rest.
quickly() { MAKEFLAGS='' BUILD=build CUDA=0 CFLAGS='-O0 -w' "$@"; }

install_copy() { # FOLDER VARIABLE...
    quickly make -C "$1" -j"$(nproc)" "${@:2}" install >/dev/null
    rm -rf "$1"
}

has_mpi() { [ "${MPI:-1}" = 1 ] && pkg-config --exists ompi-c; }

check_program() {
    gemsxr gen --profile tiny -o shot
    gemsxr run shot -o shot.npy
    gemsxr bench shot --backend seq,cpu --samples 3 -o shot.json
    gemsxr plot shot.json -o timings.svg
    gemsxr plot shot.npy --profile shot/dataset.ini -o shot.png
    test -s timings.svg
    test -s shot.png
    grep -q "$commit" shot.json
    [[ $(readelf -d "$prefix/bin/gemsxr") != *libmpi* ]]
    if has_mpi; then
        gemsxr-mpi shot -o ranks.npy
        cmp shot.npy ranks.npy
    fi
}

# The compiler lists what the header declares, independently of the Makefile.
check_exports() { # LIBRARY HEADER
    cc -fsyntax-only -aux-info declarations -x c "$prefix/include/$2"
    grep -F "/$2:" declarations | sed 's/ (.*//; s/.*[ *]//' | sort >declared
    nm -gj --defined-only "$prefix/lib/$1.a" | sort | diff declared - >&2
    nm -Dj --defined-only "$prefix/lib/$1.so" | sort | diff declared - >&2
}

# Both examples must find the histogram that the program does.
check_examples() {
    local page=$prefix/share/doc/gemsxr/docs/library.md block=$source/packaging/code-block.sh digest
    digest=$(gemsxr run shot --set clusters.max_size=8 --json | sed -n 's/.*"digest": *"\([^"]*\)".*/\1/p')
    "$block" c 1 "$page" >example.c
    "$block" c 2 "$page" >generate.c

    "$block" sh 1 "$page" | sh -e
    [[ $(readelf -d generate) == *libgemsxr-gen.so.* ]]
    [[ $(LD_LIBRARY_PATH=$prefix/lib ./example shot) == *"digest ${digest:?}" ]]
    [[ $(LD_LIBRARY_PATH=$prefix/lib ./generate) == *"digest $digest" ]]

    "$block" sh 2 "$page" | sh -e
    [[ $(readelf -d example generate) != *libgemsxr* ]]
    [[ $(./example shot) == *"digest $digest" ]]
    [[ $(./generate) == *"digest $digest" ]]

    # The analysis library is free of the GPL.
    [[ $(readelf -d "$prefix/lib/libgemsxr.so" example) != *libgsl* ]]
}

# The guide's own commands, on the installed examples.
check_plugins() { # NAME
    local page=$prefix/share/doc/gemsxr/docs/plugins.md block=$source/packaging/code-block.sh
    "$block" sh 1 "$page" | sh -e
    [[ $(gemsxr bench shot --backend ./mine.so --samples 1) == *'mine insertion 16'* ]]
    if [ "$1" = build ] && command -v nvcc >/dev/null; then
        "$block" sh 2 "$page" | sh -e
        gemsxr bench shot --backend ./mine-gpu.so --samples 1 >/dev/null 2>&1 || [ $? = 3 ]
    fi
}

completions() { # WORD...
    # shellcheck source=/dev/null
    . "$prefix/share/bash-completion/completions/gemsxr"
    COMP_WORDS=(gemsxr "$@") COMP_CWORD=$#
    _gemsxr gemsxr "${!#}"
    echo "${COMPREPLY[*]}"
}

format_manual() { # PROGRAM
    groff -man -ww -Tascii -P-cbou "$prefix/share/man/man1/$1.1" >manual 2>warnings
    diff /dev/null warnings >&2
}

check_help() {
    if has_mpi; then
        format_manual gemsxr-mpi
        grep -q -- '--split=time|cards' manual
    fi
    format_manual gemsxr
    grep -q 'gemsxr bench \[OPTION' manual
    grep -qx ' *-o, --output=DIR' manual
    [[ $(completions ben) == bench ]]
    [[ $(completions gen --outp) == --output ]]
    [[ $(completions bench --samp) == --samples ]]
}

check() ( # NAME
    prefix=$scratch/$1
    export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    cd "$(mktemp -d -p "$scratch")"
    test -x "$prefix/bin/gemsxr"
    check_program >/dev/null
    check_exports libgemsxr gemsxr.h
    check_exports libgemsxr-gen gemsxr_gen.h
    check_examples
    check_plugins "$1"
    check_help
    echo "The installation from the $1 works."
)

# The dependencies are those of the tests' environment, so that only the package is built and fetched.
check_python() ( # NAME REQUIREMENT
    cd "$(mktemp -d -p "$scratch")"
    quickly "$venv/bin/pip" install --quiet --no-deps --target site "$2"
    rm -rf "$scratch/source"
    "$source/packaging/code-block.sh" python 1 "$source/docs/python.md" >example.py
    echo 'assert gemsxr.__file__.startswith(__import__("os").getcwd())' >>example.py
    PYTHONPATH=$PWD/site "$venv/bin/python" example.py >/dev/null
    test -f site/gemsxr/py.typed
    echo "The Python package from the $1 works."
)

here=(PREFIX="$scratch/build" LIBDIR="$scratch/build/lib" DESTDIR=)
make "${here[@]}" install >/dev/null
check build
make "${here[@]}" uninstall >/dev/null
find "$scratch/build" ! -type d | diff /dev/null -

tar -xzf "$tarball" -C "$scratch"
install_copy "$scratch/$(basename "$tarball" .tar.gz)" PREFIX="$scratch/tarball" DESTDIR="$scratch/stage"
mv -T "$scratch/stage$scratch/tarball" "$scratch/tarball"
check tarball

git -c advice.detachedHead=false clone --quiet . "$scratch/source"
install_copy "$scratch/source" PREFIX="$scratch/clone"
check clone

git -c advice.detachedHead=false clone --quiet . "$scratch/source"
quickly "$venv/bin/python" -m build --outdir "$scratch/dist" "$scratch/source" >"$scratch/log" 2>&1 ||
    { cat "$scratch/log" >&2 && false; }
check_python 'git URL' "git+file://$scratch/source"
check_python 'wheel, which was built from the sdist,' "$scratch"/dist/*.whl
