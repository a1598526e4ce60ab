/* What really happened: each photon, and which of them made each event (docs/truth.md). */
#ifndef GEM_GEN_TRUTH_H
#define GEM_GEN_TRUTH_H

#include <stddef.h>
#include <string.h>

#include "core/data.h"

/* A row of truth.npy. The truth of a row of strips has no y, and its rows end before that. */
typedef struct __attribute__((packed)) gem_true_photon {
    uint64_t time;
    double position, energy;
    uint32_t events;
    double y;
} gem_true_photon;

#define GEM_TRUTH_LAYOUT "time:u64le,position:f64le,energy:f64le,events:u32le"

static inline const char *gem_truth_layout(bool has_y) {
    return has_y ? GEM_TRUTH_LAYOUT ",y:f64le" : GEM_TRUTH_LAYOUT;
}

static inline size_t gem_truth_row_bytes(bool has_y) {
    return has_y ? sizeof(gem_true_photon) : offsetof(gem_true_photon, y);
}

/* It starts zeroed, and is closed even after a failure. */
typedef struct gem_truth {
    const uint8_t *rows; /* by time; read them with gem_truth_photon */
    bool has_y;
    size_t count;
    /* For each event of a stream, its photon's row, or -1. NULL for a stream that has no truth. */
    const int64_t *origins[GEM_MAX_STREAMS];
    size_t mapped;
    gem_mapping mappings[GEM_MAX_STREAMS + 1];
} gem_truth;

static inline gem_true_photon gem_truth_photon(const gem_truth *truth, size_t number) {
    gem_true_photon photon = {0};
    if (truth->has_y)
        memcpy(&photon, truth->rows + number * gem_truth_row_bytes(true), sizeof photon);
    else
        memcpy(&photon, truth->rows + number * gem_truth_row_bytes(false),
               gem_truth_row_bytes(false));
    return photon;
}

bool gem_data_has_truth(const gem_data *data);

/* Notes the truth's files as inputs, so that no output replaces them. They belong to the data even
 * when a command does not read them. */
gem_status gem_truth_note_inputs(const gem_data *data);

gem_status gem_truth_open(const gem_data *data, gem_truth *truth);

/* These take a mapped .npy file over: the photons first, and then the origins of each stream. */
gem_status gem_truth_adopt_photons(gem_truth *truth, gem_mapping file, const char *name);
gem_status gem_truth_adopt_origins(gem_truth *truth, size_t stream, size_t events, gem_mapping file,
                                   const char *name);

void gem_truth_close(gem_truth *truth);

#endif
