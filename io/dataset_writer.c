#include "io/dataset_writer.h"

#include <limits.h>
#include <unistd.h>

#include "core/error.h"

static void stream_path(const gem_dataset_writer *writer, size_t stream, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/stream-%03zu.bin", writer->path, stream);
}

static gem_status open_file(const char *path, bool replace, gem_output **output) {
    if (!replace && access(path, F_OK) == 0)
        return gem_fail(GEM_FAILED, "%s exists; --force replaces the data set", path);
    return gem_output_open(path, output);
}

gem_status gem_dataset_writer_open(gem_dataset_writer *writer, const char *folder, size_t streams,
                                   bool replace) {
    *writer = (gem_dataset_writer){.path = folder, .streams = streams};
    GEM_TRY(gem_output_open_folder(folder, &writer->folder));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" GEM_DATASET_INDEX, folder);
    GEM_TRY(open_file(path, replace, &writer->outputs[streams]));
    for (size_t s = 0; s < streams; s++) {
        stream_path(writer, s, path);
        GEM_TRY(open_file(path, replace, &writer->outputs[s]));
        writer->descriptors[s] = fileno(gem_output_file(writer->outputs[s]));
        writer->files[s].path = gem_output_path(writer->outputs[s]);
    }
    return GEM_OK;
}

gem_status gem_dataset_writer_commit(gem_dataset_writer *writer, const gem_config *config) {
    gem_stream_file listed[GEM_MAX_STREAMS];
    for (size_t s = 0; s < writer->streams; s++) {
        listed[s] = writer->files[s];
        listed[s].path += strlen(writer->path) + 1;
    }
    gem_output *index = writer->outputs[writer->streams];
    /* The set that is here may have more cards. If it cannot be read, its files stay. */
    gem_data *old;
    gem_data_open(&writer->path, 1, GEM_ALLOW_TRUNCATED, &old);
    gem_dataset_write_index(gem_output_file(index), config, listed, writer->streams);
    const gem_status status = gem_output_commit(writer->outputs, writer->streams + 1);
    for (size_t s = writer->streams; status == GEM_OK && old && s < old->streams.count; s++) {
        char path[PATH_MAX];
        stream_path(writer, s, path);
        if (!strcmp(basename(path), basename(old->source[s].name)))
            unlink(path);
    }
    gem_data_free(old);
    return status;
}

void gem_dataset_writer_close(gem_dataset_writer *writer) {
    for (size_t s = 0; s <= writer->streams; s++)
        gem_output_close(writer->outputs[s]);
    gem_output_close(writer->folder);
}
