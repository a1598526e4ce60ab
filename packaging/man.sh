#!/bin/sh
# man.sh PROGRAM: prints the man page of gemsxr or of gemsxr-mpi. It is made of the program's help,
# and so cannot fall behind.
set -eu
program=$1
# One line for each option and paragraph.
export LC_ALL=C ARGP_HELP_FMT=rmargin=2000,no-dup-args-note
# shellcheck disable=SC2016 # the help quotes with backticks
escape() { sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/" -e 's/`\([^`]*\)`/\\fB\1\\fR/g'; }

heading() { # NAME SUMMARY SYNOPSIS
    cat <<END
.TH $(echo "$1" | tr '[:lower:]' '[:upper:]') 1 "" "$("$program" --version)" "User Commands"
.nh
.ad l
.SH NAME
$(echo "$1 - $2" | escape)
.SH SYNOPSIS
$(echo "$3" | escape)
.SH DESCRIPTION
END
}

format_help() { # HELP
    echo "$1" | grep -Ev '^ +(-\?, --help|--usage|-V, --version) ' | cat -s | escape | sed -E \
        -e 's/^(Usage:|  or: ) (.*)/.SS "\2"/' \
        -e 's/^ +(\\-[^ ]+( \\-[^ ]+)?) +/.TP\n\\fB\1\\fR\n/' \
        -e 's/^ +//' -e 's/^$/.PP/'
}

overview=$("$program" --help)
if [ "${program##*/}" = gemsxr-mpi ]; then
    other=gemsxr
    heading gemsxr-mpi 'analyse GEM soft X-ray data on several MPI ranks' \
        "mpirun -n RANKS \`gemsxr-mpi\` [OPTION...] DATA..."
    format_help "$(echo "$overview" | sed 1d)"
else
    other='gemsxr\-mpi'
    heading gemsxr 'generate, analyse and benchmark GEM soft X-ray data' "\`gemsxr\` COMMAND [OPTION...]"
    echo "$overview" | escape | sed -e 1d -e '/^  /d' | cat -s | sed 's/^$/.PP/'
    echo '.SH COMMANDS'
    for command in $(echo "$overview" | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'); do
        help=$("$program" "$command" --help)
        format_help "$help"
    done
fi
cat <<END
.SH SEE ALSO
.BR $other (1).
The manual is in
.I share/doc/gemsxr
under the prefix that gemsxr was installed in.
END
