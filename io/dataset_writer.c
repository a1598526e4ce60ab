#include "io/dataset_writer.h"

#include <unistd.h>
#include <xxhash.h>

#include "base/error.h"
#include "io/inputs.h"
#include "plasma/sight.h"

static gem_short_text stream_name(size_t stream) {
    gem_short_text name;
    snprintf(name.text, sizeof name.text, "stream-%03zu.bin", stream);
    return name;
}

static gem_short_text photons_name(size_t stream) {
    gem_short_text name;
    snprintf(name.text, sizeof name.text, "photons-%03zu.npy", stream);
    return name;
}

static gem_short_text table_name(const gem_key *key, const char *path) {
    if (key->offset == offsetof(gem_config, detector.sight))
        return (gem_short_text){GEM_LINES_FILE};
    gem_short_text name;
    snprintf(name.text, sizeof name.text, "%s.%s", key->name,
             gem_path_has_extension(path, ".npy") ? "npy" : "csv");
    return name;
}

static gem_status open_file(const gem_dataset_writer *writer, const char *name,
                            gem_output **output) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", writer->path, name);
    if (!writer->replaces && access(path, F_OK) == 0)
        return gem_fail(GEM_FAILED, "%s exists; --force replaces the data set", path);
    return gem_output_open_as(path, GEM_REPLACES_INPUTS, output);
}

gem_status gem_dataset_writer_add_file(gem_dataset_writer *writer, const char *name, FILE **file) {
    GEM_TRY(open_file(writer, name, &writer->outputs[writer->output_count]));
    *file = gem_output_file(writer->outputs[writer->output_count++]);
    return GEM_OK;
}

static gem_status copy_table(gem_dataset_writer *writer, const gem_key *key, const char *path) {
    gem_mapping table;
    FILE *copy;
    if (gem_map_path(path, &table) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s: %s", key->name, gem_error_message());
    const gem_status status =
        gem_dataset_writer_add_file(writer, table_name(key, path).text, &copy);
    if (status == GEM_OK && table.size)
        fwrite(table.bytes, 1, table.size, copy);
    gem_unmap(&table);
    return status;
}

static bool has_built_in_lines(const gem_config *config) {
    return config->detector.two_cameras && !*config->detector.sight;
}

static gem_status write_built_in_lines(gem_dataset_writer *writer, const gem_config *config) {
    gem_sight sight;
    FILE *file;
    GEM_TRY(gem_sight_read(NULL, config, &sight));
    GEM_TRY(gem_dataset_writer_add_file(writer, GEM_LINES_FILE, &file));
    gem_sight_write(file, &sight);
    return GEM_OK;
}

gem_status gem_dataset_writer_open(gem_dataset_writer *writer, const char *folder,
                                   const gem_config *config, bool replace) {
    *writer = (gem_dataset_writer){
        .path = folder, .replaces = replace, .record = gem_config_record(config)};
    GEM_TRY(gem_output_open_folder(folder, &writer->folder));
    GEM_TRY(open_file(writer, GEM_DATASET_INDEX, &writer->index));
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++)
        if (key->kind == GEM_KEY_FILE && *((const char *)config + key->offset))
            GEM_TRY(copy_table(writer, key, (const char *)config + key->offset));
    return has_built_in_lines(config) ? write_built_in_lines(writer, config) : GEM_OK;
}

gem_status gem_dataset_writer_spare_truth(const gem_dataset_writer *writer) {
    for (size_t s = 0; s < GEM_MAX_STREAMS; s++) {
        char stream[PATH_MAX], photons[PATH_MAX];
        snprintf(stream, sizeof stream, "%s/%s", writer->path, stream_name(s).text);
        snprintf(photons, sizeof photons, "%s/%s", writer->path, photons_name(s).text);
        if (access(photons, F_OK) == 0 && gem_inputs_find(stream))
            return gem_fail(GEM_FAILED,
                            "%s has a truth, which would be lost if it were rewritten in place; "
                            "give -o another folder",
                            writer->path);
    }
    return GEM_OK;
}

gem_status gem_dataset_writer_add_stream(gem_dataset_writer *writer, uint32_t first_channel,
                                         FILE **file) {
    if (writer->streams == GEM_MAX_STREAMS)
        return gem_fail(GEM_INVALID, "more than %d streams; raise detector.channels_per_card",
                        GEM_MAX_STREAMS);
    GEM_TRY(gem_dataset_writer_add_file(writer, stream_name(writer->streams).text, file));
    gem_output *output = writer->stream_outputs[writer->streams] =
        writer->outputs[writer->output_count - 1];
    writer->files[writer->streams++] =
        (gem_stream_file){.path = gem_output_path(output), .first_channel = first_channel};
    return GEM_OK;
}

