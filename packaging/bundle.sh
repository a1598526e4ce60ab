#!/bin/sh
# bundle.sh BUILD FOLDER: packs the program with its libraries and the measuring scripts, for a host with
# no packages. That host brings its own C and C++ runtime, at least as new as this one's, and its driver.
set -eu
build=$1 folder=$2
rm -rf "${folder:?}/bin" "${folder:?}/lib"
mkdir -p "$folder/bin" "$folder/lib" "$folder/paper" "$folder/scripts"
cp "$build/gemsxr" "$folder/bin/"
libraries=$(ldd "$build/gemsxr")
echo "$libraries" | while read -r name _ path _; do
    case $name in
    libc.so* | libm.so* | libdl.so* | librt.so* | libpthread.so* | libstdc++.so* | libgcc_s.so*) ;;
    *) if [ -f "$path" ]; then cp -L "$path" "$folder/lib/"; fi ;;
    esac
done
cp -R paper/measure.sh paper/sweeps "$folder/paper/"
cp bench/nsight.sh "$folder/scripts/profile.sh"
cp results/measure.sh "$folder/scripts/"
cat >"$folder/gemsxr" <<'END'
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$here/bin/gemsxr" "$@"
END
chmod +x "$folder/gemsxr"
echo "Copy $folder to the other host, and run its ./gemsxr"
