/* One pulse's histogram file, with a table of its slices' counters and flags. It is saved as it
 * grows, so that it outlives the process. Slices that are left out are empty in it, and flagged. */
#ifndef GEM_LIVE_RECORDING_H
#define GEM_LIVE_RECORDING_H

#include "io/histogram_writer.h"
#include "io/json.h"
#include "io/slice_table.h"
#include "live/incidents.h"

/* It starts zeroed. */
typedef struct gem_recording {
    gem_histogram_writer writer;
    gem_slice_table table;
    const gem_rule *rule;
    bool is_saved;

    /* The slices that do not yet fill a chunk of the file. */
    size_t held;
    bool has_counts;
    uint32_t *bins;
    gem_slice_row rows[512];
} gem_recording;

/* The most slices that are held, and then written together: about a tenth of a second of them. */
uint64_t gem_recording_chunk_slices(double slices_a_second);

/* Close it even after a failure. */
gem_status gem_recording_open(gem_recording *recording, const char *path, const gem_config *config,
                              const gem_rule *rule);

/* Adds a slice. Unless `bins` is NULL, it is pointed to the slice's bins, all 0, for the caller to
 * fill in before the next call. */
gem_status gem_recording_add(gem_recording *recording, uint64_t number, const gem_slice_row *row,
                             uint32_t **bins);

/* Puts all but a tenth of a second's slices on the disk. */
gem_status gem_recording_save(gem_recording *recording);

typedef struct gem_recording_facts {
    gem_run_facts run;
    uint64_t slices;
    gem_losses losses;
    const json_t *versions; /* an array that says what each is */
} gem_recording_facts;

/* Completes the file. The caller then commits the writer's output, or abandons it. */
gem_status gem_recording_finish(gem_recording *recording, const gem_recording_facts *facts);

/* One that is unfinished stays as it was last saved. It is zeroed again. */
void gem_recording_close(gem_recording *recording);

#endif
