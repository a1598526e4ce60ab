/* --split time: every rank has all the files, so a part travels as a ticket that says where it
 * lies. Rank 0 deals a new ticket for each report that comes back, so faster ranks take more parts.
 * It analyses a part itself whenever no report has come. */
#include <stdlib.h>

#include "base/error.h"
#include "mpi/splits.h"

enum {
    TICKETS = 3, /* that a rank holds, to keep it busy while rank 0 is */
    SLOTS = 6    /* of rank 0, for each rank: reports that are due, or wait for an earlier one */
};
enum { TICKET_TAG, STOP_TAG, REPORT_TAG };

typedef struct ticket {
    uint64_t earliest, latest;
    gem_optional before, after;
    struct {
        size_t skipped, events;
    } of[GEM_MAX_STREAMS];
} ticket;

/* Part n has slot n % slots, from when it is dealt until it is stitched. */
typedef struct dealer {
    gem_team_pass *pass;
    gem_divider divider;
    size_t slots, dealt, stitched;
    MPI_Request *due; /* by slot, like the next two */
    int *analyst, *arrived;
    int *tickets; /* by rank */
    gem_status status;
    bool another_failed;
} dealer;

static bool can_deal(const dealer *self) {
    return self->status == GEM_OK && !self->another_failed && self->divider.next.given &&
           self->dealt - self->stitched < self->slots;
}

/* Parts shrink towards the end, so that no rank is left with much to do alone. */
static size_t next_part_events(const dealer *self) {
    const size_t most = self->pass->reporter.most_events;
    const size_t share = gem_streams_events(&self->divider.rest) / self->slots;
    return GEM_MIN(GEM_MAX(share, most / 4), most);
}

static void send_ticket(const gem_team_pass *pass, const gem_part *part, int rank) {
    ticket sent = {.earliest = part->earliest,
                   .latest = part->latest,
                   .before = part->before,
                   .after = part->after};
    const size_t streams = pass->input->streams.count;
    for (size_t s = 0; s < streams; s++) {
        const gem_span *span = &part->events.span[s];
        sent.of[s].skipped = gem_span_index_of(&pass->input->streams.span[s], span);
        sent.of[s].events = span->events;
    }
    MPI_Send(&sent, (int)(offsetof(ticket, of) + streams * sizeof *sent.of), MPI_BYTE, rank,
             TICKET_TAG, pass->team.comm);
}

static gem_status deal_to(dealer *self, int rank) {
    gem_team_pass *pass = self->pass;
    gem_part part;
    GEM_TRY(gem_divider_take(&self->divider, next_part_events(self), &part));
    gem_team_pass_reach(pass, &part.events);
    const size_t slot = self->dealt++ % self->slots;
    gem_report *report = gem_team_pass_report(pass, slot);
    if (rank == 0)
        return gem_report_make(&pass->reporter, &part, NULL, report);
    self->analyst[slot] = rank;
    self->tickets[rank]++;
    MPI_Irecv(report, pass->report_words, MPI_UINT32_T, rank, REPORT_TAG, pass->team.comm,
              &self->due[slot]);
    send_ticket(pass, &part, rank);
    return GEM_OK;
}

static void deal_round(dealer *self) {
    for (int held = 1; held <= TICKETS; held++)
        for (int rank = 1; rank < self->pass->team.size; rank++)
            if (self->tickets[rank] < held && can_deal(self))
                self->status = deal_to(self, rank);
}

