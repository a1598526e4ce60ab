/* --split cards: a rank has only its own streams. In each round the ranks take one part for each of
 * them, and give each part an owner. They send it their events of that part, or only what is left
 * of them after sifting (sifter.h). The owner analyses those, and reports to rank 0.
 *
 * Ranks meet once a round. In between, a rank analyses the parts that it owns and sifts those of
 * the next round, so one with quiet cards can own more. */
#include <stdlib.h>

#include "base/error.h"
#include "core/data.h"
#include "mpi/sifter.h"
#include "mpi/splits.h"

enum { PATCH_TAG = GEM_MAX_STREAMS, REPORT_TAG }; /* events go under their stream's number */
enum { MOST_OWNED = 3, PATCH_WORDS = sizeof(gem_patch) / sizeof(uint32_t) };

typedef struct round_of_parts {
    size_t count;
    gem_part *parts; /* with the events of our own streams */
} round_of_parts;

/* A part that this rank owns. */
typedef struct desk {
    gem_part part;
    gem_sifted sifted;
    bool is_sifted;
    uint8_t *inbox;
} desk;

typedef struct exchange {
    gem_team_pass *pass;
    size_t ranks, streams, holders; /* the first `holders` ranks have cards */
    gem_divider divider;
    round_of_parts now, next;

    gem_sifter *sifter; /* NULL if this rank has nothing to sift */
    /* By part. */
    gem_parcel *parcels;
    uint64_t *travels_whole;
    uint64_t *manifests;
    int *owners;
    /* By rank. */
    uint64_t *loads; /* the events that it will sift or analyse before the ranks meet again */
    size_t *owned;

    size_t most_owned;
    desk desks[MOST_OWNED];
    uint8_t *sample_inbox;
    MPI_Request *transfers;
    int transfer_count;
} exchange;

/* What travels of one part, and what was counted of it before. */
typedef struct manifest {
    uint64_t *events, *patches, *counters; /* the first by stream, and the second by holder */
} manifest;

static size_t manifest_size(const exchange *self) {
    return self->streams + self->holders + GEM_COUNTERS;
}

static manifest manifest_of(const exchange *self, size_t p) {
    uint64_t *row = self->manifests + p * manifest_size(self);
    return (manifest){row, row + self->streams, row + self->streams + self->holders};
}

static int holder_of(const exchange *self, size_t stream) {
    return (int)gem_stream_holder(stream, self->ranks);
}

static const gem_streams *outgoing(const exchange *self, size_t p) {
    return self->travels_whole[p] ? &self->now.parts[p].events : &self->parcels[p].leftovers;
}

/* ---- When the ranks meet ---- */

/* The most that a rank gives to a part. Parts shrink at the end, so that every rank has one. */
static size_t next_share(const exchange *self) {
    const size_t most = self->pass->reporter.most_events / self->holders;
    uint64_t left = gem_streams_events(&self->divider.rest);
    gem_team_max(self->pass->team, &left, 1);
    return GEM_MIN(GEM_MAX(left / self->ranks + 1, most / 8), most);
}

static gem_status divide_next_round(exchange *self) {
    const size_t most_events = next_share(self);
    round_of_parts *next = &self->next;
    for (next->count = 0; next->count < self->ranks && self->divider.next.given; next->count++)
        GEM_TRY(gem_divider_take(&self->divider, most_events, &next->parts[next->count]));
    return GEM_OK;
}

static void pool_manifests(exchange *self) {
    const gem_team team = self->pass->team;
    const size_t parts = self->now.count, size = parts * manifest_size(self);
    for (size_t p = 0; p < parts; p++)
        self->travels_whole[p] = !self->pass->sifts || self->parcels[p].has_trespassers;
    if (self->pass->sifts)
        gem_team_max(team, self->travels_whole, (int)parts);
    memset(self->manifests, 0, size * sizeof *self->manifests);
    for (size_t p = 0; p < parts; p++) {
        const manifest own = manifest_of(self, p);
        for (size_t s = 0; s < self->streams; s++)
            own.events[s] = outgoing(self, p)->span[s].events;
        if (self->travels_whole[p] || (size_t)team.rank >= self->holders)
            continue;
        own.patches[team.rank] = self->parcels[p].patches.count;
        memcpy(own.counters, self->parcels[p].counters, sizeof(gem_counters));
    }
    MPI_Allreduce(MPI_IN_PLACE, self->manifests, (int)size, MPI_UINT64_T, MPI_SUM, team.comm);
}

