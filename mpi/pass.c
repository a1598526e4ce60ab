#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/system.h"
#include "mpi/splits.h"

const char *const gem_split_names[] = {"time", "cards", NULL};
const char *const gem_exchange_names[] = {"edges", "all", NULL};

static size_t slice_bytes(const gem_rule *rule) {
    return gem_axes_slice_bins(&rule->axes) * sizeof(uint32_t);
}

static bool links_across_cards(const gem_team_pass *self) {
    return self->splitter == &gem_splitter_cards && self->team.size > 1 &&
           self->input->rule.linking.kind == GEM_LOCAL_RULE;
}

/* About a millisecond of work: short enough for the ranks to end together, and long enough to
 * outweigh its messages. Ranks that meet in every round need more. */
static size_t choose_part_bytes(const gem_team_pass *self, const gem_options *options) {
    const gem_rule *rule = &self->input->rule;
    if (options->chunk)
        return GEM_MIN(GEM_MAX(options->chunk, 4 * GEM_KIB), GEM_GIB);
    const size_t a_thread = (links_across_cards(self) ? 4 : 2) * GEM_MIB;
    const size_t work =
        options->backend->uses & GEM_USES_GPU ? 64 * GEM_MIB : a_thread * options->threads;
    return GEM_MIN(GEM_MAX(work, 8 * slice_bytes(rule)), 256 * GEM_MIB);
}

static void size_parts(gem_team_pass *self, const gem_options *options) {
    uint64_t bytes = choose_part_bytes(self, options);
    gem_team_max(self->team, &bytes, 1);
    const uint64_t slices = GEM_MIN(bytes, 8 * GEM_MIB) / slice_bytes(&self->input->rule);
    self->reporter.most_events =
        bytes / gem_record_bytes(gem_streams_record(&self->input->streams));
    self->reporter.most_slices = GEM_MIN(GEM_MAX(slices, 1), self->input->rule.axes.time_bins);
}

gem_status gem_team_pass_allocate_reports(gem_team_pass *pass, size_t count) {
    const gem_u128 words = gem_reporter_most_words(&pass->reporter);
    const uint64_t slices = count * pass->reporter.most_slices;
    if (words > INT_MAX ||
        (gem_u128)slices * slice_bytes(&pass->input->rule) > gem_host_memory_available())
        return gem_histogram_refuse((uint64_t[]){slices,
                                                 gem_axes_positions(&pass->input->rule.axes),
                                                 pass->input->rule.axes.charge_bins},
                                    "memory, as the slices on their way to rank 0");
    pass->report_words = (int)words;
    pass->reports = calloc(count, (size_t)words * sizeof *pass->reports);
    return pass->reports ? GEM_OK : gem_fail_memory();
}

static gem_status open_here(gem_team_pass *self, const gem_options *options) {
    if (gem_layout_planes(self->input->rule.readout.layout))
        return gem_fail(GEM_UNAVAILABLE,
                        "readout.layout: ranks cannot match strip planes; use `gemsxr run`");
    GEM_TRY(self->splitter->open(self, options));
    self->reporter.calibration = self->input->calibration;
    if (self->reporter.calibration &&
        !(self->reporter.calibrated = malloc(self->reporter.most_events * GEM_MOST_RECORD_BYTES)))
        return gem_fail_memory();
    return self->team.rank == 0 ? gem_stitcher_open(&self->input->rule,
                                                    gem_inflow_of(&self->input->streams).channels,
                                                    self->reporter.most_slices, &self->stitcher)
                                : GEM_OK;
}

gem_status gem_team_pass_open(gem_team team, gem_split split, gem_exchange exchange,
                              gem_input *input, const gem_options *options, gem_team_pass **pass) {
    gem_team_pass *self = *pass = calloc(1, sizeof *self);
    GEM_TRY(gem_team_agree(team, self ? GEM_OK : gem_fail_memory()));
    self->team = team;
    self->splitter = split == GEM_SPLIT_TIME ? &gem_splitter_time : &gem_splitter_cards;
    self->input = input;
    self->reporter.rule = &self->input->rule;
    self->reporter.narrows = team.rank != 0;
    uint64_t sends_all = exchange == GEM_EXCHANGE_ALL; /* if one rank does, all must */
    gem_team_max(team, &sends_all, 1);
    self->sifts = links_across_cards(self) && !sends_all;
    size_parts(self, options);
    return gem_team_agree(team, open_here(self, options));
}

