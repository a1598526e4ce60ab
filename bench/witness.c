#include "bench/witness.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "core/shape.h"
#include "io/dataset_writer.h"

enum { MOST_LISTED = 16, MOST_WRITTEN = 1 << 20, SEARCH_SECONDS = 30 };
#define NO_BIN UINT64_MAX

/* A part of the input, and the one bin, or else the one counter, that is watched. */
typedef struct witness {
    gem_streams streams;
    gem_rule rule;
    uint64_t bin;
    gem_counter counter;
    uint64_t expected, found;
} witness;

static gem_status open_seq(const witness *w, gem_driver **driver) {
    gem_options options = gem_options_default();
    options.backend = &gem_backend_seq;
    return gem_driver_open(&w->streams, &w->rule, &options, UINT64_MAX, NULL, driver);
}

static gem_status run(gem_driver *driver, gem_counters counters, const uint32_t **bins) {
    GEM_TRY(gem_driver_run(driver, NULL, counters));
    return gem_driver_window(driver, bins);
}

static gem_status watch(const witness *w, gem_driver *driver, uint64_t *value) {
    gem_counters counters;
    const uint32_t *bins;
    GEM_TRY(run(driver, counters, &bins));
    *value = w->bin == NO_BIN ? counters[w->counter] : bins[w->bin];
    return GEM_OK;
}

/* The back end runs twice, since it may go wrong only with what a run leaves behind. */
static bool shows_fault(witness *w, const gem_options *options) {
    gem_driver *seq = NULL, *suspect = NULL;
    const bool ran =
        open_seq(w, &seq) == GEM_OK && watch(w, seq, &w->expected) == GEM_OK &&
        gem_driver_open(&w->streams, &w->rule, options, UINT64_MAX, NULL, &suspect) == GEM_OK &&
        watch(w, suspect, &w->found) == GEM_OK &&
        (w->found != w->expected || watch(w, suspect, &w->found) == GEM_OK);
    gem_driver_close(seq);
    gem_driver_close(suspect);
    return ran && w->found != w->expected;
}

static bool adopt(witness *w, witness smaller, const gem_options *options) {
    const bool shows = shows_fault(&smaller, options);
    if (shows)
        *w = smaller;
    return shows;
}

/* The events before this rank, or those from it on. */
static witness part_of(witness w, size_t rank, bool is_front) {
    gem_edge edge;
    gem_streams front;
    gem_edge_at_rank(&w.streams, rank, &edge);
    gem_streams_split(&w.streams, &edge, &front);
    w.streams = is_front ? front : w.streams;
    return w;
}

/* A histogram of one slice is much quicker to try. */
static witness in_one_slice(witness w) {
    const uint64_t slice_bins = gem_axes_slice_bins(&w.rule.axes);
    w.rule.axes.time_start = (uint64_t)gem_axes_slice_start(&w.rule.axes, w.bin / slice_bins);
    w.rule.axes.time_bins = 1;
    w.bin %= slice_bins;
    return w;
}

/* Drops events from both ends, in ever smaller steps, for as long as the fault shows. */
static bool shrink(witness *w, const gem_options *options, bool (*interrupted)(void)) {
    const uint64_t deadline = gem_now_ns() + SEARCH_SECONDS * UINT64_C(1000000000);
    if (!(w->bin != NO_BIN && adopt(w, in_one_slice(*w), options)) && !adopt(w, *w, options))
        return false;
    for (size_t events = gem_streams_events(&w->streams), step = events / 2;
         step && gem_now_ns() < deadline && !(interrupted && interrupted());) {
        if (adopt(w, part_of(*w, events - step, true), options) ||
            adopt(w, part_of(*w, step, false), options))
            events -= step;
        else
            step /= 2;
        step = GEM_MIN(step, events / 2);
    }
    return true;
}

static gem_status find_first_bin(witness *w, gem_driver *driver) {
    const uint64_t count = w->rule.axes.time_bins * gem_axes_slice_bins(&w->rule.axes);
    const uint32_t *found, *expected;
    gem_counters counters;
    gem_driver *seq;
    GEM_TRY(gem_driver_window(driver, &found));
    GEM_TRY(open_seq(w, &seq));
    const gem_status status = run(seq, counters, &expected);
    for (uint64_t bin = 0; status == GEM_OK && bin < count && w->bin == NO_BIN; bin++)
        if (found[bin] != expected[bin]) {
            w->bin = bin;
            w->expected = expected[bin];
            w->found = found[bin];
        }
    gem_driver_close(seq);
    return status;
}

static void list_events(const witness *w, FILE *text) {
    const witness listed = part_of(*w, MOST_LISTED, true);
    const size_t more = gem_streams_events(&w->streams) - gem_streams_events(&listed.streams);
    fprintf(text, "  %20s %8s %7s %7s\n", "time", "channel", "charge", "stream");
    for (gem_streams rest = listed.streams; gem_streams_events(&rest);) {
        const uint64_t earliest = gem_streams_earliest(&rest);
        gem_span *span = rest.span;
        while (!span->events || gem_span_time(span, 0) != earliest)
            span++;
        const gem_event event = gem_span_event(span, 0);
        fprintf(text, "  %20" PRIu64 " %8" PRIu32 " %7" PRIu32 " %7td\n", event.time, event.channel,
                event.charge, span - rest.span);
        gem_span_skip(span, 1);
    }
    if (more)
        fprintf(text, "  and %zu more\n", more);
}

