#!/usr/bin/env bash
# run.sh FOLDER SECONDS NAME...: runs these fuzzers of FOLDER, one after the other. Each keeps the
# inputs that it has found in FOLDER/corpus, and goes on from them the next time.
set -euo pipefail
folder=$1 seconds=$2
shift 2

seed() {
    cat >"$corpus/new"
    mv "$corpus/new" "$corpus/$(sha1sum <"$corpus/new" | cut -c 1-40)"
}

# Makes a token of each line, for the fuzzer to insert.
words() { sort -u | sed 's/.*/"&"/' >"$dictionary"; }

npy() {
    cp tests/released/files/*.npy tests/released/files/shot/*.npy "$corpus"
    local rest="'fortran_order': False, 'shape'"
    printf '\x93NUMPY\1\0\x76\0%-118s%096d' "{'descr': '<f8', $rest: (3, 4), }" 0 | seed
    printf '\x93NUMPY\2\0\x74\0\0\0%-116s%032d' \
        "{'descr': [('channel', '>i2'), ('b', [('c', '|S3', (2,))])], $rest: (4,), }" 0 | seed
    printf '%s\n' True "''" "('time', '<f4'), " "'<U2'" "'<m8[ns]'" ', 0' ', 20' 4294967296 | words
}

layout() {
    grep -ohE '[a-z]+:[a-z0-9]+(,[a-z]+:[a-z0-9]+)+' docs/*.md io/layout.h | while read -r text; do
        { printf '%s\0' "$text" && head -c 44 tests/released/files/shot/stream-000.bin; } | seed
    done
    printf '%s\n' skip: header: ,a:f32be ,b:f64le ,c:i7le u64be KiB | words
}

timepix() {
    printf 'TPX3\0\0\x10\0\1\0\x53\0\0\x10\2\xb1\xff\xff\0\1\0\0\0\xb0TPX3\1\0\x08\0\0\0\0\0\0\0\0\x6f' | seed
    echo TPX3 | words
}

numbers() {
    sed -n 's/^[a-z_]* *= *\([0-9][^ ;]*\).*/\1/p' profiles/*.ini | sort -u | while read -r text; do
        printf '%s\0%s' "$text" 22.5ns | seed
    done
    printf '%s\n' ms ps MHz keV eV ticks counts MiB TB e-300 e300 18446744073709551615 | words
}

settings() {
    cp profiles/*.ini tests/released/files/shot/dataset.ini "$corpus"
    sed -n 's/^\(NAMED_\)\?KEY("\?\([a-z_.]*\).*/\2=/p' core/keys.def | while read -r key; do
        echo "${key}1" | seed
    done
    printf '%s\n' ms ps MHz keV eV auto e-300 e300 4294967295 18446744073709551615 | words
}

control() {
    grep '^{"format"' docs/wire.md | seed
    printf '{"format":1,"cuts":{"packs.max_gap":"50ns"}}\0\0\0\1\0\0\0\1\x80' | seed
    sed -n 's/^\(NAMED_\)\?KEY("\?\(\(clusters\|readout\)[a-z_.]*\).*/\\"\2\\":\\"2\\",/p' core/keys.def | words
}

cards() {
    for choice in 00 41 46 83 58 a5; do
        printf '%b' "\\x$choice" '\x08\2\5\1\0\2\x60\x18\1\5\1\x60\x28\0\x70\0' \
            '\x08\1\x8c\1\0\x18\1\x8c\1\0\1\xff\x08\x41\1\1\1\x18\x40\1\x28\x40\1' | seed
    done
    printf '\0\x12\x28GEMC\1\0\0\0%024d\xff\0\0\0\0\0\0\0\x0b\1\x40\0\1\0\0\0\0\0\0\0' 0 | tr 0 '\0' | seed
    echo GEMC | words
}

for name; do
    corpus=$folder/corpus/$name dictionary=$folder/$name.dict
    mkdir -p "$corpus"
    case $name in
    npy) npy ;; layout) layout ;; timepix) timepix ;; numbers) numbers ;;
    settings) settings ;; control) control ;; cards) cards ;; *) words </dev/null ;;
    esac
    "$folder/fuzz-$name" -max_total_time="$seconds" -max_len=2048 -timeout=20 -dict="$dictionary" \
        -artifact_prefix="$folder/$name-" "$corpus" 2>"$folder/$name.log" ||
        { tail -n 60 "$folder/$name.log" >&2 && exit 1; }
    echo "$name: $(tail -n 1 "$folder/$name.log")"
done
