#!/bin/sh
# embed.sh SYMBOL FILE...: prints C source that holds the files as a gem_embedded list.
set -eu
symbol=$1
shift
echo '#include "base/embedded.h"'
echo "const gem_embedded ${symbol}[] = {"
for file; do
    name=${file##*/}
    echo "{\"${name%.*}\", \"\""
    sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' "$file"
    echo '},'
done
echo '{0, 0}};'
