/* What the fuzzers share. Each C file here is a program of its own (docs/development.md). The
 * Makefile has the linker put each __wrap_NAME in the place of NAME. */
#ifndef GEM_TESTS_FUZZ_H
#define GEM_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define require(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s does not hold; the last message was: %s\n",         \
                            __FILE__, __LINE__, #condition, gem_error_message()),                  \
                    abort()))
#define require_ok(call) require((call) == GEM_OK)

/* Takes the bytes up to the first zero off the input, as text that the caller frees. */
static inline char *take_text(gem_mapping *input) {
    char *text = strndup((const char *)input->bytes, input->size);
    require(text);
    const size_t taken = GEM_MIN(strlen(text) + 1, input->size);
    *input = (gem_mapping){input->bytes + taken, input->size - taken};
    return text;
}

static inline void check_line(const char *line) {
    require(*line);
}

/* Every path opens this. ASan would not see a read past the end of a real mapping. */
static gem_mapping the_file;

gem_status __wrap_gem_map_path(const char *path, gem_mapping *mapping) {
    *mapping = the_file;
    return GEM_OK;
}

void __wrap_gem_unmap(gem_mapping *mapping) {
    *mapping = (gem_mapping){0};
}

#endif
