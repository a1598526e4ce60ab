/* A gain and a mask for each channel. They turn records into records before any back end sees them,
 * so no fast path knows of them. */
#ifndef GEM_CORE_CALIBRATION_H
#define GEM_CORE_CALIBRATION_H

#include <stdio.h>

#include "base/file.h"
#include "core/streams.h"

enum { GEM_UNIT_GAIN = 65536, GEM_MAX_GAIN = 256 };

typedef struct gem_calibration {
    uint32_t gain[GEM_MAX_CHANNELS]; /* in 65536ths */
    bool masked[GEM_MAX_CHANNELS];
} gem_calibration;

/* One that changes nothing; free() it. */
gem_status gem_calibration_new(gem_calibration **calibration);

/* That of a CSV file, or NULL for an empty path; free() it. */
gem_status gem_calibration_read(const char *path, gem_calibration **calibration);

/* The caller checks `file` for errors. */
void gem_calibration_write(FILE *file, const gem_calibration *calibration, uint32_t channels);

static inline uint32_t gem_calibrated_charge(uint32_t charge, uint32_t gain) {
    const uint64_t scaled = ((uint64_t)charge * gain + GEM_UNIT_GAIN / 2) / GEM_UNIT_GAIN;
    return (uint32_t)GEM_MIN(scaled, UINT16_MAX);
}

/* Points the streams at their calibrated events, in `records`, which has room for them all. Returns
 * false if time goes backwards in one. */
bool gem_calibrate(const gem_calibration *calibration, gem_streams *streams, uint8_t *records);

/* What the rule is applied to. */
typedef struct gem_input {
    gem_streams streams;
    uint64_t masked;              /* events that are not in them */
    gem_calibration *calibration; /* or NULL */
    gem_mapping copy;
} gem_input;

/* With an empty path, the input is `raw` itself, which must outlive it. Otherwise it is a copy in a
 * scratch file, calibrated by that CSV file. Close it even after a failure. */
gem_status gem_input_open(const gem_streams *raw, const char *calibration_path, gem_input *input);

/* The same for a calibration in memory, which the input takes over. */
gem_status gem_input_calibrate(const gem_streams *raw, gem_calibration *calibration,
                               gem_input *input);

void gem_input_close(gem_input *input);

#endif
