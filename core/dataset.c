#include "core/dataset.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"

typedef struct listed_stream {
    bool listed;
    char *path, *photons;
    gem_stream_file file;
} listed_stream;

typedef struct index_reader {
    const char *path;
    gem_data *data;
    uint64_t format;
    listed_stream stream[GEM_MAX_STREAMS];
} index_reader;

static gem_status add_file(gem_data *data, const gem_stream_file *file, unsigned flags) {
    gem_mapping mapping = {NULL, 0};
    if (gem_stream_holder(data->streams.count, data->holders) != data->holder) {
        const gem_stream_file elsewhere = {
            .path = file->path, .first_channel = file->first_channel, .xxh3 = file->xxh3};
        return gem_data_adopt(data, mapping, &elsewhere, flags);
    }
    GEM_TRY(gem_map_path(file->path, &mapping));
    return gem_data_adopt(data, mapping, file, flags);
}

/* A section that was copied and only half edited loses a card, or counts one twice. */
static gem_status set_file(index_reader *reader, listed_stream *stream,
                           const gem_ini_entry *entry) {
    char *path;
    GEM_TRY(gem_ini_path(entry, &path));
    bool suspect = stream->path && strcmp(stream->path, path) != 0;
    if (suspect)
        gem_error_set("%s: [%s] had the file %s already, which is now left out", entry->origin,
                      entry->section, stream->path);
    for (const listed_stream *other = reader->stream; other < reader->stream + GEM_MAX_STREAMS;
         other++)
        if (other != stream && other->path && !strcmp(other->path, path)) {
            gem_error_set("%s: %s is listed twice", entry->origin, path);
            suspect = true;
        }
    free(stream->path);
    stream->file.path = stream->path = path;
    return suspect ? gem_data_warn(reader->data) : GEM_OK;
}

static gem_status parse_checksum(const char *text, gem_optional *checksum) {
    if (strlen(text) != 16 || strspn(text, "0123456789abcdefABCDEF") != 16)
        return gem_fail(GEM_INVALID, "'%s' is not 16 hex digits", text);
    *checksum = (gem_optional){true, strtoull(text, NULL, 16)};
    return GEM_OK;
}

static gem_status apply_stream_key(index_reader *reader, listed_stream *stream,
                                   const gem_ini_entry *entry) {
    enum { FILE_KEY, FIRST_CHANNEL_KEY, EVENTS_KEY, PHOTONS_KEY, XXH3_KEY };
    static const char *const keys[] = {"file", "first_channel", "events", "photons", "xxh3", NULL};
    unsigned key;
    GEM_TRY(gem_parse_choice(entry->key, keys, &key));
    stream->listed = true;
    switch (key) {
    case FILE_KEY:
        return set_file(reader, stream, entry);
    case FIRST_CHANNEL_KEY:
        return gem_parse_whole(entry->value, 0, UINT64_MAX, &stream->file.first_channel);
    case EVENTS_KEY:
        stream->file.events.given = true;
        return gem_parse_whole(entry->value, 0, UINT64_MAX, &stream->file.events.value);
    case PHOTONS_KEY:
        free(stream->photons);
        GEM_TRY(gem_ini_path(entry, &stream->photons));
        stream->file.photons = stream->photons;
        return GEM_OK;
    default:
        return parse_checksum(entry->value, &stream->file.xxh3);
    }
}

static gem_status apply_entry(void *context, const gem_ini_entry *entry) {
    index_reader *reader = context;
    if (!gem_is_stream_section(entry->section))
        return gem_settings_apply(&reader->data->settings, entry);
    uint64_t number;
    if (gem_parse_whole(entry->section + strlen("stream"), 0, GEM_MAX_STREAMS - 1, &number))
        return gem_fail(GEM_INVALID, "[%s] is not one of [stream 0] to [stream %d]", entry->section,
                        GEM_MAX_STREAMS - 1);
    const gem_status status = apply_stream_key(reader, &reader->stream[number], entry);
    return status == GEM_OK
               ? GEM_OK
               : gem_fail(status, "[%s] %s: %s", entry->section, entry->key, gem_error_message());
}

/* A newer format explains any key that is unknown here, so it is looked for first. */
static gem_status apply_format(void *context, const gem_ini_entry *entry) {
    index_reader *reader = context;
    if (strcasecmp(entry->key, "format") != 0 || gem_is_stream_section(entry->section))
        return GEM_OK;
    GEM_TRY(gem_settings_apply(&reader->data->settings, entry));
    return gem_parse_whole(entry->value, 1, GEM_DATASET_FORMAT, &reader->format);
}

