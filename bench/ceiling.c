#include "bench/ceiling.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/system.h"
#include "bench/statistics.h"
#include "bench/zeromq_ceiling.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"

enum { SAMPLES = 15, HUGE_PAGE = 2 << 20, LEAST_PEAK_BYTES = 1 << 20 };

/* The first size of a name is the ceiling itself, and each size adds a peak to it. */
static gem_status add_samples(json_t *ceilings, const char *name, size_t bytes,
                              double ns[SAMPLES]) {
    const double median = gem_quartiles_of(ns, SAMPLES).median;
    if (!json_object_get(ceilings, name))
        json_object_set_new(
            ceilings, name,
            json_pack("{sI sf s[]}", "bytes", (json_int_t)bytes, "real_time", median, "peaks"));
    json_t *peaks = json_object_get(json_object_get(ceilings, name), "peaks");
    return json_array_append_new(peaks, json_pack("[If]", (json_int_t)bytes, ns[0])) == 0
               ? GEM_OK
               : gem_fail_memory();
}

typedef struct stretch {
    uint8_t *memory;
    size_t piece_bytes;
} stretch;

static gem_status fill_piece(void *context, size_t piece, unsigned worker) {
    const stretch *self = context;
    (void)worker;
    memset(self->memory + piece * self->piece_bytes, (int)(piece % 255), self->piece_bytes);
    return GEM_OK;
}

static gem_status zero_piece(void *context, size_t piece, unsigned worker) {
    const stretch *self = context;
    (void)worker;
    memset(self->memory + piece * self->piece_bytes, 0, self->piece_bytes);
    return GEM_OK;
}

/* Searching for a byte that is not there reads with the widest loads that the host has. */
static gem_status read_piece(void *context, size_t piece, unsigned worker) {
    const stretch *self = context;
    (void)worker;
    return memchr(self->memory + piece * self->piece_bytes, 255, self->piece_bytes)
               ? gem_fail(GEM_FAILED, "memory did not keep what was written to it")
               : GEM_OK;
}

/* It takes every core whatever OMP_NUM_THREADS says, since a row may. */
static gem_status time_host(uint8_t *memory, size_t bytes, bool writes, double ns[SAMPLES]) {
    const unsigned cores = gem_host_cores();
    const size_t pieces = GEM_MAX(bytes / HUGE_PAGE, cores);
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        const uint64_t began = gem_now_ns();
        GEM_TRY(gem_pool_run(cores, pieces, writes ? zero_piece : read_piece,
                             &(stretch){memory, bytes / pieces}));
        ns[sample] = (double)(gem_now_ns() - began);
    }
    return GEM_OK;
}

static gem_status measure_host(uint8_t *memory, size_t bytes, json_t *ceilings) {
    madvise(memory, bytes, MADV_HUGEPAGE);
    if (gem_pool_start(gem_host_cores()) != GEM_OK)
        return gem_fail(GEM_FAILED, "the ceilings need a thread for each core, and the system "
                                    "refuses one; leave the process fewer cores, as taskset does");
    GEM_TRY(gem_pool_run(gem_host_cores(), bytes / HUGE_PAGE, fill_piece,
                         &(stretch){memory, HUGE_PAGE}));
    for (int writes = 0; writes < 2; writes++)
        for (size_t part = bytes; part >= LEAST_PEAK_BYTES; part /= 2) {
            double ns[SAMPLES];
            GEM_TRY(time_host(memory, part, writes, ns));
            GEM_TRY(add_samples(ceilings, writes ? "host_write" : "host_read", part, ns));
        }
    return GEM_OK;
}

gem_status gem_ceilings_measure(size_t input_bytes, bool with_gpu, size_t connections,
                                json_t **ceilings) {
    static const char *const names[GEM_DEVICE_PATHS] = {"upload", "download", "device_read"};
    const size_t bytes = input_bytes < 16 * GEM_MIB ? 16 * GEM_MIB : GEM_MIN(input_bytes, GEM_GIB);
    double ns[GEM_DEVICE_PATHS][SAMPLES];
    const size_t host_bytes = bytes / HUGE_PAGE * HUGE_PAGE;
    *ceilings = json_object();
    uint8_t *memory = aligned_alloc(HUGE_PAGE, host_bytes);
    const gem_status status =
        memory ? measure_host(memory, host_bytes, *ceilings) : gem_fail_memory();
    free(memory);
    GEM_TRY(status);
    if (with_gpu)
        GEM_TRY(gem_device_time_paths(bytes, SAMPLES, (double *const[]){ns[0], ns[1], ns[2]}));
    for (int path = 0; with_gpu && path < GEM_DEVICE_PATHS; path++)
        GEM_TRY(add_samples(*ceilings, names[path], bytes, ns[path]));
    if (!connections)
        return GEM_OK;
    GEM_TRY(gem_zeromq_time(bytes / GEM_MIB, connections, SAMPLES, ns[0]));
    return add_samples(*ceilings, "zeromq", bytes / GEM_MIB * GEM_MIB, ns[0]);
}

