#include "bench/ceiling.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "bench/statistics.h"
#include "bench/zeromq_ceiling.h"
#include "core/error.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"

enum { SAMPLES = 15, PIECE = 2 << 20 };

static void add_ceiling(json_t **ceilings, const char *name, size_t bytes, double ns[SAMPLES]) {
    gem_json_put(ceilings, name,
                 json_pack("{sI sf}", "bytes", (json_int_t)bytes, "real_time",
                           gem_quartiles_of(ns, SAMPLES).median));
}

/* Searching for a byte that is not there reads with the widest loads that the host has. */
static gem_status time_host_read(size_t pieces, double ns[SAMPLES]) {
    uint8_t *memory = aligned_alloc(PIECE, pieces * PIECE);
    if (!memory)
        return gem_fail_memory();
    madvise(memory, pieces * PIECE, MADV_HUGEPAGE);
#pragma omp parallel for
    for (size_t p = 0; p < pieces; p++)
        memset(memory + p * PIECE, (int)(p % 255), PIECE);
    bool found = false;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        const uint64_t began = gem_now_ns();
#pragma omp parallel for schedule(dynamic) reduction(|| : found)
        for (size_t p = 0; p < pieces; p++)
            found = memchr(memory + p * PIECE, 255, PIECE) || found;
        ns[sample] = (double)(gem_now_ns() - began);
    }
    free(memory);
    return found ? gem_fail(GEM_FAILED, "memory did not keep what was written to it") : GEM_OK;
}

gem_status gem_ceilings_measure(size_t input_bytes, bool with_gpu, size_t connections,
                                json_t **ceilings) {
    static const char *const names[GEM_DEVICE_PATHS] = {"upload", "download", "device_read"};
    const size_t bytes = input_bytes < 16 * GEM_MIB ? 16 * GEM_MIB : GEM_MIN(input_bytes, GEM_GIB);
    double ns[GEM_DEVICE_PATHS][SAMPLES];
    *ceilings = json_object();
    GEM_TRY(time_host_read(bytes / PIECE, ns[0]));
    add_ceiling(ceilings, "host_read", bytes / PIECE * PIECE, ns[0]);
    if (with_gpu)
        GEM_TRY(gem_device_time_paths(bytes, SAMPLES, (double *const[]){ns[0], ns[1], ns[2]}));
    for (int path = 0; with_gpu && path < GEM_DEVICE_PATHS; path++)
        add_ceiling(ceilings, names[path], bytes, ns[path]);
    if (connections) {
        GEM_TRY(gem_zeromq_time(bytes / GEM_MIB, connections, SAMPLES, ns[0]));
        add_ceiling(ceilings, "zeromq", bytes / GEM_MIB * GEM_MIB, ns[0]);
    }
    return *ceilings ? GEM_OK : gem_fail_memory();
}

static gem_floor floor_of(const json_t *ceilings, const char *name, double bytes) {
    const json_t *ceiling = json_object_get(ceilings, name);
    const double measured = gem_json_number_at(ceiling, "bytes");
    return measured > 0
               ? (gem_floor){name, bytes / measured * gem_json_number_at(ceiling, "real_time")}
               : (gem_floor){NULL, 0};
}

gem_floor gem_ceilings_floor(const json_t *ceilings, const json_t *row) {
    const char *transfer = gem_json_string_at(json_object_get(row, "axes"), "transfer");
    const double input_bytes =
        gem_json_number_at(json_object_get(row, "counters"), "events") * GEM_RECORD_BYTES;
    double histogram_bytes = sizeof(uint32_t);
    for (size_t axis = 0; axis < 3; axis++)
        histogram_bytes *= json_number_value(json_array_get(json_object_get(row, "shape"), axis));
    if (!strcmp(gem_json_string_at(json_object_get(row, "axes"), "link"), "tcp"))
        return floor_of(ceilings, "zeromq", input_bytes);
    if (!*transfer)
        return floor_of(ceilings, "host_read", input_bytes + histogram_bytes);
    if (!strcmp(transfer, gem_transfer_names[GEM_RESIDENT]))
        return floor_of(ceilings, "device_read", input_bytes + histogram_bytes);
    /* The link carries both directions at once. */
    const gem_floor up = floor_of(ceilings, "upload", input_bytes);
    const gem_floor down = floor_of(ceilings, "download", histogram_bytes);
    return up.ns >= down.ns ? up : down;
}
