#!/bin/sh
# Prints C source that names the commit being built, for result files.
set -eu
commit=unknown
dirty=false
if [ -e .git ] && found=$(git rev-parse --verify --quiet HEAD); then
    commit=$found
    [ -z "$(git status --porcelain --untracked-files=no)" ] || dirty=true
elif found=$(grep -sx '[0-9a-f]\{40,\}' packaging/commit); then
    commit=$found # `git archive` wrote it there
fi
cat <<END
#include "bench/host.h"
const char gem_build_commit[] = "$commit";
const bool gem_build_dirty = $dirty;
END
