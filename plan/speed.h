/* The model of how long a batch takes, fitted to timings. docs/planning.md describes it. */
#ifndef GEM_PLAN_SPEED_H
#define GEM_PLAN_SPEED_H

#include "plan/serving.h"

typedef struct gem_speed gem_speed;

/* The timings must outlast it. Free it even after a failure. */
gem_status gem_speed_fit(const gem_timings *timings, gem_speed **speed);
void gem_speed_free(gem_speed *speed);

const gem_timings *gem_speed_timings(const gem_speed *speed);

/* In seconds; NaN if the work's rule was not measured on the engine's route. If only its layout or
 * its record was not, the nearest kind of work stands in, and the estimate says so. */
gem_estimate gem_speed_predict(const gem_speed *speed, gem_engine engine, const gem_work *work);

/* The same for `serve`, with all that it does. */
gem_serving_time gem_speed_serve(const gem_speed *speed, const gem_traffic *traffic);

/* The most events in a measured batch of that kind, or of the one that stands in for it. */
double gem_speed_largest_batch(const gem_speed *speed, gem_work_kind kind);

/* The timing on that route that is most like this one, or NULL. */
const gem_timing *gem_speed_nearest(const gem_speed *speed, gem_engine engine,
                                    const gem_work *work);

#endif
