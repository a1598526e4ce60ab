#include "mpi/scaling.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "bench/measure.h"
#include "bench/trial.h"

const char *const gem_scaling_names[] = {"strong", "weak", NULL};

/* Where the histogram lies when the clock stops. */
enum { GATHERED, SPREAD, PLACES };
static const char *const place_names[] = {"gathered", "spread"};

enum { MOST_STEPS = 32 };

/* One number of ranks. */
typedef struct step {
    int ranks;
    gem_team team;
    gem_input input;
    gem_team_pass *pass;
    /* The rest is rank 0's. */
    gem_workload *workload;
    uint64_t fingerprint; /* of a histogram that equalled that of `seq` */
    gem_trial trials[PLACES];
} step;

typedef struct sweep {
    gem_team all;
    const gem_scaling *scaling;
    gem_experiment experiment;
    gem_configuration configuration;
    size_t count;
    step steps[MOST_STEPS];

    /* Room for the last step's histogram, which is the largest, and the slices that came here. */
    const gem_rule *rule;
    uint32_t *bins;
    bool *is_here;
} sweep;

static gem_short_text as_text(int number) {
    return gem_format_decimal((gem_decimal){(uint64_t)number, 0});
}

static gem_status store_slices(void *context, uint64_t first, uint64_t slices,
                               const uint32_t *bins) {
    sweep *self = context;
    const size_t slice_bins = gem_axes_slice_bins(&self->rule->axes);
    memcpy(self->bins + first * slice_bins, bins, slices * slice_bins * sizeof *bins);
    memset(self->is_here + first, true, slices);
    return GEM_OK;
}

static uint32_t *find_slice(void *context, uint64_t slice) {
    const sweep *self = context;
    return self->is_here[slice] ? self->bins + slice * gem_axes_slice_bins(&self->rule->axes)
                                : NULL;
}

/* The sum of a hash of each slice with its number, which is the same wherever the slices lie. */
static uint64_t take_fingerprint(const sweep *self, const step *at) {
    const size_t slice_bins = gem_axes_slice_bins(&at->input.rule.axes);
    uint64_t sum = 0;
    for (size_t slice = 0; slice < at->input.rule.axes.time_bins; slice++)
        if (self->is_here[slice])
            sum += XXH3_64bits_withSeed(self->bins + slice * slice_bins,
                                        slice_bins * sizeof *self->bins, slice);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, at->team.comm);
    return sum;
}

/* A step's first run is gathered, so its digest can be held against that of `seq`. */
static gem_status verify(const sweep *self, step *at, const gem_trial *trial,
                         const uint64_t counters[GEM_COUNTERS], uint64_t fingerprint) {
    GEM_TRY(gem_trial_check_counters(trial, counters));
    if (!at->fingerprint && XXH3_64bits(self->bins, gem_workload_histogram_bytes(at->workload)) ==
                                at->workload->expected.digest)
        at->fingerprint = fingerprint;
    return at->fingerprint && fingerprint == at->fingerprint
               ? GEM_OK
               : gem_fail(GEM_FAILED, "%s disagrees with seq in its histogram", trial->name);
}

static gem_status time_pass(sweep *self, step *at, int place, bool is_sample) {
    const gem_sink store = {.take = store_slices, .context = self};
    const gem_keeper keeper = {store, find_slice};
    uint64_t counters[GEM_COUNTERS];
    self->rule = &at->input.rule;
    memset(self->is_here, false, at->input.rule.axes.time_bins);
    MPI_Barrier(at->team.comm);
    const uint64_t cpu_began = gem_cpu_now_ns(), began = gem_now_ns();
    GEM_TRY(gem_team_pass_run(at->pass, &store, place == SPREAD ? &keeper : NULL, counters));
    gem_sample sample = {.real_ns = gem_now_ns() - began};
    const uint64_t cpu_ns = gem_cpu_now_ns() - cpu_began;
    MPI_Reduce(&cpu_ns, &sample.cpu_ns, 1, MPI_UINT64_T, MPI_SUM, 0, at->team.comm);
    const uint64_t fingerprint = take_fingerprint(self, at);
    if (at->team.rank != 0)
        return GEM_OK;
    gem_trial *trial = &at->trials[place];
    if (is_sample)
        trial->samples[trial->count++] = sample;
    return verify(self, at, trial, counters, fingerprint);
}

