/* What gemsxr.open and gemsxr.analyse do, with no Python between the calls. */
#include "gemsxr.h"

/* Gives the digest only if `digest` is not NULL, as that takes time of its own. */
gem_status analyse_directly(const char *path, const char *backend, uint64_t *digest) {
    gem_data *data = NULL;
    gem_options *options = NULL;
    gem_analyser *analyser = NULL;
    const gem_result *result = NULL;
    gem_status status = gem_data_open(&path, 1, 0, &data);
    if (!status)
        status = gem_options_new(&options);
    if (!status)
        status = gem_options_set(options, "backend", backend);
    if (!status)
        status = gem_analyser_open(data, NULL, options, &analyser);
    if (!status)
        status = gem_analyser_run(analyser, &result);
    if (!status && digest)
        *digest = gem_result_digest(result);
    gem_analyser_free(analyser);
    gem_options_free(options);
    gem_data_free(data);
    return status;
}
