#!/bin/sh
# demo.sh GEMSXR FOLDER: generates the reference set, benchmarks the back ends on it, and plots.
set -eu
gemsxr=$1 folder=$2
mkdir -p "$folder"
step() {
    echo
    echo "\$ $*"
    "$@"
}
step "$gemsxr" gen --force -o "$folder/reference"
step "$gemsxr" bench "$folder/reference" --sweep backends -o "$folder/timings.json"
step "$gemsxr" run "$folder/reference" -o "$folder/histogram.npy"
step "$gemsxr" plot "$folder/timings.json" -o "$folder/timings.svg"
step "$gemsxr" plot "$folder/histogram.npy" --profile "$folder/reference/dataset.ini" \
    -o "$folder/histogram.png"
echo
echo "The figures are $folder/timings.svg and $folder/histogram.png"
