/* Events that no photon made: noise, hot channels and sparks. */
#ifndef GEM_GEN_FAULTS_H
#define GEM_GEN_FAULTS_H

#include "gen/detector.h"

/* The values select random streams, so changing them changes the data. */
typedef enum gem_fault { GEM_NOISE, GEM_HOT_CHANNEL, GEM_SPARK, GEM_FAULTS } gem_fault;

typedef struct gem_faults {
    double per_tick[GEM_FAULTS]; /* on the whole detector */
    double noise_charge;
    uint32_t spark_width, spark_height, hot_count;
    uint32_t spark_events; /* at most */
    uint32_t *hot;
} gem_faults;

/* `faults` starts zeroed, and is closed even after a failure. */
gem_status gem_faults_open(const gem_config *config, gem_faults *faults);
void gem_faults_close(gem_faults *faults);

static inline size_t gem_fault_max_events(const gem_faults *faults, gem_fault fault) {
    return fault == GEM_SPARK ? faults->spark_events : 1;
}

/* Writes the events of one fault, somewhere in these ticks, and returns their number. */
size_t gem_fault_draw(const gem_faults *faults, gem_fault fault, const gem_detector *detector,
                      gem_random *random, uint64_t start, uint64_t ticks, gem_tagged_event *events);

#endif
