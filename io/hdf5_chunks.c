/* HDF5's shuffle puts the lowest bytes of all bins first, then the next, and so on. Each of these
 * four layers is compressed by itself here, and they are joined into one zlib stream. The upper
 * ones are nearly always zero, so that is compressed only once. */
#include "io/hdf5_chunks.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/pool.h"

enum {
    MOST_THREADS = 32,
    CHUNKS_A_THREAD = 4, /* in a round, which evens out their times */
    MEMORY_LEVEL = 6,    /* runs need no hash table, which zlib would still keep up */
    FRAME_BYTES = 16     /* room for the end of a layer, or for the header and end of a stream */
};

typedef struct job {
    hsize_t corner[GEM_MOST_AXES];
    const uint32_t *bins;
    size_t count; /* less than a chunk's where that sticks out of the dataset */
    uint8_t *compressed;
    size_t bytes; /* 0 if it has no counts */
} job;

typedef struct worker {
    z_stream zlib;
    uint8_t *layer;
} worker;

struct gem_chunker {
    int axes;
    hsize_t shape[GEM_MOST_AXES], chunk[GEM_MOST_AXES];
    size_t chunk_bins, layer_room, job_room, threads;
    worker workers[MOST_THREADS];
    job jobs[MOST_THREADS * CHUNKS_A_THREAD];
    uint8_t *compressed, *zero_layer;
    size_t zero_layer_bytes;
    uLong zero_layer_sum;
};

/* Returns the bits that any of the bins has. */
static uint32_t take_layer(const job *own, unsigned shift, size_t chunk_bins,
                           uint8_t *restrict layer) {
    const uint32_t *bins = own->bins;
    const size_t count = own->count;
    uint32_t used_bits = 0;
#pragma omp simd reduction(| : used_bits)
    for (size_t i = 0; i < count; i++) {
        layer[i] = (uint8_t)(bins[i] >> shift);
        used_bits |= bins[i];
    }
    memset(layer + count, 0, chunk_bins - count);
    return used_bits;
}

/* Writes deflate blocks that end on a byte, so that others can follow. Returns their size, or 0. */
static size_t compress_layer(const gem_chunker *self, worker *own, uint8_t *to) {
    z_stream *zlib = &own->zlib;
    zlib->next_in = own->layer;
    zlib->avail_in = (uInt)self->chunk_bins;
    zlib->next_out = to;
    zlib->avail_out = (uInt)self->layer_room;
    const bool is_whole = deflate(zlib, Z_FULL_FLUSH) == Z_OK && zlib->avail_out;
    return is_whole ? (size_t)(zlib->next_out - to) : 0;
}

static bool compress_job(const gem_chunker *self, worker *own, job *task) {
    const uint32_t used_bits = take_layer(task, 0, self->chunk_bins, own->layer);
    task->bytes = 0;
    if (!used_bits)
        return true;
    uint8_t *end = mempcpy(task->compressed, (const uint8_t[]){0x78, 0x01}, 2); /* zlib's header */
    uLong sum = adler32(0, NULL, 0);
    for (unsigned shift = 0; shift < 32; shift += 8) {
        if (!(used_bits >> shift)) {
            end = mempcpy(end, self->zero_layer, self->zero_layer_bytes);
            sum = adler32_combine(sum, self->zero_layer_sum, (z_off_t)self->chunk_bins);
            continue;
        }
        if (shift)
            take_layer(task, shift, self->chunk_bins, own->layer);
        const size_t bytes = compress_layer(self, own, end);
        if (!bytes)
            return false;
        end += bytes;
        sum = adler32(sum, own->layer, (uInt)self->chunk_bins);
    }
    end = mempcpy(end, (const uint8_t[]){0x03, 0x00}, 2); /* an empty last block */
    end = mempcpy(end, &(uint32_t){htobe32((uint32_t)sum)}, sizeof(uint32_t));
    task->bytes = (size_t)(end - task->compressed);
    return true;
}