/* Says whether any report came. */
static bool collect(dealer *self, bool waits) {
    int count = 0;
    /* Open MPI's first test may only move the messages on. */
    for (int tries = 0; tries < 2 && count <= 0; tries++)
        (waits ? MPI_Waitsome : MPI_Testsome)((int)self->slots, self->due, &count, self->arrived,
                                              MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        self->tickets[self->analyst[self->arrived[i]]]--;
    return count > 0;
}

static void stitch_in_order(dealer *self) {
    for (; self->stitched < self->dealt; self->stitched++) {
        const size_t slot = self->stitched % self->slots;
        if (self->due[slot] != MPI_REQUEST_NULL)
            return;
        const gem_report *report = gem_team_pass_report(self->pass, slot);
        self->another_failed |= report->failed;
        if (self->status == GEM_OK && !self->another_failed)
            self->status = gem_stitcher_add(self->pass->stitcher, report);
    }
}

static gem_status deal(dealer *self) {
    gem_team_pass *pass = self->pass;
    gem_divider_start(&self->divider, gem_team_of(MPI_COMM_SELF), pass->input,
                      pass->reporter.most_slices);
    while (can_deal(self) || self->stitched < self->dealt) {
        deal_round(self);
        if (!collect(self, !can_deal(self)) && can_deal(self))
            self->status = deal_to(self, 0);
        deal_round(self);
        stitch_in_order(self);
    }
    for (int rank = 1; rank < pass->team.size; rank++)
        MPI_Send(NULL, 0, MPI_BYTE, rank, STOP_TAG, pass->team.comm);
    return self->status;
}

static bool receive_part(const gem_team_pass *pass, gem_part *part) {
    ticket got;
    MPI_Status envelope;
    MPI_Recv(&got, sizeof got, MPI_BYTE, 0, MPI_ANY_TAG, pass->team.comm, &envelope);
    if (envelope.MPI_TAG == STOP_TAG)
        return false;
    *part = (gem_part){pass->input->streams, got.earliest, got.latest, got.before, got.after};
    for (size_t s = 0; s < pass->input->streams.count; s++) {
        gem_span_skip(&part->events.span[s], got.of[s].skipped);
        part->events.span[s].events = got.of[s].events;
    }
    return true;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_REQUEST_NULL. */
static gem_status work(gem_team_pass *pass) {
    MPI_Request sent[TICKETS];
    for (size_t i = 0; i < TICKETS; i++)
        sent[i] = MPI_REQUEST_NULL;
    gem_status status = GEM_OK;
    gem_part part;
    for (size_t i = 0; receive_part(pass, &part); i = (i + 1) % TICKETS) {
        gem_report *report = gem_team_pass_report(pass, i);
        MPI_Wait(&sent[i], MPI_STATUS_IGNORE);
        gem_team_pass_reach(pass, &part.events);
        if (status == GEM_OK)
            status = gem_report_make(&pass->reporter, &part, NULL, report);
        if (status != GEM_OK)
            *report = (gem_report){.failed = true};
        MPI_Isend(report, gem_report_words(report, &pass->input->rule), MPI_UINT32_T, 0, REPORT_TAG,
                  pass->team.comm, &sent[i]);
    }
    MPI_Waitall(TICKETS, sent, MPI_STATUSES_IGNORE);
    return status;
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static gem_status time_run(gem_team_pass *pass) {
    return pass->team.rank == 0 ? deal(pass->state) : work(pass);
}

static gem_status time_open(gem_team_pass *pass, const gem_options *options) {
    /* A calibrated copy lacks the masked events, so a ticket would point to other events in it.
     * If one rank needs such a copy, all must have one. */
    uint64_t is_needed_whole = gem_input_is_needed_whole(options);
    gem_team_max(pass->team, &is_needed_whole, 1);
    if (is_needed_whole)
        GEM_TRY(gem_input_calibrate_all(pass->input, options->threads));
    GEM_TRY(gem_input_open_driver(pass->input, options, pass->reporter.most_slices,
                                  &pass->reporter.driver));
    pass->sample = pass->input->streams;
    if (pass->team.rank != 0)
        return gem_team_pass_allocate_reports(pass, TICKETS);
    dealer *self = pass->state = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    const size_t ranks = (size_t)pass->team.size;
    self->pass = pass;
    self->slots = 1 + SLOTS * (ranks - 1);
    self->due = calloc(self->slots, sizeof(MPI_Request));
    self->analyst = calloc(self->slots, sizeof *self->analyst);
    self->arrived = calloc(self->slots, sizeof *self->arrived);
    self->tickets = calloc(ranks, sizeof *self->tickets);
    if (!self->due || !self->analyst || !self->arrived || !self->tickets)
        return gem_fail_memory();
    for (size_t slot = 0; slot < self->slots; slot++)
        self->due[slot] = MPI_REQUEST_NULL;
    return gem_team_pass_allocate_reports(pass, self->slots);
}

static void time_close(gem_team_pass *pass) {
    dealer *self = pass->state;
    if (!self)
        return;
    free(self->due);
    free(self->analyst);
    free(self->arrived);
    free(self->tickets);
    free(self);
}

const gem_splitter gem_splitter_time = {time_open, time_run, time_close};