static gem_status fill_set(gem_dataset_writer *writer, const witness *w, const gem_config *config) {
    for (size_t s = 0; s < w->streams.count; s++) {
        const gem_span *span = &w->streams.span[s];
        FILE *file;
        GEM_TRY(gem_dataset_writer_add_stream(writer, span->first_channel, &file));
        if (span->events)
            fwrite(span->records, 1, gem_span_bytes(span), file);
        GEM_TRY(gem_dataset_writer_take_stock(writer, s));
    }
    return gem_dataset_writer_commit(writer, config, false);
}

/* The events are calibrated already, and the axes must not be fitted to them anew. */
static gem_status write_set(const witness *w, gem_config config, const char *folder) {
    config.dataset.calibration[0] = '\0';
    config.dataset.record = gem_streams_record(&w->streams);
    config.dataset.is_record_given = true;
    config.histogram.channels = (gem_optional){true, w->rule.axes.channels};
    config.histogram.time_start = (gem_optional){true, w->rule.axes.time_start};
    config.histogram.time_bins = (gem_optional){true, w->rule.axes.time_bins};
    gem_dataset_writer writer;
    gem_status status = gem_dataset_writer_open(&writer, folder, &config, false);
    if (status == GEM_OK)
        status = fill_set(&writer, w, &config);
    gem_dataset_writer_close(&writer);
    return status;
}

static void save(const witness *w, const gem_config *config, const char *parent, const char *name,
                 FILE *text) {
    char folder[PATH_MAX];
    unsigned number = 0;
    do
        snprintf(folder, sizeof folder, "%s/%s-wrong-%u", parent, name, ++number);
    while (access(folder, F_OK) == 0);
    if (gem_streams_events(&w->streams) > MOST_WRITTEN)
        fputs("They are too many for a small data set.\n", text);
    else if (write_set(w, *config, folder) == GEM_OK)
        fprintf(text, "They are in the data set %s; give it to `gemsxr bench --once`.\n", folder);
    else
        fprintf(text, "They could not be saved: %s\n", gem_error_message());
}

static gem_status explain(const gem_experiment *experiment, const gem_workload *workload,
                          gem_driver *driver, witness *w, FILE *text) {
    const gem_options options = *gem_driver_options(driver);
    const char *name = options.backend->name;
    gem_config config;
    GEM_TRY(gem_settings_resolve(&workload->settings, &config));
    GEM_TRY(find_first_bin(w, driver));
    const gem_shape shape = gem_shape_of(&config, &w->rule.axes);
    if (w->bin == NO_BIN)
        fputs("All bins are equal.\n", text);
    else
        fprintf(text, "The first bin that differs has %" PRIu64 ", not %" PRIu64 ":\n%s", w->found,
                w->expected, gem_shape_spell_bin(&shape, w->bin, true).text);
    if (!shrink(w, &options, experiment->interrupted)) {
        fputs("In two more runs that was right, which points to a race, to memory that nothing "
              "has written, or to what an earlier run left behind.\n",
              text);
        return GEM_OK;
    }
    const size_t events = gem_streams_events(&w->streams);
    fprintf(text, "On %s %zu event%s alone, %s %s %" PRIu64 " with %s, and %" PRIu64 " with seq:\n",
            events == 1 ? "this" : "these", events, events == 1 ? "" : "s",
            w->bin == NO_BIN ? gem_counter_name(w->counter) : "that bin",
            w->bin == NO_BIN ? "is" : "has", w->found, name, w->expected);
    list_events(w, text);
    const bool is_a_set_already =
        experiment->data && events == gem_streams_events(&experiment->data->streams);
    if (experiment->witness_folder && !is_a_set_already)
        save(w, &config, experiment->witness_folder, name, text);
    return GEM_OK;
}

gem_status gem_witness_explain(const gem_experiment *experiment, const gem_workload *workload,
                               gem_driver *driver, const uint64_t counters[GEM_COUNTERS]) {
    char message[GEM_MESSAGE_BYTES] = "";
    FILE *text = fmemopen(message, sizeof message - 1, "w");
    if (!text)
        return GEM_FAILED;
    witness w = {workload->streams, workload->rule, NO_BIN, 0, 0, 0};
    for (gem_counter c = GEM_COUNTERS - 1; c > 0; c--)
        if (counters[c] != workload->expected.counters[c] && c != GEM_CLUSTERS)
            w.counter = c;
    fprintf(text, "%s\n", gem_error_message());
    if (explain(experiment, workload, driver, &w, text) != GEM_OK)
        fprintf(text, "The search for the cause failed: %s\n", gem_error_message());
    fclose(text);
    return gem_fail(GEM_FAILED, "%.*s", (int)strlen(message) - 1, message);
}