/* Each part goes to the rank with the least to do. All ranks come to the same choice. */
static void choose_owners(exchange *self) {
    const gem_team team = self->pass->team;
    memset(self->loads, 0, self->ranks * sizeof *self->loads);
    memset(self->owned, 0, self->ranks * sizeof *self->owned);
    if (self->pass->sifts) {
        for (size_t p = 0; p < self->next.count; p++)
            self->loads[team.rank] += gem_streams_events(&self->next.parts[p].events);
        gem_team_max(team, self->loads, team.size);
    }
    for (size_t p = 0; p < self->now.count; p++) {
        size_t idlest = 0;
        for (size_t rank = 1; rank < self->ranks; rank++)
            if (self->loads[rank] < self->loads[idlest])
                idlest = rank;
        self->owners[p] = (int)idlest;
        for (size_t s = 0; s < self->streams; s++)
            self->loads[idlest] += manifest_of(self, p).events[s];
        if (++self->owned[idlest] == self->most_owned)
            self->loads[idlest] = UINT64_MAX;
    }
}

/* A parcel is about to be filled anew, so its holder sends it even to itself. */
static bool stays_in_place(const exchange *self, size_t p, size_t stream) {
    return self->travels_whole[p] && holder_of(self, stream) == self->owners[p];
}

static void send_part(exchange *self, size_t p) {
    MPI_Comm comm = self->pass->team.comm;
    for (size_t s = 0; s < self->streams; s++) {
        const gem_span *span = &outgoing(self, p)->span[s];
        if (span->events && !stays_in_place(self, p, s))
            MPI_Isend(span->records, (int)gem_span_bytes(span), MPI_BYTE, self->owners[p], (int)s,
                      comm, &self->transfers[self->transfer_count++]);
    }
    const gem_patches *patches = &self->parcels[p].patches;
    if (!self->travels_whole[p] && patches->count)
        MPI_Isend(patches->of, (int)patches->count * PATCH_WORDS, MPI_UINT32_T, self->owners[p],
                  PATCH_TAG, comm, &self->transfers[self->transfer_count++]);
}

static void receive_part(exchange *self, size_t p, desk *own) {
    MPI_Comm comm = self->pass->team.comm;
    const manifest coming = manifest_of(self, p);
    own->part = self->now.parts[p];
    own->part.events.is_large_mapping = false; /* the inbox is none */
    uint8_t *room = own->inbox;
    for (size_t s = 0; s < self->streams; s++) {
        if (stays_in_place(self, p, s))
            continue;
        gem_span *span = &own->part.events.span[s];
        *span = gem_span_like(span, room, coming.events[s]);
        if (span->events)
            MPI_Irecv(room, (int)gem_span_bytes(span), MPI_BYTE, holder_of(self, s), (int)s, comm,
                      &self->transfers[self->transfer_count++]);
        room += gem_span_bytes(span);
    }
    own->is_sifted = !self->travels_whole[p];
    memcpy(own->sifted.counters, coming.counters, sizeof(gem_counters));
    gem_patches *patches = &own->sifted.patches;
    patches->count = 0;
    for (size_t holder = 0; holder < self->holders; patches->count += coming.patches[holder++])
        if (coming.patches[holder])
            MPI_Irecv(patches->of + patches->count, (int)coming.patches[holder] * PATCH_WORDS,
                      MPI_UINT32_T, (int)holder, PATCH_TAG, comm,
                      &self->transfers[self->transfer_count++]);
}

