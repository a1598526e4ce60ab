#!/bin/sh
# gate-trial.sh GEMSXR SLOWED [BENCH OPTION...]: says how far `bench --against` can be trusted on this
# host. GEMSXR meets itself 100 times, and SLOWED, a build that is 10 % slower, meets it 20 times.
set -eu
gemsxr=${1:?usage: gate-trial.sh GEMSXR SLOWED [BENCH OPTION...]} slowed=${2:?}
shift 2
[ $# -gt 0 ] || set -- --backend cpu --axis threads=1 --set source.events=1e6

count_alarms() { # TIMES PROGRAM OPTION...
    times=$1 program=$2 alarms=0 began=$(date +%s)
    shift 2
    for _ in $(seq "$times"); do
        printed=$("$program" bench --against "$gemsxr" "$@") || exit
        echo "$printed" | grep -E '^(This build|faster|slower|same|unclear)' >&2
        if echo "$printed" | grep -q '^slower '; then alarms=$((alarms + 1)); fi
    done
    echo "$alarms of $times runs found a slower row, in $((($(date +%s) - began) / times)) s each"
}

caught=$(count_alarms 20 "$slowed" "$@")
false_alarms=$(count_alarms 100 "$gemsxr" "$@")
printf '10 %% slower: %s\nagainst itself: %s\n' "$caught" "$false_alarms"
