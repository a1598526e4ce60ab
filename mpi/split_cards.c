/* --split cards: a rank has only its own streams. In each round the ranks take one part for each of
 * them, send each other their events of those parts, analyse, and report to rank 0. */
#include <stdlib.h>

#include "base/error.h"
#include "core/data.h"
#include "mpi/splits.h"

enum { REPORT_TAG = GEM_MAX_STREAMS }; /* events go under their stream's number */

typedef struct exchange {
    gem_team_pass *pass;
    gem_divider divider;
    int parts;              /* of this round, for the ranks from 0 */
    gem_part *outgoing;     /* by rank: our streams' share of its part */
    uint64_t *counts;       /* by rank and stream: the events in those */
    MPI_Request *transfers; /* at most one for each stream and rank */
    uint8_t *inbox, *sample_inbox;
} exchange;

static int holder_of(const gem_team_pass *pass, size_t stream) {
    return (int)gem_stream_holder(stream, (size_t)pass->team.size);
}

static gem_status divide_round(exchange *self) {
    const gem_team_pass *pass = self->pass;
    const size_t streams = pass->input->streams.count, ranks = (size_t)pass->team.size;
    const size_t most_events = pass->reporter.most_events / GEM_MIN(streams, ranks);
    memset(self->counts, 0, ranks * streams * sizeof *self->counts);
    for (self->parts = 0; self->parts < pass->team.size && self->divider.next.given;
         self->parts++) {
        gem_part *part = &self->outgoing[self->parts];
        GEM_TRY(gem_divider_take(&self->divider, most_events, part));
        for (size_t s = 0; s < streams; s++)
            self->counts[(size_t)self->parts * streams + s] = part->events.span[s].events;
    }
    return GEM_OK;
}

/* Completes our own part, if this round has one, with the others' events. */
static void swap_events(exchange *self) {
    const gem_team_pass *pass = self->pass;
    const gem_team team = pass->team;
    uint64_t incoming[GEM_MAX_STREAMS];
    MPI_Reduce_scatter_block(self->counts, incoming, (int)pass->input->streams.count, MPI_UINT64_T,
                             MPI_SUM, team.comm);
    int transfers = 0;
    uint8_t *room = self->inbox;
    for (size_t s = 0; s < pass->input->streams.count; s++) {
        const int holder = holder_of(pass, s);
        if (holder != team.rank && incoming[s]) {
            gem_span *span = &self->outgoing[team.rank].events.span[s];
            *span = gem_span_like(span, room, incoming[s]);
            MPI_Irecv(room, (int)gem_span_bytes(span), MPI_BYTE, holder, (int)s, team.comm,
                      &self->transfers[transfers++]);
            room += gem_span_bytes(span);
        }
        for (int rank = 0; holder == team.rank && rank < self->parts; rank++) {
            const gem_span *span = &self->outgoing[rank].events.span[s];
            if (rank != team.rank && span->events)
                MPI_Isend(span->records, (int)(gem_span_bytes(span)), MPI_BYTE, rank, (int)s,
                          team.comm, &self->transfers[transfers++]);
        }
    }
    MPI_Waitall(transfers, self->transfers, MPI_STATUSES_IGNORE);
}

/* No rank sees all the events, so each holds on to the part in which most clusters were lost. */
static void keep_if_telling(exchange *self, const gem_part *part, const gem_report *report) {
    gem_team_pass *pass = self->pass;
    const uint64_t misses = report->counters[GEM_OUT_OF_RANGE];
    if (pass->sample.count && misses <= pass->sample_misses)
        return;
    pass->sample = part->events;
    pass->sample_misses = misses;
    uint8_t *spare = self->sample_inbox;
    self->sample_inbox = self->inbox;
    self->inbox = spare;
}

static gem_status analyse_own_part(exchange *self) {
    gem_team_pass *pass = self->pass;
    if (pass->team.rank >= self->parts)
        return GEM_OK;
    gem_part *part = &self->outgoing[pass->team.rank];
    gem_report *report = gem_team_pass_report(pass, 0);
    part->events.is_large_mapping = false; /* the inbox is none */
    GEM_TRY(gem_report_make(&pass->reporter, part, report));
    keep_if_telling(self, part, report);
    return GEM_OK;
}

static gem_status gather_reports(const exchange *self) {
    const gem_team_pass *pass = self->pass;
    const gem_team team = pass->team;
    gem_report *report = gem_team_pass_report(pass, 0);
    if (team.rank > 0 && team.rank < self->parts)
        MPI_Send(report, gem_report_words(report, &pass->input->rule), MPI_UINT32_T, 0, REPORT_TAG,
                 team.comm);
    gem_status status = GEM_OK;
    for (int rank = 0; team.rank == 0 && rank < self->parts; rank++) {
        if (rank > 0)
            MPI_Recv(report, pass->report_words, MPI_UINT32_T, rank, REPORT_TAG, team.comm,
                     MPI_STATUS_IGNORE);
        if (status == GEM_OK)
            status = gem_stitcher_add(pass->stitcher, report);
    }
    return status;
}

static gem_status cards_run(gem_team_pass *pass) {
    exchange *self = pass->state;
    pass->sample.count = pass->sample_misses = 0;
    gem_divider_start(&self->divider, pass->team, pass->input, pass->reporter.most_slices);
    while (self->divider.next.given) {
        gem_team_pass_reach(pass, &self->divider.rest);
        GEM_TRY(divide_round(self));
        swap_events(self);
        GEM_TRY(gem_team_agree(pass->team, analyse_own_part(self)));
        GEM_TRY(gem_team_agree(pass->team, gather_reports(self)));
    }
    return GEM_OK;
}

static gem_status cards_open(gem_team_pass *pass, const gem_options *options) {
    const size_t streams = pass->input->streams.count, ranks = (size_t)pass->team.size;
    if (!streams)
        return gem_fail(GEM_INVALID, "there are no cards to divide");
    const gem_inflow inflow = gem_inflow_of(&pass->input->streams);
    for (size_t s = 0; s < streams; s++)
        if (holder_of(pass, s) != pass->team.rank)
            pass->input->streams.span[s].events = 0;
    GEM_TRY(gem_driver_open_live(&inflow, &pass->input->rule, options, pass->reporter.most_slices,
                                 &pass->reporter.driver));
    exchange *self = pass->state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->pass = pass;
    self->outgoing = calloc(ranks, sizeof *self->outgoing);
    self->counts = calloc(ranks * streams, sizeof *self->counts);
    self->transfers = calloc(ranks * streams, sizeof(MPI_Request));
    self->inbox = malloc(pass->reporter.most_events * gem_record_bytes(inflow.record));
    self->sample_inbox = malloc(pass->reporter.most_events * gem_record_bytes(inflow.record));
    if (!self->outgoing || !self->counts || !self->transfers || !self->inbox || !self->sample_inbox)
        return gem_fail_memory();
    return gem_team_pass_allocate_reports(pass, 1);
}

static void cards_close(gem_team_pass *pass) {
    exchange *self = pass->state;
    if (!self)
        return;
    free(self->outgoing);
    free(self->counts);
    free(self->transfers);
    free(self->inbox);
    free(self->sample_inbox);
    free(self);
}

const gem_splitter gem_splitter_cards = {cards_open, cards_run, cards_close};
