/* The back ends, and the options that choose and tune them. */
#ifndef GEM_KERNELS_BACKENDS_H
#define GEM_KERNELS_BACKENDS_H

#include "base/embedded.h"
#include "base/number.h"
#include "base/pool.h"
#include "core/backend.h"

extern const gem_backend gem_backend_octave, gem_backend_staged, gem_backend_seq, gem_backend_cpu;
extern const gem_backend gem_backend_cuda_paper, gem_backend_cuda_cub, gem_backend_cuda;

/* The .m files of paper/ and kernels/baselines/. */
extern const gem_embedded gem_octave_scripts[];

/* From the plainest to the most tuned; NULL ends the list. */
extern const gem_backend *const gem_backends[];

extern const char *const gem_isa_names[];
extern const char *const gem_transfer_names[];

gem_options gem_options_default(void);

/* Sets the back end, and gives a plug-in's axes their usual values. */
void gem_options_use(gem_options *options, const gem_backend *backend);

/* One row for each key of gem_options_set but "backend" and "buffer". These are also the
 * benchmark's axes. */
typedef struct gem_option {
    const char *name; /* NULL ends the list */
    unsigned use;     /* its GEM_USES_ bit */
    gem_status (*parse)(const char *text, gem_options *options);
    gem_short_text (*format)(const gem_options *options);
} gem_option;

extern const gem_option gem_known_options[];

const gem_option *gem_option_find(const char *name);

#endif
