/* The input is divided into small pieces. Any thread takes the next one, finds its rows and encodes
 * them. The caller's thread hands the finished pieces over in order, and takes one itself only when
 * none is ready. A ring holds the pieces in between, which bounds the memory.
 *
 * Under the pack rule, a piece is whole packs. Under the local rule, the pieces take turns to give
 * their leftovers to one linker, the seam, and each gains the rows of the clusters that end in it.
 * While sifting would leave nearly all events over, the pieces leave them all over unsifted.
 */
#include "kernels/cpu/list.h"

#include <pthread.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"
#include "base/pool.h"
#include "core/clusters.h"
#include "core/linker.h"
#include "core/merge.h"
#include "kernels/cpu/pass.h"

enum {
    PIECE_EVENTS = 1 << 16,
    MOST_THREADS = 32, /* more would only wait for the one that hands over */
    SPARE_PIECES = 4,
    SCALAR_EVENTS = 1 << 14, /* taken by the scalar finder before tiles are tried again */
    RELEASED_EVENTS = 1 << 20
};

typedef struct piece {
    size_t number;
    gem_streams streams;
    gem_surroundings around;
    gem_rows rows;
    uint8_t *bytes; /* the rows, encoded */
    size_t size, room;
    bool skips_sifting, is_ready;
    gem_status status;
    char failure[GEM_MESSAGE_BYTES];
} piece;

/* A linker, and the rows that it has given. */
typedef struct linked {
    const gem_rule *rule;
    gem_linker *linker;
    gem_rows rows;
    gem_status status;
} linked;

typedef struct worker {
    char *scratch; /* for the pass, with room to align it */
    uint8_t *calibrated;
    linked own;
    gem_events leftovers;
    gem_scan scan; /* the sieve finds the rule here */
} worker;

typedef struct lister {
    const gem_input *input;
    const gem_row_sink *sink;
    const gem_list_pass *pass; /* NULL without vectors */
    size_t piece_events, threads, ring_size;
    worker *workers;
    piece *ring;

    /* These belong to the thread that is dividing. */
    gem_streams rest, unreleased;
    gem_surroundings around;

    linked seam; /* belongs to the piece whose number is `joined` */

    pthread_mutex_t lock; /* for all below, and for a piece's is_ready */
    pthread_cond_t may_begin, may_join, may_hand_over;
    size_t begun, joined, handed_over;
    bool is_dividing, begins_no_more, sifting_is_vain;
} lister;

static bool is_local(const lister *self) {
    return self->input->rule.linking.kind == GEM_LOCAL_RULE;
}

/* ---- Dividing ---- */

/* A long pulse need not fit in memory, so the pages of finished pieces are given back. `done` is
 * the last piece in the place of the ring that is about to be used again. */
static void release_input(lister *self, const piece *done) {
    gem_streams read = self->unreleased;
    for (size_t s = 0; s < done->streams.count; s++)
        read.span[s].events = gem_span_index_of(&read.span[s], &done->streams.span[s]);
    if (!done->streams.count || gem_streams_events(&read) < RELEASED_EVENTS)
        return;
    gem_streams_release(&read);
    self->unreleased = done->streams;
}

/* A pack that is longer than a piece is listed at once, and leaves the piece no events. */
static gem_status divide(lister *self, piece *p) {
    gem_edge edge;
    release_input(self, p);
    gem_edge_at_rank(&self->rest, self->piece_events, &edge);
    if (!is_local(self))
        gem_edge_to_pack_start(&self->rest, &self->input->rule, SIZE_MAX, &edge);
    if (!gem_streams_split(&self->rest, &edge, &p->streams))
        return gem_fail_disorder();
    if (!gem_streams_events(&p->streams))
        return is_local(self) ? gem_fail_disorder()
                              : gem_clusters_list_packs(self->input, &self->rest,
                                                        self->piece_events, gem_rows_add, &p->rows);
    p->around = self->around;
    p->around.has_after = gem_streams_events(&self->rest);
    p->around.after = gem_streams_earliest(&self->rest);
    self->around =
        (gem_surroundings){.has_before = true, .before = gem_streams_latest(&p->streams)};
    return self->around.before <= p->around.after ? GEM_OK : gem_fail_disorder();
}

