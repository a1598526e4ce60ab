#!/bin/sh
# measure.sh GEMSXR FOLDER [quick]: reruns the study's experiments, as far as this host can, and leaves
# their result files in FOLDER. It needs no gnuplot, and runs from a bundle.
set -eu
gemsxr=${1:?usage: measure.sh GEMSXR FOLDER [quick]} folder=${2:?} quick=${3:-}
sweeps=$(dirname "$0")/sweeps
long_range=26560
set --
if [ -n "$quick" ]; then
    set -- --set source.events=500000
    long_range=245
fi
mkdir -p "$folder"

# Status 3 means that the experiment needs a GPU; what an earlier run left would then mislead.
measure() {
    name=$1
    shift
    printf '\n== %s\n' "$name"
    status=0
    "$gemsxr" bench --sweep "$sweeps/$name.ini" ${quick:+--samples 3} -o "$folder/$name.json" "$@" || status=$?
    if [ "$status" = 3 ]; then rm -f "$folder/$name.json"; else return "$status"; fi
}
measure table1 "$@"
measure table2 "$@"
measure figure9 --axis "events_per_thread=1,$long_range" "$@"
measure figure10 "$@"
measure designs "$@"

rm -f "$folder/profile.csv"
if [ -e "$folder/table2.json" ] && [ -z "$quick" ] && command -v ncu >/dev/null; then
    printf '\n== profile\n'
    metrics=gpu__time_duration.sum,dram__throughput.avg.pct_of_peak_sustained_elapsed
    metrics=$metrics,sm__throughput.avg.pct_of_peak_sustained_elapsed
    metrics=$metrics,sm__warps_active.avg.pct_of_peak_sustained_active
    metrics=$metrics,smsp__thread_inst_executed_per_inst_executed.ratio
    if profile=$(ncu --csv --print-units base --print-kernel-base function --clock-control none \
        --profile-from-start off --metrics "$metrics" "$gemsxr" bench --once --backend cuda-paper \
        --axis transfer=resident --axis "events_per_thread=1,$long_range" --axis block=32,128,1024); then
        echo "$profile" | grep '^"' >"$folder/profile.csv"
    else
        echo "$profile" | grep '^==' >&2 || true
        echo 'The report will have no profile; see "Permission" in docs/profiling.md.' >&2
    fi
fi
