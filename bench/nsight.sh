#!/bin/sh
# nsight.sh nsys|ncu GEMSXR BACKEND FOLDER [BENCH OPTION...]: captures one warm sample, and leaves the
# tool's report and a text summary in FOLDER.
set -eu
tool=${1:?usage: $0 nsys|ncu GEMSXR BACKEND FOLDER [BENCH OPTION...]}
gemsxr=${2:?} backend=${3:?} folder=${4:?}
shift 4
if ! command -v "$tool" >/dev/null; then
    echo "$tool is not on the PATH; it comes with the CUDA Toolkit" >&2
    exit 3
fi
mkdir -p "$folder"
report=$folder/$backend
set -- "$gemsxr" bench --once --backend "$backend" "$@"

if [ "$tool" = ncu ]; then
    # Without transfers the input is one batch, so each kernel is seen once, at its full size.
    ncu --clock-control none --profile-from-start off --set full --import-source on --nvtx \
        --force-overwrite --export "$report" "$@" --axis transfer=resident
    ncu --import "$report.ncu-rep" --page details --print-kernel-base function >"$report.ncu.txt"
else
    # A CPU back end never starts the CUDA profiler, so its capture goes by the range of the sample.
    case $backend in
    cuda*)
        set -- --trace=cuda,nvtx --cuda-graph-trace=node --capture-range=cudaProfilerApi "$@"
        tables=nvtx_sum,nvtx_gpu_proj_sum,cuda_gpu_kern_sum,cuda_gpu_mem_time_sum
        ;;
    *)
        set -- --trace=nvtx --capture-range=nvtx --nvtx-capture=sample@gemsxr \
            --env-var=NSYS_NVTX_PROFILER_REGISTER_ONLY=0 "$@"
        tables=nvtx_sum
        ;;
    esac
    nsys profile --sample=none --cpuctxsw=none --capture-range-end=stop --force-overwrite=true \
        --output="$report" "$@"
    nsys stats --quiet --force-export=true --report "$tables" "$report.nsys-rep" >"$report.nsys.txt"
fi
echo "The summary is $report.$tool.txt"
