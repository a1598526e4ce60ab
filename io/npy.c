#include "io/npy.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/error.h"

/* The magic string and version 1.0; two bytes with the length of the header's text follow. */
static const char magic[8] = "\x93NUMPY\x01\x00";
enum { PREFIX_BYTES = sizeof magic + 2, HEADER_BYTES = 128 };

void gem_npy_write(FILE *file, const uint64_t shape[3], const uint32_t *bins) {
    const uint16_t length = HEADER_BYTES - PREFIX_BYTES;
    char text[HEADER_BYTES];
    snprintf(text, sizeof text,
             "{'descr': '<u4', 'fortran_order': False, 'shape': (%" PRIu64 ", %" PRIu64 ", %" PRIu64
             "), }",
             shape[0], shape[1], shape[2]);
    fwrite(magic, sizeof magic, 1, file);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s\n", length - 1, text);
    fwrite(bins, sizeof *bins, shape[0] * shape[1] * shape[2], file);
}

static bool parse_shape(const char *text, uint64_t shape[3]) {
    static const char key[] = "'shape': (";
    const char *at = strstr(text, key);
    if (!at)
        return false;
    at += strlen(key);
    for (int axis = 0; axis < 3; axis++) {
        char *end;
        shape[axis] = strtoull(at, &end, 10);
        if (shape[axis] == 0 || shape[axis] > UINT32_MAX || *end != ",,)"[axis])
            return false;
        at = end + 1;
    }
    return true;
}

gem_status gem_npy_read_header(FILE *file, const char *path, uint64_t shape[3]) {
    char start[sizeof magic], text[UINT16_MAX + 1];
    uint16_t length;
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, magic, sizeof magic) != 0 ||
        fread(&length, sizeof length, 1, file) != 1 || fread(text, length, 1, file) != 1)
        return gem_fail(GEM_FAILED, "%s is not a .npy file of version 1.0", path);
    text[length] = '\0';
    if (!strstr(text, "'descr': '<u4'") || !strstr(text, "'fortran_order': False") ||
        !parse_shape(text, shape))
        return gem_fail(GEM_FAILED, "%s is not a histogram: uint32 in C order, with three axes",
                        path);
    struct stat status;
    if (fstat(fileno(file), &status) != 0)
        return gem_fail(GEM_FAILED, "cannot read %s: %m", path);
    const uint64_t bins = ((uint64_t)status.st_size - PREFIX_BYTES - length) / sizeof(uint32_t);
    if (bins / shape[0] / shape[1] < shape[2])
        return gem_fail(GEM_FAILED, "%s is shorter than its header says", path);
    return GEM_OK;
}
