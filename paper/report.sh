#!/bin/sh
# report.sh BUILD FOLDER: writes the report, FOLDER/README.md with its figures, from the result files there.
set -eu
build=$1 folder=$2 here=$(dirname "$0")
"$build/paper-report" "$here/report.md.in" "$here/published.json" "$folder"
echo "The report is $folder/README.md"
