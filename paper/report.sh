#!/bin/sh
# report.sh BUILD FOLDER: writes the report, FOLDER/README.md with its figures, from the result files there.
set -eu
build=$1 folder=$2 here=$(dirname "$0")
for name in table1 table2 figure9 figure10 designs; do
    if [ -e "$folder/$name.json" ]; then
        "$build/gemsxr" plot "$folder/$name.json" -o "$folder/$name.svg"
    fi
done
"$build/paper-report" "$here/report.md.in" "$here/published.json" "$folder"
echo "The report is $folder/README.md"
