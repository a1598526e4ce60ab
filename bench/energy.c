#include "bench/energy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/number.h"
#include "base/system.h"
#include "base/trace.h"

/* Clocks and power take a moment to rise, and the GPU's meter shows that a step late. */
static const uint64_t settling_ns = 150000000;
static const struct timespec between_readings = {0, 4000000};

typedef struct reading {
    uint64_t ns;
    double joules;
} reading;

/* A meter moves in steps, so power is taken from the first step that is seen to the last. */
typedef struct watch {
    bool has[GEM_METERS];
    reading first[GEM_METERS], last[GEM_METERS];
    uint64_t settled_ns;
    atomic_bool stops;
} watch;

static void *watch_meters(void *context) {
    watch *self = context;
    gem_thread_unbind();
    for (; !self->stops; nanosleep(&between_readings, NULL))
        for (gem_meter m = 0; m < GEM_METERS; m++) {
            double joules;
            if (!self->has[m] || !gem_meter_read(m, &joules) || joules == self->last[m].joules ||
                self->stops)
                continue;
            self->last[m] = (reading){gem_now_ns(), joules};
            if (!self->first[m].ns && self->last[m].ns >= self->settled_ns)
                self->first[m] = self->last[m];
        }
    return NULL;
}

gem_status gem_energy_seconds(double *seconds) {
    const char *text = getenv("GEMSXR_ENERGY");
    gem_decimal value;
    if (gem_parse_decimal(text && *text ? text : "0.5", &value) != GEM_OK ||
        (*seconds = gem_decimal_to_double(value)) > 60)
        return gem_fail(GEM_INVALID, "GEMSXR_ENERGY is '%s', not a number of seconds up to 60",
                        text);
    return GEM_OK;
}

gem_status gem_energy_measure(bool with_gpu, gem_status (*run)(void *context), void *context,
                              gem_energy *energy) {
    double seconds;
    watch seen = {0};
    *energy = (gem_energy){0};
    GEM_TRY(gem_energy_seconds(&seconds));
    for (gem_meter m = with_gpu ? GEM_METER_GPU : GEM_METER_HOST; seconds > 0 && m < GEM_METERS;
         m++)
        seen.has[m] = gem_meter_read(m, &seen.last[m].joules);
    if (!seen.has[GEM_METER_GPU] && !seen.has[GEM_METER_HOST])
        return GEM_OK;

    const uint64_t began = gem_now_ns(), end = began + settling_ns + (uint64_t)(seconds * 1e9);
    seen.settled_ns = began + settling_ns;
    pthread_t watcher;
    const int error = pthread_create(&watcher, NULL, watch_meters, &seen);
    if (error)
        return gem_fail(GEM_FAILED, "cannot start a thread to read the meters: %s",
                        strerror(error));
    gem_status status;
    uint64_t runs = 0, now;
    do {
        status = run(context);
        runs++;
    } while ((now = gem_now_ns()) < end && status == GEM_OK);
    seen.stops = true;
    pthread_join(watcher, NULL);

    energy->seconds = (double)(now - began) * 1e-9 / (double)runs;
    for (gem_meter m = 0; m < GEM_METERS; m++)
        if (seen.first[m].ns && seen.last[m].joules > seen.first[m].joules)
            energy->watts[m] = (seen.last[m].joules - seen.first[m].joules) * 1e9 /
                               (double)(seen.last[m].ns - seen.first[m].ns);
    return status;
}

void gem_energy_describe(const gem_energy *energy, size_t events, json_t **row) {
    if (!events || (energy->watts[GEM_METER_GPU] == 0 && energy->watts[GEM_METER_HOST] == 0))
        return;
    json_t *watts = json_object(), *joules = json_object();
    for (gem_meter m = 0; m < GEM_METERS; m++)
        if (energy->watts[m] > 0) {
            gem_json_put(&watts, gem_meter_names[m], json_real(energy->watts[m]));
            gem_json_put(&joules, gem_meter_names[m],
                         json_real(energy->watts[m] * energy->seconds * 1e9 / (double)events));
        }
    gem_json_put(row, "power", watts);
    gem_json_put(row, "energy", joules);
}
