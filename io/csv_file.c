#include "io/csv_file.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/util.h"

typedef struct source {
    gzFile file;
    bool has_begun;
    char start[16];
} source;

static ssize_t read_bytes(void *context, char *bytes, size_t size) {
    source *self = context;
    int count = gzread(self->file, bytes, (unsigned)GEM_MIN(size, INT_MAX)), error = Z_OK;
    if (count > 0 && !self->has_begun)
        memcpy(self->start, bytes, GEM_MIN((size_t)count, sizeof self->start));
    self->has_begun = true;
    if (count == 0) /* zlib ends a file that was cut short like a whole one */
        gzerror(self->file, &error);
    return error == Z_OK ? count : -1;
}

/* Replaces the message of a failure whose cause lies below the text. */
static void explain(const source *self, const char *name) {
#define SIGNATURE(text) text, sizeof(text) - 1
    static const struct {
        const char *signature;
        size_t bytes;
        const char *advice;
    } formats[] = {
        {SIGNATURE("PAR1\x15"),
         "a Parquet file; convert it with pandas.read_parquet(FILE).to_csv('hits.csv')"},
        {SIGNATURE("root\0"), "a ROOT file; convert it with "
                              "uproot.open(FILE)[TREE].arrays(library='pd').to_csv('hits.csv')"},
        {SIGNATURE("MATLAB "), "a MAT file; load it in MATLAB, and convert it with "
                               "writetable(table(channel, charge, time), 'hits.csv')"},
        {SIGNATURE("PK\3\4"), "a ZIP archive, as .npz and .xlsx files are; unzip an .npz file and "
                              "import the .npy in it, or save a spreadsheet as CSV"},
        {SIGNATURE("\x93NUMPY"), "a NumPy array, which must be a file named .npy, without gzip"},
        {SIGNATURE("TPX3"), "Timepix3 data, which must be a file named .tpx3, without gzip"},
        {SIGNATURE("\x89HDF"), "HDF5, which must be a file named .h5, without gzip"}};
    for (size_t i = 0; i < GEM_COUNT(formats); i++)
        if (!memcmp(self->start, formats[i].signature, formats[i].bytes))
            gem_error_set("%s is %s", name, formats[i].advice);
    int error;
    const char *reason = gzerror(self->file, &error), *colon = strrchr(reason, ':');
    if (error != Z_OK)
        gem_error_set("cannot read %s%s: %s", name, error == Z_ERRNO ? "" : " as gzip",
                      colon ? colon + 2 : reason);
}

gem_status gem_csv_file_read(const char *path, const gem_query *query) {
    const bool is_standard = !strcmp(path, "-");
    const char *name = is_standard ? "standard input" : path;
    GEM_TRY(gem_note_input(is_standard ? "/dev/stdin" : path));
    source self = {.file = is_standard ? gzdopen(dup(STDIN_FILENO), "r") : gzopen(path, "re")};
    if (!self.file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", name);
    FILE *text = fopencookie(&self, "r", (cookie_io_functions_t){.read = read_bytes});
    const gem_status status = text ? gem_table_read_stream(text, name, query) : gem_fail_memory();
    if (status != GEM_OK)
        explain(&self, name);
    if (text)
        fclose(text);
    gzclose(self.file);
    return status;
}