/* Configurations take turns, so that drift favours none. The first round warms up. */
static gem_status take_samples(sweep *self) {
    for (size_t round = 0; round <= self->scaling->samples; round++)
        for (step *at = self->steps; at < self->steps + self->count; at++)
            for (int place = 0; place < PLACES; place++) {
                const gem_status status =
                    at->team.size ? time_pass(self, at, place, round > 0) : GEM_OK;
                gem_team_rest(self->all);
                GEM_TRY(gem_team_agree(self->all, status));
            }
    return GEM_OK;
}

/* In weak scaling, the input is the fraction of the data that the step's ranks are of all. */
static gem_status find_workloads(sweep *self) {
    gem_experiment *experiment = &self->experiment;
    gem_short_text fractions[MOST_STEPS];
    GEM_TRY(gem_experiment_add_axis(experiment, "fraction", "1"));
    for (size_t i = 0; i < self->count; i++) {
        step *at = &self->steps[i];
        const uint64_t billionths =
            UINT64_C(1000000000) * (uint64_t)at->ranks / (uint64_t)self->all.size;
        fractions[i] = gem_format_decimal((gem_decimal){billionths, -9});
        const gem_point point = {
            {self->scaling->kind == GEM_WEAK_SCALING ? fractions[i].text : "1"}};
        GEM_TRY(gem_workload_get(experiment, &point, i ? at[-1].workload : NULL, &at->workload));
    }
    experiment->axis_count = 0; /* so that a figure joins the steps by one line */
    return GEM_OK;
}

static gem_status open_trials(sweep *self, step *at) {
    for (int place = 0; place < PLACES; place++) {
        gem_trial *trial = &at->trials[place];
        GEM_TRY(gem_trial_start(trial, &self->experiment, &self->configuration, at->workload));
        GEM_TRY(gem_trial_describe(trial, gem_team_pass_options(at->pass)));
        gem_trial_add_axis(trial, "split", GEM_AXIS_OPTION, gem_split_names[self->scaling->split]);
        if (self->scaling->split == GEM_SPLIT_CARDS &&
            at->input.rule.linking.kind == GEM_LOCAL_RULE)
            gem_trial_add_axis(trial, "exchange", GEM_AXIS_OPTION,
                               gem_exchange_names[self->scaling->exchange]);
        gem_trial_add_axis(trial, "histogram", GEM_AXIS_OPTION, place_names[place]);
        gem_trial_add_axis(trial, "ranks", GEM_AXIS_OPTION, as_text(at->ranks).text);
    }
    return GEM_OK;
}

static gem_status open_step(sweep *self, step *at) {
    gem_streams *streams = &at->input.streams;
    *streams = *self->scaling->input;
    uint64_t events[GEM_MAX_STREAMS] = {0};
    if (at->workload) {
        at->input.rule = at->workload->rule;
        for (size_t s = 0; s < streams->count; s++)
            events[s] = at->workload->streams.span[s].events;
    }
    MPI_Bcast(&at->input.rule, sizeof at->input.rule, MPI_BYTE, 0, self->all.comm);
    gem_team_max(self->all, events, GEM_MAX_STREAMS);
    for (size_t s = 0; s < streams->count; s++)
        streams->span[s].events = events[s];
    /* The records are in memory, and stay there: reading them once maps their pages. */
    streams->is_large_mapping = false;
    if (at->ranks == self->all.size)
        gem_streams_digest(streams);
    at->team = gem_team_front(self->all, at->ranks);
    if (!at->team.size)
        return GEM_OK;
    GEM_TRY(gem_team_pass_open(at->team, self->scaling->split, self->scaling->exchange, &at->input,
                               &self->scaling->options, &at->pass));
    return at->workload ? open_trials(self, at) : GEM_OK;
}

static gem_status allocate_store(sweep *self) {
    const gem_rule *rule = &self->steps[self->count - 1].input.rule;
    GEM_TRY(gem_histogram_allocate(rule, rule->axes.time_bins, &self->bins));
    memset(self->bins, 0,
           rule->axes.time_bins * gem_axes_slice_bins(&rule->axes) * sizeof *self->bins);
    self->is_here = calloc(rule->axes.time_bins, sizeof *self->is_here);
    return self->is_here ? GEM_OK : gem_fail_memory();
}

