/* What the rest of the program may ask about the GPU. In a build without CUDA, absent.c answers. */
#ifndef GEM_KERNELS_CUDA_DEVICE_H
#define GEM_KERNELS_CUDA_DEVICE_H

#include "core/backend.h"

typedef struct gem_device {
    char name[256];
    int compute_major, compute_minor, multiprocessors;
    int driver_version, runtime_version; /* of CUDA: 1000 x major + 10 x minor */
    size_t memory;
} gem_device;

/* Describes the GPU in use, or fails with GEM_UNAVAILABLE and the reason why there is none. */
gem_status gem_device_describe(gem_device *device);

/* Times `samples` bare uploads of `bytes` bytes from pinned memory, after one to warm up. */
gem_status gem_device_time_upload(size_t bytes, size_t samples, double *ns);

#endif
