/* The model of how long `serve` takes over a stretch of a detector's data when it runs flat out.
 * docs/planning.md describes it. */
#ifndef GEM_PLAN_SERVING_H
#define GEM_PLAN_SERVING_H

#include "plan/quantity.h"
#include "plan/timings.h"

/* They run on threads of their own. */
typedef enum gem_serving_part {
    GEM_RECEIVING,
    GEM_ANALYSING,
    GEM_PUBLISHING,
    GEM_RECORDING,
    GEM_SERVING_PARTS
} gem_serving_part;

/* In seconds. A part that the server does not have is NaN. */
typedef struct gem_serving_time {
    gem_estimate whole, alone[GEM_SERVING_PARTS];
} gem_serving_time;

enum { GEM_SERVING_TERMS = 12 };

typedef struct gem_serving {
    double terms[GEM_SERVING_TERMS];
    double cores;          /* of the measured host */
    bool has_cpu, has_gpu; /* whether `serve` was measured on it */
    /* For each part, the most bytes of slices for a byte of input that it was measured with. */
    double most_output[GEM_SERVING_PARTS];
} gem_serving;

/* `analysis` has, for each row of `timings->served`, the seconds that its events take offline. A
 * row where that is NaN is left out. With no rows, the terms keep rough built-in values. */
gem_status gem_serving_fit(const gem_timings *timings, const double *analysis,
                           gem_serving *serving);

gem_serving_time gem_serving_predict(const gem_serving *serving, const gem_traffic *traffic,
                                     gem_estimate analysis);

#endif