static void swap_parts(exchange *self) {
    desk *own = self->desks;
    self->transfer_count = 0;
    for (size_t p = 0; p < self->now.count; p++)
        if (self->owners[p] == self->pass->team.rank)
            receive_part(self, p, own++);
    for (size_t p = 0; p < self->now.count; p++)
        send_part(self, p);
    MPI_Waitall(self->transfer_count, self->transfers, MPI_STATUSES_IGNORE);
}

/* ---- In between ---- */

/* No rank sees all the events, so each holds on to those in which it lost most clusters. Says
 * whether these are they. */
static bool keep_if_telling(gem_team_pass *pass, const gem_streams *events, uint64_t misses,
                            bool are_calibrated) {
    if (pass->sample.count && misses <= pass->sample_misses)
        return false;
    pass->sample = *events;
    pass->sample_misses = misses;
    pass->sample_is_calibrated = are_calibrated;
    return true;
}

static gem_status analyse_own_parts(exchange *self) {
    gem_team_pass *pass = self->pass;
    for (size_t i = 0; i < self->owned[pass->team.rank]; i++) {
        desk *own = &self->desks[i];
        gem_report *report = gem_team_pass_report(pass, i);
        GEM_TRY(gem_report_make(&pass->reporter, &own->part, own->is_sifted ? &own->sifted : NULL,
                                report));
        const uint64_t misses =
            report->counters[GEM_OUT_OF_RANGE] - own->sifted.counters[GEM_OUT_OF_RANGE];
        if (keep_if_telling(pass, &own->part.events, misses, own->is_sifted)) {
            uint8_t *spare = self->sample_inbox;
            self->sample_inbox = own->inbox;
            own->inbox = spare;
        }
    }
    return GEM_OK;
}

static gem_status sift_next_round(exchange *self) {
    for (size_t p = 0; self->sifter && p < self->next.count; p++) {
        const gem_part *part = &self->next.parts[p];
        GEM_TRY(gem_sifter_sift(self->sifter, part, &self->parcels[p]));
        keep_if_telling(self->pass, &part->events, self->parcels[p].counters[GEM_OUT_OF_RANGE],
                        false);
    }
    return GEM_OK;
}

static void send_reports(const exchange *self, bool has_failed) {
    const gem_team_pass *pass = self->pass;
    for (size_t i = 0; i < self->owned[pass->team.rank]; i++) {
        gem_report *report = gem_team_pass_report(pass, i);
        if (has_failed)
            *report = (gem_report){.failed = true};
        MPI_Send(report, gem_report_words(report, &pass->input->rule), MPI_UINT32_T, 0, REPORT_TAG,
                 pass->team.comm);
    }
}

/* Takes all reports, also after a failure. Without sifting, rank 0 owns only the first part, so the
 * others' reports can come to the same place. */
static gem_status stitch_reports(const exchange *self, gem_status status) {
    const gem_team_pass *pass = self->pass;
    const size_t spare = pass->sifts ? MOST_OWNED : 0;
    bool another_failed = false;
    for (size_t p = 0, own = 0; p < self->now.count; p++) {
        const int owner = self->owners[p];
        gem_report *report = gem_team_pass_report(pass, owner == 0 ? own++ : spare);
        if (owner != 0)
            MPI_Recv(report, pass->report_words, MPI_UINT32_T, owner, REPORT_TAG, pass->team.comm,
                     MPI_STATUS_IGNORE);
        another_failed |= report->failed;
        if (status == GEM_OK && !another_failed)
            status = gem_stitcher_add(pass->stitcher, report);
    }
    return status;
}

static gem_status work_alone(exchange *self) {
    gem_status status = analyse_own_parts(self);
    if (status == GEM_OK)
        status = sift_next_round(self);
    if (self->pass->team.rank == 0)
        return stitch_reports(self, status);
    send_reports(self, status != GEM_OK);
    return status;
}