double gem_ceilings_rate(const json_t *ceilings, const char *name) {
    const json_t *ceiling = json_object_get(ceilings, name);
    const double ns = gem_json_number_at(ceiling, "real_time");
    return ns > 0 ? gem_json_number_at(ceiling, "bytes") / ns : 0;
}

/* The best rate at any size down to the first that is within `footprint`: caches that held that
 * much may hold the row's bytes too. A result of release 0.1.0 has only the median. */
static double peak_rate(const json_t *ceilings, const char *name, double footprint) {
    const json_t *peaks = json_object_get(json_object_get(ceilings, name), "peaks");
    double rate = gem_ceilings_rate(ceilings, name), bytes = INFINITY;
    for (size_t i = 0; i < json_array_size(peaks) && bytes > footprint; i++) {
        const json_t *peak = json_array_get(peaks, i);
        bytes = json_number_value(json_array_get(peak, 0));
        rate = fmax(rate, bytes / json_number_value(json_array_get(peak, 1)));
    }
    return rate;
}

static gem_floor floor_of(const json_t *ceilings, const char *name, double bytes) {
    const double rate = peak_rate(ceilings, name, bytes);
    return rate > 0 ? (gem_floor){name, bytes / rate} : (gem_floor){NULL, 0};
}

static gem_floor floor_on_host(const json_t *ceilings, double read, double written) {
    const gem_floor writing = floor_of(ceilings, "host_write", written);
    gem_floor floor = floor_of(ceilings, "host_read", writing.ceiling ? read : read + written);
    floor.ns += writing.ns;
    return floor;
}

double gem_row_input_bytes(const json_t *row) {
    const json_t *bytes = json_object_get(row, "input_bytes");
    return bytes
               ? json_number_value(bytes)
               : gem_json_number_at(json_object_get(row, "counters"), "events") * GEM_NARROW_BYTES;
}

gem_floor gem_ceilings_floor(const json_t *ceilings, const json_t *row) {
    const char *transfer = gem_json_string_at(json_object_get(row, "axes"), "transfer");
    const double input_bytes = gem_row_input_bytes(row);
    double histogram_bytes = sizeof(uint32_t);
    for (size_t axis = 0; axis < 3; axis++)
        histogram_bytes *= json_number_value(json_array_get(json_object_get(row, "shape"), axis));
    /* A live analysis reuses a few slices, which stay in a cache. */
    const char *link = gem_json_string_at(json_object_get(row, "axes"), "link");
    if (*link)
        return floor_of(ceilings,
                        !strcmp(link, "tcp") ? "zeromq"
                        : *transfer          ? "upload"
                                             : "host_read",
                        input_bytes);
    if (!*transfer)
        return floor_on_host(ceilings, input_bytes, histogram_bytes);
    if (!strcmp(transfer, gem_transfer_names[GEM_RESIDENT]))
        return floor_of(ceilings, "device_read", input_bytes + histogram_bytes);
    /* The link carries both directions at once. */
    const gem_floor up = floor_of(ceilings, "upload", input_bytes);
    const gem_floor down = floor_of(ceilings, "download", histogram_bytes);
    return up.ns >= down.ns ? up : down;
}

/* A sample can beat a ceiling that was timed at a bad moment. It is then itself the fastest that
 * the host is known to be, so its share is 1. */
void gem_ceilings_add_share(const json_t *ceilings, double ns, json_t **row) {
    const gem_floor floor = gem_ceilings_floor(ceilings, *row);
    if (!floor.ceiling)
        return;
    gem_json_put(row, "ceiling", json_string(floor.ceiling));
    gem_json_put(row, "ceiling_share", json_real(floor.ns < ns ? floor.ns / ns : 1));
    gem_json_put(row, "ceiling_beaten", json_boolean(floor.ns > ns));
}