static gem_status write_result(const sweep *self, char *const *command_line, json_t **result) {
    gem_config config;
    GEM_TRY(gem_settings_resolve(self->scaling->settings, &config));
    json_t *rows = json_array(), *ranks = json_array();
    for (size_t i = 0; i < self->count; i++)
        gem_json_append(&ranks, json_string(as_text(self->steps[i].ranks).text));
    for (size_t family = 0; family < PLACES * self->count; family++) {
        const gem_trial *trial = &self->steps[family % self->count].trials[family / self->count];
        for (size_t i = 0; i < trial->count; i++)
            gem_json_append(&rows, gem_trial_row(trial, family, i));
    }
    json_t *context = gem_measure_context(&self->experiment, &config, command_line, false);
    gem_json_put(&context, "axes", json_pack("{so}", "ranks", ranks));
    gem_json_put(&context, "scaling", json_string(gem_scaling_names[self->scaling->kind]));
    gem_json_put(&context, "input",
                 gem_measure_input(self->steps[0].workload,
                                   gem_streams_digest(&self->scaling->data->streams)));
    *result = json_pack("{so so}", "context", context, "benchmarks", rows);
    return *result ? GEM_OK : gem_fail_memory();
}

static gem_status measure(sweep *self, char *const *command_line, json_t **result) {
    const gem_team all = self->all;
    for (int ranks = 1; ranks < 2 * all.size; ranks *= 2)
        self->steps[self->count++].ranks = GEM_MIN(ranks, all.size);
    const gem_status found = all.rank == 0 ? find_workloads(self) : GEM_OK;
    gem_team_rest(all);
    GEM_TRY(gem_team_agree(all, found));
    for (size_t i = 0; i < self->count; i++)
        GEM_TRY(gem_team_agree(all, open_step(self, &self->steps[i])));
    GEM_TRY(gem_team_agree(all, allocate_store(self)));
    GEM_TRY(take_samples(self));
    return gem_team_agree(all, all.rank == 0 ? write_result(self, command_line, result) : GEM_OK);
}

static void close_sweep(sweep *self) {
    const gem_rule *largest = &self->steps[self->count - 1].input.rule;
    gem_histogram_release(largest, largest->axes.time_bins, self->bins);
    free(self->is_here);
    for (step *at = self->steps; at < self->steps + self->count; at++) {
        for (int place = 0; place < PLACES; place++)
            gem_trial_close(&at->trials[place]);
        gem_workload_release(at->workload);
        gem_team_pass_close(at->pass);
        gem_team_free(&at->team);
    }
    free(self);
}

gem_status gem_scaling_measure(gem_team team, const gem_scaling *scaling, char *const *command_line,
                               json_t **result) {
    *result = NULL;
    sweep *self = calloc(1, sizeof *self);
    gem_status status = gem_team_agree(team, self ? GEM_OK : gem_fail_memory());
    if (!self || status != GEM_OK) {
        free(self);
        return status;
    }
    self->all = team;
    self->scaling = scaling;
    self->configuration.options = scaling->options;
    self->experiment.data = scaling->data;
    self->experiment.settings = *scaling->settings;
    self->experiment.samples = scaling->samples;
    self->experiment.figure = GEM_FIGURE_AUTO;
    self->experiment.backends[self->experiment.backend_count++] = scaling->options.backend;
    status = measure(self, command_line, result);
    close_sweep(self);
    return status;
}

void gem_scaling_print(const gem_summary *summary, FILE *file) {
    fprintf(file, "%s\n%-9s %5s %9s %17s %7s %10s\n", gem_summary_host(summary).text, "histogram",
            "ranks", "median ms", "quartiles", "GiB/s", "efficiency");
    double alone = 0;
    for (const gem_entry *entry = summary->entries; entry < summary->entries + summary->count;
         entry++) {
        const double ranks = gem_json_number_at(entry->axes, "ranks");
        const double speed = gem_entry_gib_a_second(entry, entry->time.median);
        alone = ranks == 1 ? speed : alone;
        fprintf(file, "%-9s %5.0f %9s %8s-%-8s %7s %8.0f %%\n",
                gem_json_string_at(entry->axes, "histogram"), ranks,
                gem_format_rounded(entry->time.median * 1e-6).text,
                gem_format_rounded(entry->time.lower * 1e-6).text,
                gem_format_rounded(entry->time.upper * 1e-6).text, gem_format_rounded(speed).text,
                alone > 0 ? 100 * speed / ranks / alone : 0);
    }
    fputs("\nEvery histogram and every counter equals that of seq.\n", file);
}
