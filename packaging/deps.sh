#!/bin/sh
# deps.sh build|lint|octave|browser|python|fuzz: installs what is missing on Debian and Ubuntu, and lists it elsewhere.
# It never installs a GPU driver or the CUDA Toolkit.
set -eu

packages=
need() { # PACKAGE PURPOSE CHECK...
    package=$1 purpose=$2
    shift 2
    "$@" >/dev/null 2>&1 && return
    packages="$packages $package"
    echo "missing: $purpose (Debian package $package)"
}
program() { command -v "$1"; }
header() { echo "#include <$1>" | "${CC:-cc}" -E -x c -; }
clang_links() { echo "int $2(void) { return 0; }" | clang "$1" -x c -o /dev/null -; }
tidy_has_openmp() {
    probe=$(mktemp --suffix=.c)
    echo '#include <omp.h>' >"$probe"
    clang-tidy "$probe" -- -fopenmp && found=0 || found=1
    rm "$probe"
    return "$found"
}

case ${1:-} in
build)
    need gcc 'a C compiler with OpenMP' header omp.h
    need g++ 'a C++ compiler, for nvcc' program "${CXX:-g++}"
    need libc6-dev 'the headers of glibc' header argp.h
    need libgsl-dev 'GSL' header gsl/gsl_rng.h
    need libinih-dev 'inih' header ini.h
    need libjansson-dev 'Jansson' header jansson.h
    need libxxhash-dev 'xxHash 0.8' header xxhash.h
    need libcsv-dev 'libcsv' header csv.h
    need zlib1g-dev 'zlib' header zlib.h
    need libzmq3-dev 'ZeroMQ 4.2 or later' header zmq.h
    need libmicrohttpd-dev 'libmicrohttpd 0.9.71 or later' header microhttpd.h
    need libsqlite3-dev 'SQLite' header sqlite3.h
    need pkg-config 'pkg-config' program pkg-config
    need libhdf5-dev 'HDF5' pkg-config hdf5
    need libopenmpi-dev 'Open MPI, for gemsxr-mpi' pkg-config ompi-c
    need openmpi-bin "Open MPI's mpirun" program mpirun
    need libcmocka-dev 'cmocka' header cmocka.h
    need gnuplot-nox 'gnuplot 5.2 or later, with its cairo terminals' program gnuplot
    need python3-numpy 'NumPy, for the tests' /usr/bin/python3 -c 'import numpy'
    need python3-h5py 'h5py, for the tests' /usr/bin/python3 -c 'import h5py'
    need python3-zmq 'PyZMQ, for the tests' /usr/bin/python3 -c 'import zmq'
    need groff-base 'groff, for the test of the man page' program groff
    ;;
octave)
    need octave 'GNU Octave' program octave-cli
    ;;
browser)
    need chromium 'Chromium' program chromium
    need chromium-driver "Chromium's WebDriver" program chromedriver
    need python3-selenium 'Selenium' /usr/bin/python3 -c 'import selenium'
    ;;
python)
    python=${PYTHON:-python3}
    need python3-venv "Python's venv and pip" "$python" -c 'import ensurepip'
    need python3-dev "Python's headers" "$python" -c \
        'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
    ;;
fuzz)
    need clang 'clang' program clang
    need libclang-rt-dev 'libFuzzer' clang_links -fsanitize=fuzzer LLVMFuzzerTestOneInput
    need libomp-dev "clang's OpenMP library" clang_links -fopenmp main
    ;;
lint)
    need clang-format 'clang-format' program clang-format
    need clang-tidy 'clang-tidy' program clang-tidy
    need libomp-dev "clang's OpenMP header" tidy_has_openmp
    need shellcheck 'ShellCheck' program shellcheck
    need flake8 flake8 program flake8
    ;;
*)
    echo "usage: $0 build|lint|octave|browser|python|fuzz" >&2
    exit 2
    ;;
esac
[ -n "$packages" ] || exit 0

if ! program apt-get >/dev/null; then
    echo "Install these with this system's package manager, and run make again." >&2
    exit 1
fi
as_root='env'
if [ "$(id -u)" != 0 ]; then
    as_root='sudo env'
    if ! program sudo >/dev/null; then
        echo "Run this as root, and then make again: apt-get install$packages" >&2
        exit 1
    fi
fi
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