/* ---- Finding a piece's rows ---- */

static void *scratch_of(const worker *w) {
    return w->scratch + -(uintptr_t)w->scratch % GEM_SCRATCH_ALIGNMENT;
}

static gem_status list_packs(const lister *self, worker *w, piece *p, gem_streams *streams) {
    const gem_input calibrated = {.rule = self->input->rule};
    while (gem_streams_events(streams)) {
        if (self->pass)
            GEM_TRY(self->pass->list_packs(scratch_of(w), &calibrated.rule, streams, &p->rows));
        if (gem_streams_events(streams))
            GEM_TRY(gem_clusters_list_packs(&calibrated, streams,
                                            self->pass ? SCALAR_EVENTS : SIZE_MAX, gem_rows_add,
                                            &p->rows));
    }
    return GEM_OK;
}

static void keep_linked(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    linked *self = context;
    const gem_listed_cluster row = gem_row_of_linked(self->rule, cluster, sums);
    if (self->status == GEM_OK)
        self->status = gem_rows_add(&self->rows, &row);
}

static gem_status sift(const lister *self, worker *w, piece *p, gem_streams *streams) {
    gem_local_scan local = {.scan = &w->scan, .linker = w->own.linker, .around = p->around};
    w->leftovers.count = 0;
    gem_linker_begin(local.linker, w->own.rule, &p->around, keep_linked, &w->own);
    GEM_TRY(self->pass ? self->pass->list_local(scratch_of(w), &local, streams, &p->rows)
                       : gem_linker_add_streams(local.linker, streams, SIZE_MAX));
    GEM_TRY(gem_linker_leave(local.linker, &w->leftovers));
    gem_rows_sort_ticks(&w->own.rows);
    return w->own.status;
}

/* The seam notices any disorder. */
static gem_status leave_all_over(worker *w, gem_streams *streams) {
    w->leftovers.count = 0;
    gem_event *next = gem_events_extend(&w->leftovers, gem_streams_events(streams));
    if (!next)
        return gem_fail_memory();
    gem_merge merge;
    for (gem_merge_start(&merge, streams); merge.heads;)
        *next++ = gem_merge_take(&merge);
    return GEM_OK;
}

/* Whether the finished piece has nearly all its events in clusters that outlast pieces. */
static bool was_vain_to_sift(const piece *p, size_t left_over) {
    size_t in_short_clusters = 0;
    if (left_over < gem_streams_events(&p->streams) / 4)
        return false;
    for (size_t i = 0; i < p->rows.count; i++)
        in_short_clusters += p->rows.of[i].size < left_over / 2 ? p->rows.of[i].size : 0;
    return in_short_clusters < left_over / 4;
}

static gem_status find_rows(const lister *self, worker *w, piece *p) {
    const gem_calibration *calibration = self->input->calibration;
    gem_streams streams = p->streams;
    if (calibration && !gem_calibrate(calibration, &streams, w->calibrated, 1))
        return gem_fail_disorder();
    if (!is_local(self))
        return list_packs(self, w, p, &streams);
    return p->skips_sifting ? leave_all_over(w, &streams) : sift(self, w, p, &streams);
}

static gem_status link_leftovers(linked *seam, worker *w, const gem_surroundings *around) {
    GEM_TRY(gem_linker_add(seam->linker, w->leftovers.of, w->leftovers.count));
    GEM_TRY(around->has_after ? gem_linker_settle(seam->linker, around->after)
                              : gem_linker_leave(seam->linker, NULL));
    GEM_TRY(seam->status);
    gem_rows_sort_ticks(&seam->rows);
    return gem_rows_merge(&w->own.rows, &seam->rows);
}

/* A piece that has failed takes its turn too, and closes the seam to the later ones. */
static gem_status join_seam(lister *self, worker *w, piece *p, gem_status status) {
    pthread_mutex_lock(&self->lock);
    while (self->joined != p->number)
        pthread_cond_wait(&self->may_join, &self->lock);
    pthread_mutex_unlock(&self->lock);
    if (status == GEM_OK)
        status = self->seam.status ? self->seam.status : link_leftovers(&self->seam, w, &p->around);
    self->seam.status = status;
    pthread_mutex_lock(&self->lock);
    self->joined++;
    pthread_cond_broadcast(&self->may_join);
    pthread_mutex_unlock(&self->lock);
    GEM_TRY(status);
    gem_rows_sort_ticks(&p->rows);
    return gem_rows_merge(&p->rows, &w->own.rows);
}