static gem_status cards_run(gem_team_pass *pass) {
    exchange *self = pass->state;
    pass->sample.count = pass->sample_misses = 0;
    gem_divider_start(&self->divider, pass->team, pass->input, pass->reporter.most_slices);
    GEM_TRY(divide_next_round(self));
    gem_status status = sift_next_round(self);
    while (self->next.count) {
        GEM_TRY(gem_team_agree(pass->team, status));
        const round_of_parts spare = self->now;
        self->now = self->next;
        self->next = spare;
        gem_team_pass_reach(pass, &self->now.parts[0].events);
        GEM_TRY(divide_next_round(self));
        pool_manifests(self);
        choose_owners(self);
        swap_parts(self);
        status = work_alone(self);
    }
    return status;
}

/* ---- Opening ---- */

static bool allocate_lists(exchange *self) {
    const size_t ranks = self->ranks;
    self->now.parts = calloc(ranks, sizeof(gem_part));
    self->next.parts = calloc(ranks, sizeof(gem_part));
    self->parcels = calloc(ranks, sizeof *self->parcels);
    self->travels_whole = calloc(ranks, sizeof *self->travels_whole);
    self->manifests = calloc(ranks * manifest_size(self), sizeof *self->manifests);
    self->owners = calloc(ranks, sizeof *self->owners);
    self->loads = calloc(ranks, sizeof *self->loads);
    self->owned = calloc(ranks, sizeof *self->owned);
    self->transfers = calloc((ranks + MOST_OWNED) * 2 * self->streams, sizeof(MPI_Request));
    return self->now.parts && self->next.parts && self->parcels && self->travels_whole &&
           self->manifests && self->owners && self->loads && self->owned && self->transfers;
}

static bool allocate_desks(exchange *self, gem_record record) {
    const size_t events = self->pass->reporter.most_events;
    for (desk *own = self->desks; own < self->desks + self->most_owned; own++)
        if (!(own->inbox = malloc(events * gem_record_bytes(record))) ||
            (self->pass->sifts && !(own->sifted.patches.of = malloc(events * sizeof(gem_patch)))))
            return false;
    self->sample_inbox = malloc(events * gem_record_bytes(record));
    return self->sample_inbox;
}

static gem_status cards_open(gem_team_pass *pass, const gem_options *options) {
    gem_streams *streams = &pass->input->streams;
    if (!streams->count)
        return gem_fail(GEM_INVALID, "there are no cards to divide");
    exchange *self = pass->state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->pass = pass;
    self->ranks = (size_t)pass->team.size;
    self->streams = streams->count;
    self->holders = GEM_MIN(self->streams, self->ranks);
    self->most_owned = pass->sifts ? MOST_OWNED : 1;
    for (size_t s = 0; s < streams->count; s++)
        if (holder_of(self, s) != pass->team.rank)
            streams->span[s].events = 0;
    const gem_inflow inflow = gem_inflow_of(streams);
    GEM_TRY(gem_driver_open_live(&inflow, &pass->input->rule, options, pass->reporter.most_slices,
                                 &pass->reporter.driver));
    if (pass->sifts && (size_t)pass->team.rank < self->holders)
        GEM_TRY(gem_sifter_open(pass->team, streams, &pass->reporter, options, &self->sifter));
    if (!allocate_lists(self) || !allocate_desks(self, inflow.record))
        return gem_fail_memory();
    return gem_team_pass_allocate_reports(pass, pass->sifts ? MOST_OWNED + 1 : 1);
}

static void cards_close(gem_team_pass *pass) {
    exchange *self = pass->state;
    if (!self)
        return;
    gem_sifter_close(self->sifter);
    for (size_t p = 0; self->parcels && p < self->ranks; p++)
        gem_parcel_free(&self->parcels[p]);
    for (desk *own = self->desks; own < self->desks + MOST_OWNED; own++) {
        free(own->inbox);
        free(own->sifted.patches.of);
    }
    free(self->now.parts);
    free(self->next.parts);
    free(self->parcels);
    free(self->travels_whole);
    free(self->manifests);
    free(self->owners);
    free(self->loads);
    free(self->owned);
    free(self->transfers);
    free(self->sample_inbox);
    free(self);
}

const gem_splitter gem_splitter_cards = {cards_open, cards_run, cards_close};