/* Each stretch is given back twice, since reading an event also maps the pages before it. */
void gem_team_pass_reach(gem_team_pass *pass, const gem_streams *events) {
    const gem_streams *all = &pass->input->streams;
    gem_edge reached;
    size_t fresh = 0;
    for (size_t s = 0; s < all->count; s++) {
        reached.before[s] = gem_span_index_of(&all->span[s], &events->span[s]);
        fresh += reached.before[s] - pass->passed.before[s];
    }
    if (fresh * gem_record_bytes(gem_streams_record(all)) < 64 * GEM_MIB)
        return;
    for (size_t s = 0; s < all->count; s++) {
        gem_span stretch = all->span[s];
        stretch.events = reached.before[s];
        gem_span_skip(&stretch, pass->released.before[s]);
        gem_span_release(all, &stretch);
        pass->released.before[s] = pass->passed.before[s];
        pass->passed.before[s] = reached.before[s];
    }
}

/* Tells all ranks of the clusters that rank 0 linked and accepted, a few at a time. */
static gem_status amend_kept_slices(const gem_team_pass *pass, const gem_keeper *keeper) {
    gem_counts some[256];
    gem_status status = GEM_OK;
    for (int count = GEM_COUNT(some); count == GEM_COUNT(some);) {
        if (pass->stitcher)
            count = (int)gem_stitcher_take_linked(pass->stitcher, some, GEM_COUNT(some));
        MPI_Bcast(&count, 1, MPI_INT, 0, pass->team.comm);
        MPI_Bcast(some, count * (int)sizeof *some, MPI_BYTE, 0, pass->team.comm);
        for (int i = 0; i < count && status == GEM_OK; i++) {
            uint32_t *bins = keeper->find(keeper->sink.context, some[i].slice);
            if (bins)
                status = gem_add_counts(&bins[some[i].bin], &some[i].counts, 1);
        }
    }
    return gem_team_agree(pass->team, status);
}

gem_status gem_team_pass_run(gem_team_pass *pass, const gem_sink *sink, const gem_keeper *keeper,
                             uint64_t counters[GEM_COUNTERS]) {
    const gem_team team = pass->team;
    pass->reporter.keep = keeper ? &keeper->sink : NULL;
    pass->released = pass->passed = (gem_edge){{0}};
    if (pass->stitcher)
        gem_stitcher_begin(pass->stitcher, sink, keeper != NULL);
    GEM_TRY(gem_team_agree(team, pass->splitter->run(pass)));
    GEM_TRY(gem_team_agree(team, pass->stitcher ? gem_stitcher_finish(pass->stitcher, counters)
                                                : GEM_OK));
    MPI_Bcast(counters, GEM_COUNTERS, MPI_UINT64_T, 0, team.comm);
    return keeper && pass->input->rule.linking.kind == GEM_LOCAL_RULE
               ? amend_kept_slices(pass, keeper)
               : GEM_OK;
}

gem_status gem_team_pass_warn(const gem_team_pass *pass, const uint64_t counters[GEM_COUNTERS],
                              gem_warning *warning) {
    const gem_team team = pass->team;
    struct {
        long misses;
        int rank;
    } most = {(long)pass->sample_misses, team.rank};
    MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_LONG_INT, MPI_MAXLOC, team.comm);
    *warning = (gem_warning){""};
    gem_input sample = *pass->input;
    sample.streams = pass->sample;
    if (pass->sample_is_calibrated)
        sample.calibration = NULL;
    const gem_status status =
        team.rank == most.rank ? gem_histogram_warn(&sample, counters, warning) : GEM_OK;
    MPI_Bcast(warning, sizeof *warning, MPI_BYTE, most.rank, team.comm);
    return gem_team_agree(team, status);
}

const gem_options *gem_team_pass_options(const gem_team_pass *pass) {
    return gem_driver_options(pass->reporter.driver);
}

void gem_team_pass_close(gem_team_pass *pass) {
    if (!pass)
        return;
    if (pass->splitter)
        pass->splitter->close(pass);
    gem_driver_close(pass->reporter.driver);
    gem_stitcher_close(pass->stitcher);
    free(pass->reporter.calibrated);
    free(pass->reports);
    free(pass);
}
