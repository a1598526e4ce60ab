#!/usr/bin/env bash
# remake.sh CHECKOUT: makes files/ and facts/ with a built checkout of release 0.1.0 (7b1a837).
set -euo pipefail
here=$(dirname "$(realpath "$0")")
release=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/build"
ln -s "$release"/build/{gemsxr,gemsxr-mpi,lib*.so.*} "$work/build"
cc -I"$release/include" -o "$work/build/released-client" "$here/client/main.c" "$release"/build/lib*.so.*
ln -s released-client "$work/build/rebuilt-client"
PATH=$work/build:$PATH

rm -rf "$here/files" "$here/facts"
mkdir "$here/files" "$here/facts"
cd "$here/files"
small=(--set detector.channels=16 --set detector.channels_per_card=8)
gemsxr gen "${small[@]}" --set histogram.time_width=20us --set histogram.charge_width=800 \
    --set histogram.charge_bins=10 --duration 60us --truth -o shot
gemsxr run shot -o histogram.h5 --clusters clusters.csv
gemsxr run shot -o histogram.npy
for kind in csv npy h5; do gemsxr export shot -o "events.$kind"; done
gemsxr serve --cards 2 --listen "ipc://$work/cards" --profile shot/dataset.ini --until-end -o recording.h5 &
gemsxr replay shot --to "ipc://$work/cards" --flat-out
wait $!
gemsxr gen --profile fe55 "${small[@]}" --set detector.gain_spread=0.1 --events 2e5 -o "$work/line"
gemsxr calibrate "$work/line" -o gains.csv
cp "$release/profiles/tungsten.ini" profile.ini
gemsxr bench --profile tiny --backend cpu --axis threads=1 --axis isa=scalar --samples 4 -o result.json

for case in options mpi settings profiles keys data_set tables outputs figures result wire formats libraries; do
    mkdir "$work/$case"
    (cd "$work/$case" && /usr/bin/python3 "$here/facts.py" "$work/build" "$case") |
        LC_ALL=C sort -u >"$here/facts/$case.txt"
done
