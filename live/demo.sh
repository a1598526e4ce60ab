#!/bin/sh
# demo.sh GEMSXR FOLDER ADDRESS: generates a pulse with an influx of tungsten, and replays it in slow
# motion, over and over, to a server whose page is at ADDRESS. Ctrl-C ends it.
set -eu
gemsxr=$1 folder=$2 address=$3
server='' replay=''
finish() {
    trap '' INT TERM HUP
    for process in $replay $server; do
        kill "$process" 2>/dev/null || true
        wait "$process" 2>/dev/null || true
    done
}
trap finish EXIT
trap 'exit 0' INT TERM HUP

mkdir -p "$folder"
"$gemsxr" gen --force --profile two-cameras -o "$folder/pulse"
: >"$folder/log"
"$gemsxr" serve --cards 3 --listen '*' --web "$address" \
    --profile "$folder/pulse/dataset.ini" --lines "$folder/pulse/lines.csv" \
    --set 'dataset.title=Two cameras, generated, in slow motion' 2>>"$folder/log" &
server=$!
until grep -q '^gemsxr: listen at' "$folder/log"; do
    kill -0 "$server" 2>/dev/null || { cat "$folder/log" >&2 && exit 1; }
    sleep 0.1
done
cards=$(sed -n 's/^gemsxr: listen at //p' "$folder/log")
grep 'open to the network' "$folder/log" >&2 || true
echo
sed -n 's/^gemsxr: web at \(.*\)/Open \1 in a browser. Ctrl-C ends the demo./p' "$folder/log"
echo "The server's log is $folder/log"
while :; do
    # In the background, so that a signal is seen at once.
    "$gemsxr" replay "$folder/pulse" --to "$cards" --speed 0.04 >/dev/null &
    replay=$!
    wait "$replay"
done
