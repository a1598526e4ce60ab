#!/bin/sh
# man.sh GEMSXR: prints the man page, which is made of the program's help and so cannot fall behind.
set -eu
gemsxr=$1
# One line for each option and paragraph.
export LC_ALL=C ARGP_HELP_FMT=rmargin=2000,no-dup-args-note
# shellcheck disable=SC2016 # the help quotes with backticks
escape() { sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/" -e 's/`\([^`]*\)`/\\fB\1\\fR/g'; }

overview=$("$gemsxr" --help)
cat <<END
.TH GEMSXR 1 "" "$("$gemsxr" --version)" "User Commands"
.nh
.ad l
.SH NAME
gemsxr \\- generate, analyse and benchmark GEM soft X-ray data
.SH SYNOPSIS
.B gemsxr
COMMAND [OPTION...]
.SH DESCRIPTION
END
echo "$overview" | escape | sed -e 1d -e '/^  /d' | cat -s | sed 's/^$/.PP/'
echo '.SH COMMANDS'
for command in $(echo "$overview" | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'); do
    help=$("$gemsxr" "$command" --help)
    echo "$help" | grep -Ev '^ +(-\?, --help|--usage|-V, --version) ' | cat -s | escape | sed -E \
        -e 's/^(Usage:|  or: ) (.*)/.SS "\2"/' \
        -e 's/^ +(\\-[^ ]+( \\-[^ ]+)?) +/.TP\n\\fB\1\\fR\n/' \
        -e 's/^ +//' -e 's/^$/.PP/'
done
cat <<'END'
.SH SEE ALSO
The manual is in
.I share/doc/gemsxr
under the prefix that gemsxr was installed in.
END
