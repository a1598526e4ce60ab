#!/bin/sh
# nsight.sh nsys|ncu|roofline GEMSXR BACKENDS FOLDER [BENCH OPTION...]: captures one warm sample of each
# back end of a comma-separated list. nsys and ncu leave the tool's report and a text summary in FOLDER;
# roofline leaves the counters for `gemsxr plot`, so it needs no gnuplot.
set -eu
usage="usage: $0 nsys|ncu|roofline GEMSXR BACKENDS FOLDER [BENCH OPTION...]"
mode=${1:?$usage} gemsxr=${2:?$usage} backends=${3:?$usage} folder=${4:?$usage}
shift 4
case $mode in
nsys) tool=nsys ;;
ncu | roofline) tool=ncu ;;
*) echo "$usage" >&2 && exit 2 ;;
esac
if ! command -v "$tool" >/dev/null; then
    echo "$tool is not on the PATH; it comes with the CUDA Toolkit" >&2
    exit 3
fi
mkdir -p "$folder"

# Without transfers the input is one batch, so each kernel is seen once, at its full size.
run_ncu() {
    ncu --clock-control none --profile-from-start off "$@" --axis transfer=resident
}

capture_ncu() {
    run_ncu --set full --import-source on --nvtx --force-overwrite --export "$report" "$@"
    ncu --import "$report.ncu-rep" --page details --print-kernel-base function >"$report.ncu.txt"
    echo "The summary is $report.ncu.txt"
}

capture_roofline() {
    share=pct_of_peak_sustained_elapsed
    metrics=gpu__time_duration.sum,dram__bytes.sum,dram__bytes.sum.$share
    metrics=$metrics,smsp__inst_executed.sum,smsp__inst_executed.sum.$share
    rm -f "$report.ncu.csv"
    if printed=$(run_ncu --csv --print-units base --print-kernel-base function --metrics "$metrics" "$@") &&
        counters=$(printf '%s\n' "$printed" | grep '^"'); then
        printf '%s\n' "$counters" >"$report.ncu.csv"
        echo "The counters are $report.ncu.csv"
    else
        printf '%s\n' "$printed" "ncu has no counters of $backend; see docs/profiling.md" >&2
        exit 1
    fi
}

# A back end on the CPU never starts the CUDA profiler, and a plug-in may be one. Their captures go by
# the range of the sample.
capture_nsys() {
    traced=cuda,nvtx
    tables=nvtx_sum,nvtx_gpu_proj_sum,cuda_gpu_kern_sum,cuda_gpu_mem_time_sum
    range=nvtx
    case $backend in
    */* | *.so) ;;
    cuda*) range=cudaProfilerApi ;;
    *) traced=nvtx tables=nvtx_sum ;;
    esac
    [ "$traced" = nvtx ] || set -- --cuda-graph-trace=node "$@"
    [ "$range" != nvtx ] ||
        set -- --nvtx-capture=sample@gemsxr --env-var=NSYS_NVTX_PROFILER_REGISTER_ONLY=0 "$@"
    nsys profile --sample=none --cpuctxsw=none --capture-range-end=stop --force-overwrite=true \
        --output="$report" --trace="$traced" --capture-range="$range" "$@"
    nsys stats --quiet --force-export=true --report "$tables" "$report.nsys-rep" >"$report.nsys.txt"
    echo "The summary is $report.nsys.txt"
}

taken=,
while [ -n "$backends" ]; do
    backend=${backends%%,*}
    backends=${backends#"$backend"}
    backends=${backends#,}
    name=$(basename -- "$backend" .so)
    case $taken in
    *,"$name",*) echo "$backend would overwrite the files of another $name; rename it" >&2 && exit 2 ;;
    esac
    taken=$taken$name,
    report=$folder/$name
    "capture_$mode" "$gemsxr" bench --once --backend "$backend" "$@"
done