gem_status gem_dataset_writer_add_photons(gem_dataset_writer *writer, FILE **file) {
    GEM_TRY(gem_dataset_writer_add_file(writer, photons_name(writer->streams - 1).text, file));
    writer->files[writer->streams - 1].photons =
        basename(gem_output_path(writer->outputs[writer->output_count - 1]));
    return GEM_OK;
}

gem_status gem_dataset_writer_take_stock(gem_dataset_writer *writer, size_t stream) {
    gem_stream_file *listed = &writer->files[stream];
    FILE *file = gem_output_file(writer->stream_outputs[stream]);
    gem_mapping written;
    GEM_TRY(gem_map_written(file, listed->path, &written));
    listed->events = (gem_optional){true, written.size / gem_record_bytes(writer->record)};
    listed->xxh3 = (gem_optional){true, XXH3_64bits(written.bytes, written.size)};
    gem_unmap(&written);
    return GEM_OK;
}

static void remove_unless_written(const gem_dataset_writer *writer, const char *name) {
    for (size_t i = 0; i < writer->output_count; i++)
        if (!strcmp(basename(gem_output_path(writer->outputs[i])), name))
            return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", writer->path, name);
    unlink(path);
}

/* Removes what is left of the set that was here before, which may have had more cards, a truth or
 * other tables. Only files with the names that this writer uses are removed. */
static void remove_rest_of(const gem_data *old, const gem_dataset_writer *writer) {
    for (size_t k = 0; k < GEM_KEYS; k++) {
        const char *path = old->settings.value[k].text;
        const gem_short_text name = table_name(&gem_keys[k], path);
        if (gem_keys[k].kind == GEM_KEY_FILE && !strcmp(basename(path), name.text))
            remove_unless_written(writer, name.text);
    }
    gem_config config;
    if (gem_settings_resolve(&old->settings, &config) == GEM_OK && has_built_in_lines(&config))
        remove_unless_written(writer, GEM_LINES_FILE);
    for (size_t s = 0; s < old->streams.count; s++) {
        const gem_source *source = &old->source[s];
        if (!strcmp(basename(source->name), stream_name(s).text))
            remove_unless_written(writer, stream_name(s).text);
        if (source->photons && !strcmp(basename(source->photons), photons_name(s).text)) {
            remove_unless_written(writer, photons_name(s).text);
            remove_unless_written(writer, GEM_TRUTH_FILE);
            remove_unless_written(writer, GEM_TRUE_CALIBRATION_FILE);
        }
    }
}

static gem_status write_index(const gem_dataset_writer *writer, gem_config config,
                              bool is_generated) {
    gem_stream_file listed[GEM_MAX_STREAMS];
    for (size_t s = 0; s < writer->streams; s++) {
        listed[s] = writer->files[s];
        listed[s].path = basename(listed[s].path);
    }
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++)
        if (key->kind == GEM_KEY_FILE && *((const char *)&config + key->offset))
            GEM_TRY(gem_key_parse(key, table_name(key, (const char *)&config + key->offset).text,
                                  NULL, &config));
    config.dataset.record = writer->record;
    gem_dataset_write_index(gem_output_file(writer->index), &config, is_generated, listed,
                            writer->streams);
    return GEM_OK;
}

gem_status gem_dataset_writer_commit(gem_dataset_writer *writer, const gem_config *config,
                                     bool is_generated) {
    GEM_TRY(write_index(writer, *config, is_generated));
    gem_data *old; /* if it cannot be read, its files stay */
    gem_data_open(&writer->path, 1, GEM_ALLOW_TRUNCATED, &old);
    writer->outputs[writer->output_count] = writer->index;
    /* A generated set can be made again, so only other sets wait until the disk holds them. */
    for (size_t i = 0; !is_generated && i <= writer->output_count; i++)
        gem_output_make_durable(writer->outputs[i]);
    const gem_status status = gem_output_commit(writer->outputs, writer->output_count + 1);
    if (status == GEM_OK && old)
        remove_rest_of(old, writer);
    gem_data_free(old);
    return status;
}

void gem_dataset_writer_close(gem_dataset_writer *writer) {
    for (size_t i = 0; i < writer->output_count; i++)
        gem_output_close(writer->outputs[i]);
    gem_output_close(writer->index);
    gem_output_close(writer->folder);
}