static gem_status encode(const gem_row_sink *sink, piece *p) {
    enum { ROWS_AT_ONCE = 256, MOST_BYTES = ROWS_AT_ONCE * GEM_MOST_ROW_BYTES };
    p->size = sink->encode ? 0 : p->rows.count * sizeof *p->rows.of;
    for (size_t i = 0; sink->encode && i < p->rows.count; i += ROWS_AT_ONCE) {
        uint8_t *bytes = gem_array_with_room(p->bytes, p->size + MOST_BYTES, &p->room, 1);
        if (!bytes)
            return gem_fail_memory();
        p->bytes = bytes;
        p->size += sink->encode(sink->context, p->rows.of + i,
                                GEM_MIN(p->rows.count - i, ROWS_AT_ONCE), bytes + p->size);
    }
    return GEM_OK;
}

/* ---- Sharing the work. These are called, and return, with the lock held. ---- */

static bool may_begin(const lister *self) {
    return !self->begins_no_more && !self->is_dividing &&
           self->begun - self->handed_over < self->ring_size;
}

static void begin_no_more(lister *self) {
    self->begins_no_more = true;
    pthread_cond_broadcast(&self->may_begin);
}

static void make_piece(lister *self, worker *w) {
    piece *p = &self->ring[self->begun % self->ring_size];
    p->number = self->begun++;
    p->rows.count = 0;
    p->skips_sifting = self->sifting_is_vain;
    self->is_dividing = true;
    pthread_mutex_unlock(&self->lock);
    gem_status status = divide(self, p);
    pthread_mutex_lock(&self->lock);
    self->is_dividing = false;
    if (status != GEM_OK || !gem_streams_events(&self->rest))
        begin_no_more(self);
    if (may_begin(self))
        pthread_cond_signal(&self->may_begin);
    pthread_mutex_unlock(&self->lock);

    if (status == GEM_OK)
        status = find_rows(self, w, p);
    if (is_local(self))
        status = join_seam(self, w, p, status);
    p->status = status == GEM_OK ? encode(self->sink, p) : status;
    if (p->status != GEM_OK)
        snprintf(p->failure, sizeof p->failure, "%s", gem_error_message());
    const bool was_vain = is_local(self) && was_vain_to_sift(p, w->leftovers.count);

    pthread_mutex_lock(&self->lock);
    self->sifting_is_vain = was_vain;
    p->is_ready = true;
    if (p->status != GEM_OK)
        begin_no_more(self);
    pthread_cond_signal(&self->may_hand_over);
}

static gem_status hand_over(lister *self, piece *p) {
    const gem_row_sink *sink = self->sink;
    pthread_mutex_unlock(&self->lock);
    gem_status status = p->status == GEM_OK ? GEM_OK : gem_fail(p->status, "%s", p->failure);
    if (status == GEM_OK && p->rows.count)
        status = sink->take(sink->context, sink->encode ? (void *)p->bytes : p->rows.of, p->size,
                            p->rows.count);
    pthread_mutex_lock(&self->lock);
    p->is_ready = false;
    self->handed_over++;
    pthread_cond_signal(&self->may_begin);
    return status;
}

static gem_status lead(lister *self) {
    while (!self->begins_no_more || self->handed_over < self->begun) {
        piece *next = &self->ring[self->handed_over % self->ring_size];
        if (next->is_ready)
            GEM_TRY(hand_over(self, next));
        else if (may_begin(self))
            make_piece(self, self->workers);
        else
            pthread_cond_wait(&self->may_hand_over, &self->lock);
    }
    return GEM_OK;
}

static void follow(lister *self, worker *w) {
    while (!self->begins_no_more)
        if (may_begin(self))
            make_piece(self, w);
        else
            pthread_cond_wait(&self->may_begin, &self->lock);
}

/* ---- The whole list ---- */

