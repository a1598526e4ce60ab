/* A gain and a mask for each channel. They turn records into records before any back end sees them,
 * so no fast path knows of them. */
#ifndef GEM_CORE_CALIBRATION_H
#define GEM_CORE_CALIBRATION_H

#include <stdio.h>

#include "core/config.h"
#include "core/streams.h"
#include "gemsxr.h"

enum { GEM_UNIT_GAIN = 65536, GEM_MAX_GAIN = 256 };

/* How many events are calibrated at a time, on their way to the driver. */
enum { GEM_CALIBRATED_EVENTS = 1 << 20 };

/* All zeros change nothing, so the memory of channels that do not exist is never touched. */
typedef struct gem_calibration {
    int32_t gain_above_unit[GEM_MAX_LOCAL_CHANNELS];
    bool masked[GEM_MAX_LOCAL_CHANNELS];
} gem_calibration;

/* Gains are in 65536ths. */
static inline uint32_t gem_gain(const gem_calibration *calibration, size_t channel) {
    return (uint32_t)(GEM_UNIT_GAIN + calibration->gain_above_unit[channel]);
}

static inline void gem_set_gain(gem_calibration *calibration, size_t channel, uint32_t gain) {
    calibration->gain_above_unit[channel] = (int32_t)gain - GEM_UNIT_GAIN;
}

/* Makes a calibration that changes nothing, to be released with free(). */
gem_status gem_calibration_new(gem_calibration **calibration);

/* One more than the last channel that it changes, but at least the pack rule's 65,536. */
uint32_t gem_calibration_channels(const gem_calibration *calibration);

/* The copy of NULL is NULL. */
gem_status gem_calibration_copy(const gem_calibration *calibration, gem_calibration **copy);

/* XXH3-64 of those channels' gains as u32, and then of their masks as bytes. */
uint64_t gem_calibration_digest(const gem_calibration *calibration);

/* Reads one from a CSV file. An empty path gives NULL, which stands for no calibration. The
 * settings tell which channels there are, as far as they are known. */
gem_status gem_calibration_read(const char *path, const gem_config *config,
                                gem_calibration **calibration);

/* The caller checks `file` for errors. */
void gem_calibration_write(FILE *file, const gem_calibration *calibration, uint32_t channels);

static inline uint32_t gem_calibrated_charge(uint32_t charge, uint32_t gain) {
    const uint64_t scaled = ((uint64_t)charge * gain + GEM_UNIT_GAIN / 2) / GEM_UNIT_GAIN;
    return (uint32_t)GEM_MIN(scaled, UINT16_MAX);
}

static inline bool gem_is_masked(const gem_calibration *calibration, uint32_t channel) {
    return calibration && calibration->masked[channel];
}

/* Writes the calibrated events to `records`, which has room for all the raw ones, and points the
 * streams at them. Returns false if time goes backwards in a stream. */
bool gem_calibrate(const gem_calibration *calibration, gem_streams *streams, uint8_t *records,
                   unsigned threads);

/* Drops the masked events at both ends of each stream, unless the calibration is NULL. Returns
 * false if time goes backwards among them. */
bool gem_trim_masked(const gem_calibration *calibration, gem_streams *streams);

#endif
