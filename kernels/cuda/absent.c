/* Stands in for this folder in a build without CUDA, so that asking for the GPU gets a reason. */
#include "core/error.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"

static gem_status refuse(void) {
    return gem_fail(GEM_UNAVAILABLE, "this build has no CUDA (" GEM_NO_CUDA_REASON ")");
}

gem_status gem_device_describe(gem_device *device) {
    (void)device;
    return refuse();
}

gem_status gem_device_time_upload(size_t bytes, size_t samples, double *ns) {
    (void)bytes, (void)samples, (void)ns;
    return refuse();
}

static gem_status probe(const gem_options *options) {
    (void)options;
    return refuse();
}

const gem_backend gem_backend_cuda = {.name = "cuda",
                                      .summary = "tuned: one fused pass, transfers overlapped",
                                      .uses = GEM_USES_CHUNK | GEM_USES_TRANSFER,
                                      .probe = probe};