static gem_status read_index(index_reader *reader) {
    GEM_TRY(gem_note_input(reader->path));
    FILE *file = fopen(reader->path, "re");
    if (!file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", reader->path);
    gem_status status = gem_ini_read(file, reader->path, apply_format, reader);
    if (status == GEM_OK) {
        rewind(file);
        status = gem_ini_read(file, reader->path, apply_entry, reader);
    }
    fclose(file);
    return status;
}

static gem_status open_listed(index_reader *reader, unsigned flags) {
    gem_data *data = reader->data;
    GEM_TRY(read_index(reader));
    const bool is_wide = gem_settings_say_wide(&data->settings);
    if (is_wide && reader->format < 2)
        return gem_fail(GEM_INVALID, "%s: record = wide needs format = 2 in [dataset]",
                        reader->path);
    GEM_TRY(gem_data_set_record(data, is_wide ? GEM_WIDE : GEM_NARROW));
    for (size_t s = 0; s < GEM_MAX_STREAMS; s++) {
        if (!reader->stream[s].listed)
            continue;
        if (!reader->stream[s].path)
            return gem_fail(GEM_INVALID, "%s: [stream %zu] names no file", reader->path, s);
        GEM_TRY(add_file(data, &reader->stream[s].file, flags));
    }
    if (!data->streams.count)
        return gem_fail(GEM_INVALID, "%s lists no [stream N]; is it a profile?", reader->path);
    return GEM_OK;
}

bool gem_is_data_set(const char *path) {
    const char *extension = strrchr(path, '.');
    return gem_path_is_folder(path) || (extension && !strcasecmp(extension, ".ini"));
}

static gem_status open_data_set(gem_data *data, const char *path, unsigned flags) {
    char *index_path;
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    if ((gem_path_is_folder(path) ? asprintf(&index_path, "%s%s" GEM_DATASET_INDEX, path, separator)
                                  : asprintf(&index_path, "%s", path)) < 0)
        return gem_fail_memory();
    index_reader reader = {.path = index_path, .data = data};
    const gem_status status = open_listed(&reader, flags);
    for (size_t s = 0; s < GEM_MAX_STREAMS; s++) {
        free(reader.stream[s].path);
        free(reader.stream[s].photons);
    }
    free(index_path);
    return status;
}

gem_status gem_split_file_argument(const char *argument, char path[PATH_MAX],
                                   uint64_t *first_channel) {
    const char *at = strrchr(argument, '@');
    *first_channel = 0;
    if (!at || strchr(at, '/') || access(argument, F_OK) == 0)
        at = argument + strlen(argument);
    else if (gem_parse_whole(at + 1, 0, UINT64_MAX, first_channel) != GEM_OK)
        return gem_fail(GEM_INVALID, "%s is neither a file nor FILE@FIRST_CHANNEL: %s", argument,
                        gem_error_message());
    snprintf(path, PATH_MAX, "%.*s", (int)(at - argument), argument);
    return GEM_OK;
}

static bool begins_as_text(gem_mapping file) {
    size_t i = 0;
    const size_t end = GEM_MIN(file.size, 256);
    while (i < end && (file.bytes[i] >= ' ' || isspace(file.bytes[i])))
        i++;
    return end && i == end;
}

/* Any bytes can be read as records, and a stream file may have any name. So a file is taken for
 * something else only if its name and its first bytes agree on that. */
static gem_status refuse_other_formats(const char *path) {
    static const struct {
        const char *extension, *signature;
    } formats[] = {{".tpx3", "TPX3"},     {".csv", NULL},     {".gz", "\x1f\x8b\x08"},
                   {".npy", "\x93NUMPY"}, {".h5", "\x89HDF"}, {".hdf5", "\x89HDF"}};
    for (size_t i = 0; i < GEM_COUNT(formats); i++) {
        const char *signature = formats[i].signature;
        gem_mapping file;
        if (!gem_path_has_extension(path, formats[i].extension) ||
            gem_map_path(path, &file) != GEM_OK)
            continue;
        const bool agree = signature ? file.size >= strlen(signature) &&
                                           !memcmp(file.bytes, signature, strlen(signature))
                                     : begins_as_text(file);
        gem_unmap(&file);
        if (agree)
            return gem_fail(GEM_FAILED,
                            "%s is neither a data set nor a stream file; if it holds hits, make a "
                            "data set of them with `gemsxr import %s -o DIR`",
                            path, path);
    }
    return GEM_OK;
}

static gem_status open_bare_file(gem_data *data, const char *argument, unsigned flags) {
    char path[PATH_MAX];
    gem_stream_file file = {.path = path};
    GEM_TRY(gem_split_file_argument(argument, path, &file.first_channel));
    GEM_TRY(refuse_other_formats(path));
    return add_file(data, &file, flags);
}

typedef struct overlap_search {
    uint16_t owner[GEM_MAX_LOCAL_CHANNELS]; /* 1 + a stream's number */
    uint64_t events[GEM_WIDE_CARD_CHANNELS];
} overlap_search;

static gem_status find_overlap(gem_data *data, gem_occupancy_pool *pool, void *context,
                               overlap_search *search) {
    const uint32_t card_channels = gem_record_channels(data->record);
    for (size_t s = 0; s < data->streams.count; s++) {
        gem_stream_occupancy(&data->streams, s, search->events);
        for (uint32_t c = 0; pool && c < card_channels; c += GEM_CARD_CHANNELS)
            pool(context, search->events + c);
        for (uint32_t c = 0; c < card_channels; c++) {
            const uint32_t channel = data->streams.span[s].first_channel + c;
            if (!search->events[c])
                continue;
            if (search->owner[channel]) {
                gem_error_set("%s and %s both have events on channel %" PRIu32
                              "; if they are different cards, give each as FILE@FIRST_CHANNEL",
                              data->source[search->owner[channel] - 1].name, data->source[s].name,
                              channel);
                return gem_data_warn(data);
            }
            search->owner[channel] = (uint16_t)(s + 1);
        }
    }
    return GEM_OK;
}

/* Cards number their channels from 0, so overlap usually means a forgotten first channel. */
gem_status gem_data_warn_of_overlap(gem_data *data, gem_occupancy_pool *pool, void *context) {
    overlap_search *search = calloc(1, sizeof *search);
    if (!search)
        return gem_fail_memory();
    const gem_status status = find_overlap(data, pool, context, search);
    free(search);
    return status;
}

static gem_status open_paths(gem_data *data, const char *const *paths, size_t count,
                             unsigned flags) {
    if (count == 0)
        return gem_fail(GEM_INVALID, "no data given");
    if (count > GEM_MAX_STREAMS)
        return gem_fail(GEM_FAILED, "%zu files are more than %d streams", count, GEM_MAX_STREAMS);
    if (count == 1 && gem_is_data_set(paths[0]))
        return open_data_set(data, paths[0], flags);
    GEM_TRY(gem_data_set_record(data, flags & GEM_WIDE_FILES ? GEM_WIDE : GEM_NARROW));
    for (size_t i = 0; i < count; i++) {
        if (gem_is_data_set(paths[i]))
            return gem_fail(GEM_INVALID, "%s is a data set, which must be given alone", paths[i]);
        GEM_TRY(open_bare_file(data, paths[i], flags));
    }
    return count > 1 && data->holders == 1 ? gem_data_warn_of_overlap(data, NULL, NULL) : GEM_OK;
}

gem_status gem_data_open_held(const char *const *paths, size_t count, unsigned flags, size_t holder,
                              size_t holders, gem_data **data) {
    GEM_TRY(gem_data_new(data));
    (*data)->holder = holder;
    (*data)->holders = holders;
    const gem_status status = open_paths(*data, paths, count, flags);
    if (status != GEM_OK) {
        gem_data_free(*data);
        *data = NULL;
    }
    return status;
}

gem_status gem_data_open(const char *const *paths, size_t count, unsigned flags, gem_data **data) {
    return gem_data_open_held(paths, count, flags, 0, 1, data);
}

static void write_settings(FILE *file, const gem_config *config, bool is_generated) {
    const gem_key *last = gem_keys;
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        const bool is_default = !strcmp(text, key->fallback);
        if (is_default && (!*text || key->meaning & GEM_NEEDS_FORMAT_2 ||
                           (!is_generated && key->meaning & GEM_OF_GENERATOR)))
            continue;
        const size_t section = strcspn(key->name, ".");
        if (strncmp(key->name, last->name, section + 1) != 0)
            fprintf(file, "\n[%.*s]\n", (int)section, key->name);
        fprintf(file, "%s = %s\n", key->name + section + 1, text);
        last = key;
    }
}

void gem_dataset_write_index(FILE *file, const gem_config *config, bool is_generated,
                             const gem_stream_file *streams, size_t count) {
    fprintf(file, "[dataset]\nformat = %d\n", gem_config_format(config));
    write_settings(file, config, is_generated);
    for (size_t s = 0; s < count; s++) {
        fprintf(file,
                "\n[stream %zu]\nfile = %s\nfirst_channel = %" PRIu64 "\nevents = %" PRIu64
                "\nxxh3 = %016" PRIx64 "\n",
                s, streams[s].path, streams[s].first_channel, streams[s].events.value,
                streams[s].xxh3.value);
        if (streams[s].photons)
            fprintf(file, "photons = %s\n", streams[s].photons);
    }
}
