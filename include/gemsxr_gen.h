/* gemsxr's generator, as a library of its own (pkg-config: gemsxr-gen). It links GSL, which is
 * under the GPL, and needs nothing of the analysis library but its header's gem_status.
 *
 * Open a generator on a profile, set keys, run it, read the streams; docs/library.md has an
 * example. It never prints and never exits. A generator is used by one thread at a time. */
#ifndef GEMSXR_GEN_H
#define GEMSXR_GEN_H

#include "gemsxr.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gem_generator gem_generator;

/* Why this thread's last failed call of this library failed. Valid until its next call. */
const char *gem_generator_error(void);

/* Starts from the profile "reference", overlaid with a built-in profile or an INI file unless
 * `profile` is NULL. */
gem_status gem_generator_open(const char *profile, gem_generator **generator);

/* Sets one key, for instance "source.events" to "1e6". On failure nothing changes. */
gem_status gem_generator_set(gem_generator *generator, const char *key, const char *value);

/* A flag of gem_generator_run: keep the photons, and which of them made each event. */
#define GEM_WITH_TRUTH 1u

/* Makes in memory the same bytes as `gemsxr gen`. `threads` is at most 1024, or 0 for every core.
 * The bytes last until the next run, or until the generator is freed. It turns GSL's error handler
 * off. */
gem_status gem_generator_run(gem_generator *generator, unsigned flags, unsigned threads);

/* The records are wide, and so for gem_data_wrap_wide, if detector.channels_per_card is above 256
 * or dataset.record is "wide". */
typedef struct gem_generated_stream {
    const void *records; /* for gem_data_wrap, like the next two */
    size_t events;
    uint32_t first_channel;
    const int64_t *photons; /* with truth: for each event, its photon's number, or -1 */
} gem_generated_stream;

/* These count from 0, and return 0 past the last and 1 before. */
int gem_generator_stream(const gem_generator *generator, size_t number,
                         gem_generated_stream *stream);

typedef struct gem_generated_photon {
    uint64_t time;   /* ticks */
    double position; /* channels; in two dimensions, x */
    double energy;   /* keV */
    uint32_t events;
} gem_generated_photon;

int gem_generator_photon(const gem_generator *generator, size_t number,
                         gem_generated_photon *photon);

/* The same photon's row of pads, or its strip on the plane Y. It is 0 on a row of strips. */
int gem_generator_photon_y(const gem_generator *generator, size_t number, double *y);

/* All the photons at once, as the packed rows of truth.npy (docs/truth.md); NULL without truth.
 * `*has_y` says whether the rows end with that column. */
const void *gem_generator_truth(const gem_generator *generator, size_t *photons, int *has_y);

/* Accepts NULL. */
void gem_generator_free(gem_generator *generator);

#ifdef __cplusplus
}
#endif

#endif
