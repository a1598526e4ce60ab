#!/bin/sh
# measure.sh GEMSXR FOLDER [quick]: reruns the study's experiments, as far as this host can, and leaves
# their result files in FOLDER. It needs no gnuplot, and runs from a bundle.
set -eu
gemsxr=${1:?usage: measure.sh GEMSXR FOLDER [quick]} folder=${2:?} quick=${3:-}
sweeps=$(dirname "$0")/sweeps
export GEMSXR_ENERGY=0 # the study has no figures for energy, and measuring it is slow

# What an earlier run left would mislead. octave.json may be another host's, so it stays until it is
# measured again; the reporter checks its commit.
mkdir -p "$folder"
for file in tables.json figure9.json figure10.json profile.json profile.ncu.csv; do
    rm -f "$folder/$file"
done

# Status 3 means that this host lacks what the experiment needs.
measure() {
    name=$1
    shift
    printf '\n== %s\n' "$name"
    "$gemsxr" bench --sweep "$sweeps/$name.ini" ${quick:+--samples 3 --set source.events=500000} \
        -o "$folder/$name.json" "$@" || [ $? = 3 ]
}

set -- --axis sms=16,all # the study's card has 16 multiprocessors
"$gemsxr" bench --profile tiny --backend cuda-paper --once "$@" >/dev/null || {
    [ $? = 3 ]
    echo 'There is no GPU that can be limited to 16 multiprocessors, so that part is left out.' >&2
    set --
}
measure octave --backend octave,seq
measure tables "$@"
measure figure9 "$@"
measure figure10 "$@"

# profile.json says which build, host and input the counters are of.
if [ -e "$folder/figure9.json" ] && [ -z "$quick" ] && command -v ncu >/dev/null; then
    printf '\n== profile\n'
    share=pct_of_peak_sustained_elapsed
    metrics=gpu__time_duration.sum,dram__bytes.sum,dram__bytes.sum.$share
    metrics=$metrics,smsp__inst_executed.sum,smsp__inst_executed.sum.$share
    metrics=$metrics,sm__warps_active.avg.pct_of_peak_sustained_active
    metrics=$metrics,smsp__thread_inst_executed_per_inst_executed.ratio
    if printed=$(ncu --csv --print-units base --print-kernel-base function --clock-control none \
        --profile-from-start off --metrics "$metrics" "$gemsxr" bench --once --backend cuda-paper \
        --axis transfer=resident --axis block=32,64,128,1024 -o "$folder/profile.json") &&
        counters=$(printf '%s\n' "$printed" | grep '^"'); then
        printf '%s\n' "$counters" >"$folder/profile.ncu.csv"
    else
        rm -f "$folder/profile.json"
        printf '%s\n' "$printed" | grep '^==' >&2 || true
        echo 'The report will have no profile; see "Permission" in docs/profiling.md.' >&2
    fi
fi