/* The first task runs on the calling thread, which is where the rows must be handed over. */
static gem_status take_role(void *context, size_t index, unsigned number) {
    lister *self = context;
    gem_status status = GEM_OK;
    pthread_mutex_lock(&self->lock);
    if (index == 0)
        status = lead(self);
    else
        follow(self, &self->workers[number]);
    begin_no_more(self);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static gem_status choose_pass(lister *self, gem_isa wanted) {
    gem_isa isa;
    GEM_TRY(gem_cpu_choose_isa(wanted, &isa));
#ifdef __x86_64__
    if (isa != GEM_ISA_SCALAR && gem_axes_slice_bins(&self->input->rule.axes) <= INT32_MAX)
        self->pass = isa == GEM_ISA_AVX2 ? &gem_list_pass_avx2 : &gem_list_pass_avx512;
#endif
    return GEM_OK;
}

static gem_status open_linked(const lister *self, linked *own) {
    own->rule = &self->input->rule;
    return gem_linker_open(gem_inflow_of(&self->rest).channels, true, &own->linker);
}

static void close_linked(linked *own) {
    gem_linker_close(own->linker);
    free(own->rows.of);
}

static gem_status open_worker(const lister *self, worker *w) {
    const gem_rule *rule = &self->input->rule;
    const size_t scratch_bytes =
        self->pass ? self->pass->scratch_bytes(rule, gem_inflow_of(&self->rest).channels) : 0;
    w->scan.rule = *rule;
    w->scratch = calloc(1, scratch_bytes + GEM_SCRATCH_ALIGNMENT);
    w->calibrated = malloc(self->piece_events * GEM_MOST_RECORD_BYTES);
    if (!w->scratch || !w->calibrated)
        return gem_fail_memory();
    return is_local(self) ? open_linked(self, &w->own) : GEM_OK;
}

static gem_status open_lister(lister *self, const gem_options *options) {
    const size_t chunk_events = options->chunk / GEM_MOST_RECORD_BYTES + 1;
    GEM_TRY(choose_pass(self, options->isa));
    self->piece_events = options->chunk ? GEM_MIN(chunk_events, PIECE_EVENTS) : PIECE_EVENTS;
    const size_t pieces = gem_streams_events(&self->rest) / self->piece_events + 1;
    self->threads = GEM_MIN(pieces, GEM_MIN(options->threads, MOST_THREADS));
    GEM_TRY(gem_pool_start(self->threads));
    self->ring_size = self->threads == 1 ? 1 : self->threads + SPARE_PIECES;
    self->workers = calloc(self->threads, sizeof *self->workers);
    self->ring = calloc(self->ring_size, sizeof *self->ring);
    if (!self->workers || !self->ring)
        return gem_fail_memory();
    for (size_t i = 0; i < self->threads; i++)
        GEM_TRY(open_worker(self, &self->workers[i]));
    if (!is_local(self))
        return GEM_OK;
    GEM_TRY(open_linked(self, &self->seam));
    gem_linker_begin(self->seam.linker, self->seam.rule, &self->around, keep_linked, &self->seam);
    return GEM_OK;
}

static void close_lister(lister *self) {
    for (size_t i = 0; self->workers && i < self->threads; i++) {
        free(self->workers[i].scratch);
        free(self->workers[i].calibrated);
        free(self->workers[i].leftovers.of);
        close_linked(&self->workers[i].own);
    }
    for (size_t i = 0; self->ring && i < self->ring_size; i++) {
        free(self->ring[i].rows.of);
        free(self->ring[i].bytes);
    }
    close_linked(&self->seam);
    free(self->workers);
    free(self->ring);
}

gem_status gem_cpu_list(const gem_input *input, const gem_options *options,
                        const gem_row_sink *sink) {
    lister self = {.input = input,
                   .sink = sink,
                   .rest = input->streams,
                   .unreleased = input->streams,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .may_begin = PTHREAD_COND_INITIALIZER,
                   .may_join = PTHREAD_COND_INITIALIZER,
                   .may_hand_over = PTHREAD_COND_INITIALIZER,
                   .begins_no_more = !gem_streams_events(&input->streams)};
    gem_status status = open_lister(&self, options);
    if (status == GEM_OK)
        status = gem_pool_run(self.threads, self.threads, take_role, &self);
    close_lister(&self);
    return status;
}
