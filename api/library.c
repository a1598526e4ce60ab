/* What the library tells about itself. */
#include "core/config.h"
#include "kernels/backends.h"

const char *gem_version(void) {
    return GEM_VERSION;
}

const char *gem_setting_name(size_t index) {
    return index < GEM_KEYS ? gem_keys[index].name : NULL;
}

const char *gem_backend_name(size_t index) {
    for (const gem_backend *const *backend = gem_backends; *backend; backend++)
        if (index-- == 0)
            return (*backend)->name;
    return NULL;
}

const char *gem_backend_summary(size_t index) {
    return gem_backend_name(index) ? gem_backends[index]->summary : NULL;
}

gem_status gem_options_check(const gem_options *options) {
    return gem_options_probe(options);
}
