#include <stdlib.h>

#include "base/error.h"
#include "base/system.h"
#include "gemsxr_gen.h"
#include "gen/in_memory.h"
#include "kernels/backends.h"

struct gem_generator {
    gem_settings settings;
    gem_data *data;
    gem_truth truth;
};

const char *gem_generator_error(void) {
    return gem_error_message();
}

gem_status gem_generator_open(const char *profile, gem_generator **generator) {
    gem_generator *self = calloc(1, sizeof *self);
    *generator = NULL;
    if (!self)
        return gem_fail_memory();
    gem_settings_init(&self->settings);
    gem_status status = gem_settings_load(&self->settings, "reference");
    if (status == GEM_OK && profile)
        status = gem_settings_load(&self->settings, profile);
    if (status == GEM_OK)
        *generator = self;
    else
        free(self);
    return status;
}

gem_status gem_generator_set(gem_generator *generator, const char *key, const char *value) {
    return gem_settings_set(&generator->settings, key, value);
}

static void forget_run(gem_generator *self) {
    gem_data_free(self->data);
    gem_truth_close(&self->truth);
    self->data = NULL;
    self->truth = (gem_truth){0};
}

gem_status gem_generator_run(gem_generator *generator, unsigned flags, unsigned threads) {
    forget_run(generator);
    if (flags & ~GEM_WITH_TRUTH)
        return gem_fail(GEM_INVALID, "unknown flags %#x", flags);
    if (threads > GEM_MAX_THREADS)
        return gem_fail(GEM_INVALID, "%u threads are more than %d", threads, GEM_MAX_THREADS);
    const gem_status status = gem_generate_with_truth(
        &generator->settings, threads ? threads : gem_host_threads(), &generator->data,
        flags & GEM_WITH_TRUTH ? &generator->truth : NULL);
    if (status != GEM_OK)
        forget_run(generator);
    return status;
}

int gem_generator_stream(const gem_generator *generator, size_t number,
                         gem_generated_stream *stream) {
    if (!generator->data || number >= generator->data->streams.count)
        return 0;
    const gem_span *span = &generator->data->streams.span[number];
    *stream = (gem_generated_stream){span->records, span->events, span->first_channel,
                                     generator->truth.origins[number]};
    return 1;
}

int gem_generator_photon(const gem_generator *generator, size_t number,
                         gem_generated_photon *photon) {
    if (number >= generator->truth.count)
        return 0;
    const gem_true_photon row = gem_truth_photon(&generator->truth, number);
    *photon = (gem_generated_photon){row.time, row.position, row.energy, row.events};
    return 1;
}

int gem_generator_photon_y(const gem_generator *generator, size_t number, double *y) {
    if (number >= generator->truth.count)
        return 0;
    *y = gem_truth_photon(&generator->truth, number).y;
    return 1;
}

const void *gem_generator_truth(const gem_generator *generator, size_t *photons, int *has_y) {
    *photons = generator->truth.count;
    *has_y = generator->truth.has_y;
    return generator->truth.rows;
}

void gem_generator_free(gem_generator *generator) {
    if (generator)
        forget_run(generator);
    free(generator);
}
