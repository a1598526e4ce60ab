/* Streams with their names, their mappings and the settings that came with them. */
#ifndef GEM_CORE_DATA_H
#define GEM_CORE_DATA_H

#include "base/file.h"
#include "core/settings.h"
#include "core/streams.h"

typedef struct gem_source {
    char *name;          /* the file's path, or "stream N" */
    gem_mapping mapping; /* empty if the memory is not ours */
    char *photons;       /* the path of its part of the truth, or NULL */
    gem_optional xxh3;   /* as dataset.ini gives it */
} gem_source;

struct gem_data {
    gem_record record;
    gem_streams streams;
    gem_source source[GEM_MAX_STREAMS];
    size_t holder, holders; /* of gem_data_open_held */
    gem_settings settings;
    size_t warnings;
    char *warning[GEM_MAX_STREAMS + 1];
};

/* Which of several processes holds a stream, where each has only some. */
static inline size_t gem_stream_holder(size_t stream, size_t holders) {
    return stream % holders;
}

/* What is known of a stream file before it is opened. */
typedef struct gem_stream_file {
    const char *path;
    uint64_t first_channel;
    gem_optional events, xxh3;
    const char *photons; /* may be NULL */
} gem_stream_file;

/* Says which record the streams have, in the settings too. It is narrow to begin with. */
gem_status gem_data_set_record(gem_data *data, gem_record record);

/* Adds a mapped file as one more stream. It takes the mapping over, even if it fails. */
gem_status gem_data_adopt(gem_data *data, gem_mapping mapping, const gem_stream_file *file,
                          unsigned flags);

/* Adds the current error message to the warnings, unless there are hundreds already. */
gem_status gem_data_warn(gem_data *data);

/* Reads every stream, and names the first place where time goes backwards. */
gem_status gem_data_check_order(const gem_data *data);

/* Passes on the status of some work on the data. If that is a failure and time goes backwards in a
 * stream, the error becomes the place where it does, since bad times cause all kinds of others. */
gem_status gem_data_explain(const gem_data *data, gem_status status);

/* Reads every stream: its order, and its checksum where one is on record. */
gem_status gem_data_verify(const gem_data *data);

/* XXH3-64 over each stream's first channel and own XXH3-64, as little-endian u64 pairs. */
uint64_t gem_streams_digest(const gem_streams *streams);

/* The same in two steps, for streams that are not all in one place. */
uint64_t gem_streams_checksum(const gem_streams *streams, size_t stream);
uint64_t gem_streams_digest_of(const gem_streams *streams, const uint64_t *checksums);

#endif