static gem_status run_job(void *context, size_t index, unsigned number) {
    gem_chunker *self = context;
    self->jobs[index].compressed = self->compressed + index * self->job_room;
    return compress_job(self, &self->workers[number], &self->jobs[index]) ? GEM_OK : GEM_FAILED;
}

static gem_status write_jobs(gem_chunker *self, const gem_hdf5 *file, hid_t dataset, size_t count) {
    if (gem_pool_run(self->threads, count, run_job, self) != GEM_OK)
        return gem_fail(GEM_FAILED, "cannot compress %s", file->name);
    for (const job *own = self->jobs; own < self->jobs + count; own++)
        if (own->bytes)
            GEM_HDF5_TRY(file, H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, own->corner, own->bytes,
                                              own->compressed));
    return GEM_OK;
}

/* Gives the job its count, and returns the one after it. */
static job step(const gem_chunker *self, job *own) {
    own->count = self->chunk[0];
    for (int axis = 1; axis < self->axes; axis++)
        own->count *= GEM_MIN(self->chunk[axis], self->shape[axis] - own->corner[axis]);
    job next = *own;
    next.bins += own->count;
    for (int axis = self->axes - 1;
         (next.corner[axis] += self->chunk[axis]) >= self->shape[axis] && axis > 0; axis--)
        next.corner[axis] = 0;
    return next;
}

gem_status gem_chunker_write(gem_chunker *chunker, const gem_hdf5 *file, hid_t dataset,
                             uint64_t first_slice, uint64_t slices, const uint32_t *bins) {
    size_t count = 0;
    for (job next = {.corner = {first_slice}, .bins = bins};
         next.corner[0] < first_slice + slices;) {
        chunker->jobs[count] = next;
        next = step(chunker, &chunker->jobs[count]);
        if (++count == chunker->threads * CHUNKS_A_THREAD) {
            GEM_TRY(write_jobs(chunker, file, dataset, count));
            count = 0;
        }
    }
    return write_jobs(chunker, file, dataset, count);
}

gem_status gem_chunker_open(int axes, const hsize_t *shape, const hsize_t *chunk, unsigned threads,
                            gem_chunker **chunker) {
    gem_chunker *self = *chunker = malloc(sizeof *self);
    if (!self)
        return gem_fail_memory();
    *self = (gem_chunker){
        .axes = axes, .chunk_bins = 1, .threads = GEM_MIN(GEM_MAX(threads, 1), MOST_THREADS)};
    for (int axis = 0; axis < axes; axis++) {
        self->shape[axis] = shape[axis];
        self->chunk_bins *= self->chunk[axis] = chunk[axis];
    }
    for (worker *own = self->workers; own < self->workers + self->threads; own++)
        if (!(own->layer = calloc(self->chunk_bins, 1)) ||
            deflateInit2(&own->zlib, 1, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL, Z_RLE) != Z_OK)
            return gem_fail_memory();
    self->layer_room = deflateBound(&self->workers->zlib, self->chunk_bins) + FRAME_BYTES;
    self->job_room = sizeof(uint32_t) * self->layer_room + FRAME_BYTES;
    if (!(self->compressed = malloc(self->threads * CHUNKS_A_THREAD * self->job_room)) ||
        !(self->zero_layer = malloc(self->layer_room)) ||
        !(self->zero_layer_bytes = compress_layer(self, self->workers, self->zero_layer)))
        return gem_fail_memory();
    self->zero_layer_sum =
        adler32(adler32(0, NULL, 0), self->workers->layer, (uInt)self->chunk_bins);
    return GEM_OK;
}

void gem_chunker_close(gem_chunker *chunker) {
    if (!chunker)
        return;
    for (worker *own = chunker->workers; own < chunker->workers + chunker->threads; own++) {
        deflateEnd(&own->zlib);
        free(own->layer);
    }
    free(chunker->compressed);
    free(chunker->zero_layer);
    free(chunker);
}
