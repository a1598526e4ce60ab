/* What the rest of the program may ask about the GPU. In a build without CUDA, absent.c answers. */
#ifndef GEM_KERNELS_CUDA_DEVICE_H
#define GEM_KERNELS_CUDA_DEVICE_H

#include "core/backend.h"

typedef struct gem_device {
    char name[256], bus_id[32];
    int compute_major, compute_minor, multiprocessors;
    int driver_version, runtime_version; /* of CUDA: 1000 x major + 10 x minor */
    size_t memory;
} gem_device;

/* Describes the GPU in use, or fails with GEM_UNAVAILABLE and the reason why there is none. */
gem_status gem_device_describe(gem_device *device);

/* Has this thread use the GPU whose number is `local_rank` modulo the number of GPUs. */
gem_status gem_device_select(unsigned local_rank);

typedef enum gem_device_path {
    GEM_PATH_UPLOAD, /* from pinned memory */
    GEM_PATH_DOWNLOAD,
    GEM_PATH_DEVICE_READ,
    GEM_DEVICE_PATHS
} gem_device_path;

/* Times moving `bytes` bytes, and nothing else, along each path, `samples` times after a warm-up.
 */
gem_status gem_device_time_paths(size_t bytes, size_t samples, double *const ns[GEM_DEVICE_PATHS]);

/* Launches an empty kernel, and waits for it. */
gem_status gem_device_round_trip(void);

/* Pushes everything out of the GPU's L2 cache, and waits for that. */
gem_status gem_device_flush_cache(void);

/* cudaProfilerStart, or cudaProfilerStop. */
gem_status gem_device_set_profiler(bool on);

/* The first fields of each GPU back end, which are the same with and without CUDA. */
#define GEM_CUDA_PAPER                                                                             \
    "cuda-paper", "the paper's three kernels: merge path, ranges, analysis",                       \
        GEM_USES_CHUNK | GEM_USES_GPU | GEM_USES_SMS | GEM_USES_BLOCK | GEM_USES_EVENTS_PER_THREAD
#define GEM_CUDA_CUB                                                                               \
    "cuda-cub", "assembled from CUB: merges and sorts, then a thread a pack or cluster",           \
        GEM_USES_CHUNK | GEM_USES_GPU | GEM_USES_SMS | GEM_USES_BLOCK
#define GEM_CUDA                                                                                   \
    "cuda", "tuned: one fused pass, transfers overlapped",                                         \
        GEM_USES_CHUNK | GEM_USES_GPU | GEM_USES_SMS | GEM_USES_LAUNCH
#define GEM_GPU_PLUGIN "", "", GEM_USES_GPU | GEM_USES_SMS

#endif
