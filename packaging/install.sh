#!/bin/sh
# install.sh install|uninstall: one list of files for both. The Makefile sets the variables.
set -eu
action=$1
for folder in "${PREFIX:?}" "${LIBDIR:?}"; do
    case $folder in
    /*) ;;
    *)
        echo "PREFIX and LIBDIR must be absolute paths, and $folder is not" >&2
        exit 2
        ;;
    esac
done
umask 022

put() { # MODE SOURCE TARGET
    echo "$action ${DESTDIR:-}$3"
    rm -f "${DESTDIR:-}$3"
    if [ "$action" = uninstall ]; then
        return
    elif [ "$1" = link ]; then
        ln -s "$2" "${DESTDIR:-}$3"
    else
        install -D -m "$1" "$2" "${DESTDIR:-}$3"
    fi
}

scratch=$(mktemp)
trap 'rm -f "$scratch"' EXIT
put_library() { # NAME DESCRIPTION LIBS
    shared=lib$1.so.${VERSION:?}
    put 644 "${BUILD:?}/lib$1.a" "$LIBDIR/lib$1.a"
    put 755 "$BUILD/$shared" "$LIBDIR/$shared"
    put link "$shared" "$LIBDIR/lib$1.so.${SOVERSION:?}"
    put link "$shared" "$LIBDIR/lib$1.so"
    libdir=$LIBDIR
    case $LIBDIR in "$PREFIX"/*) libdir="\${prefix}${LIBDIR#"$PREFIX"}" ;; esac
    cat >"$scratch" <<END
prefix=$(echo "$PREFIX" | sed 's/ /\\ /g')
libdir=$libdir
includedir=\${prefix}/include
examples=\${prefix}/share/doc/gemsxr/examples

Name: $1
Description: $2
Version: $VERSION
Cflags: -I\${includedir}
Libs: -L\${libdir} -l$1
Libs.private: -fopenmp $3
END
    put 644 "$scratch" "$LIBDIR/pkgconfig/$1.pc"
}

put_library gemsxr 'Analysis of GEM soft X-ray detector streams' "${LIBRARY_LIBS:?}"
put_library gemsxr-gen 'Generator of GEM soft X-ray detector streams' "${GENERATOR_LIBS:?}"
put 755 "$BUILD/gemsxr" "$PREFIX/bin/gemsxr"
if [ "$action" = uninstall ] || [ -f "$BUILD/gemsxr-mpi" ]; then
    put 755 "$BUILD/gemsxr-mpi" "$PREFIX/bin/gemsxr-mpi"
    put 644 "$BUILD/gemsxr-mpi.1" "$PREFIX/share/man/man1/gemsxr-mpi.1"
fi
put 644 "$BUILD/gemsxr.1" "$PREFIX/share/man/man1/gemsxr.1"
put 644 packaging/completion.bash "$PREFIX/share/bash-completion/completions/gemsxr"
for header in include/*.h; do
    put 644 "$header" "$PREFIX/$header"
done
for page in README.md LICENSE docs/*.md docs/figures/* examples/*.* include/*.h paper/h100/*.md paper/h100/*.svg \
    profiles/nsight/*.svg results/*.svg results/h100/*.svg results/h100/*.png; do
    put 644 "$page" "$PREFIX/share/doc/gemsxr/$page"
done

# The other folders are shared with other software.
own=${DESTDIR:-}$PREFIX/share/doc/gemsxr
if [ "$action" = uninstall ] && [ -d "$own/docs" ]; then
    find "$own" -type d -empty -delete
fi
