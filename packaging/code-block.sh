#!/bin/sh
# code-block.sh LANGUAGE NUMBER PAGE: prints that code block of a Markdown page, counting from 1.
set -eu
awk -v language="$1" -v number="$2" '
    /^```/ { inside = substr($0, 4) == language && ++seen == number; next }
    inside
    END { exit seen < number }' "$3"
