/* The generator: writes a stream for each card, in fixed memory whatever the size. The bytes depend
 * on the settings alone, and a shorter set is a prefix of a longer one by (time, stream). */
#ifndef GEM_GEN_GENERATE_H
#define GEM_GEN_GENERATE_H

#include "gen/truth_writer.h"

/* Called now and then, by one thread at a time, with the share of the work that is done. */
typedef void gem_progress(double done);

typedef struct gem_generation {
    gem_optional end_time; /* if given, stop so many ticks after source.start, and not after
                              source.events events */
    unsigned threads;
    gem_progress *progress; /* may be NULL, like the next */
    const gem_truth_files *truth;
} gem_generation;

/* Checks the generator's settings, and tells the number of streams that they make. */
gem_status gem_generate_count_cards(const gem_config *config, size_t *cards);

/* Writes each card's records to its empty file, and fills in its `files` entry; of that, only the
 * path must be set beforehand, for messages. */
gem_status gem_generate(const gem_config *config, const gem_generation *generation,
                        FILE *const *streams, gem_stream_file *files);

#endif
