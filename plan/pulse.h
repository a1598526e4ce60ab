/* A pulse as a few steady stages. A short sample of each then stands for a pulse of any length,
 * whatever the source does in it. */
#ifndef GEM_PLAN_PULSE_H
#define GEM_PLAN_PULSE_H

#include "core/settings.h"

enum { GEM_STAGE_LEVELS = 8, GEM_MAX_STAGES = 2 * GEM_STAGE_LEVELS };

typedef struct gem_stage {
    double share;          /* of the pulse's time */
    double plasma, influx; /* photons a second */
    double swing;          /* of the sawteeth in the core: from -depth to depth */
} gem_stage;

static inline double gem_stage_rate(const gem_stage *stage) {
    return stage->plasma + stage->influx;
}

typedef struct gem_pulse {
    size_t count;
    gem_stage stages[GEM_MAX_STAGES];
    gem_stage peak;
    bool is_steady;
} gem_pulse;

gem_status gem_pulse_divide(const gem_config *config, double seconds, gem_pulse *pulse);

/* Changes the settings into those of a source that stays in this stage. */
gem_status gem_stage_freeze(const gem_stage *stage, gem_settings *settings);

#endif
