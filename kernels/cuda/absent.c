/* Stands in for this folder in a build without CUDA, so that asking for the GPU gets a reason. */
#include "base/error.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"
#include "kernels/plugin.h"

static gem_status refuse(void) {
    return gem_fail(GEM_UNAVAILABLE, "this build has no CUDA (" GEM_NO_CUDA_REASON ")");
}

gem_status gem_device_describe(gem_device *device) {
    (void)device;
    return refuse();
}

gem_status gem_device_select(unsigned local_rank) {
    (void)local_rank;
    return refuse();
}

gem_status gem_device_time_paths(size_t bytes, size_t samples, double *const ns[GEM_DEVICE_PATHS]) {
    (void)bytes, (void)samples, (void)ns;
    return refuse();
}

gem_status gem_device_round_trip(void) {
    return refuse();
}

gem_status gem_device_flush_cache(void) {
    return refuse();
}

gem_status gem_device_set_profiler(bool on) {
    (void)on;
    return refuse();
}

static gem_status probe(const gem_options *options) {
    (void)options;
    return refuse();
}

const gem_backend gem_backend_cuda_paper = {GEM_CUDA_PAPER, .probe = probe};
const gem_backend gem_backend_cuda_cub = {GEM_CUDA_CUB, .runs_local = true, .probe = probe};
const gem_backend gem_backend_cuda = {GEM_CUDA, .runs_live = true, .runs_local = true,
                                      .probe = probe};
const gem_backend gem_backend_gpu_plugin = {GEM_GPU_PLUGIN, .probe = probe};
