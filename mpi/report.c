#include "mpi/report.h"

#include "base/error.h"

enum { EVENT_WORDS = sizeof(gem_event) / sizeof(uint32_t) };

static size_t words_before_bins(size_t rows) {
    return (sizeof(gem_report) + rows * sizeof(gem_carried_row)) / sizeof(uint32_t);
}

static bool is_local(const gem_rule *rule) {
    return rule->linking.kind == GEM_LOCAL_RULE;
}

/* A part may be left over whole. */
gem_u128 gem_reporter_most_words(const gem_reporter *reporter) {
    const gem_u128 words =
        (gem_u128)reporter->most_slices * gem_axes_slice_bins(&reporter->rule->axes) +
        (is_local(reporter->rule) ? words_before_bins(0) + reporter->most_events * EVENT_WORDS
                                  : words_before_bins((size_t)2 * GEM_MAX_CHANNELS));
    return words + words % 2;
}

static size_t words_before_leftovers(const gem_report *report, const gem_rule *rule) {
    const size_t bins = report->carried_slices * gem_axes_slice_bins(&rule->axes);
    const size_t words = words_before_bins(report->head_rows + report->tail_rows) +
                         (report->is_narrow ? (bins + 3) / 4 : bins);
    return words + words % 2;
}

int gem_report_words(const gem_report *report, const gem_rule *rule) {
    return (int)(words_before_leftovers(report, rule) + report->leftovers * EVENT_WORDS);
}

const gem_event *gem_report_leftovers(const gem_report *report, const gem_rule *rule) {
    return (const gem_event *)((const uint32_t *)report + words_before_leftovers(report, rule));
}

static void *after_rows(const gem_report *report) {
    return (void *)(report->rows + report->head_rows + report->tail_rows);
}

const uint32_t *gem_report_bins(const gem_report *report, const gem_rule *rule, uint32_t *room) {
    if (!report->is_narrow)
        return after_rows(report);
    const uint8_t *bytes = after_rows(report);
    const size_t count = report->carried_slices * gem_axes_slice_bins(&rule->axes);
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        room[i] = bytes[i];
    return room;
}

static void narrow(gem_report *report, const gem_rule *rule) {
    const uint32_t *bins = after_rows(report);
    const size_t count = report->carried_slices * gem_axes_slice_bins(&rule->axes);
    uint32_t bits = 0;
#pragma omp simd reduction(| : bits)
    for (size_t i = 0; i < count; i++)
        bits |= bins[i];
    report->is_narrow = bits <= UINT8_MAX;
    if (!report->is_narrow)
        return;
    uint8_t *bytes = after_rows(report); /* the writes stay behind the reads */
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)bins[i];
}

/* Takes the first pack off the events, and gives its latest tick. Returns false on disorder. */
static bool fold(gem_reporter *reporter, gem_streams *events, gem_carried_row *rows,
                 uint32_t *count, uint64_t *latest) {
    const bool ordered = gem_carry_extend(&reporter->carry, events, reporter->rule, SIZE_MAX);
    *latest = reporter->carry.last_time;
    *count = gem_carry_export(&reporter->carry, rows);
    return ordered;
}

/* These two leave the part without its head or its tail, and return false on disorder. */
static bool fold_head(gem_reporter *reporter, gem_part *part, gem_report *report) {
    const uint64_t earliest = gem_streams_earliest(&part->events);
    if (!part->before.given ||
        !gem_linking_joins(&reporter->rule->linking, part->before.value, earliest))
        return true;
    const bool ordered =
        fold(reporter, &part->events, report->rows, &report->head_rows, &part->before.value);
    report->head_goes_on =
        !gem_streams_events(&part->events) && part->after.given &&
        gem_linking_joins(&reporter->rule->linking, part->before.value, part->after.value);
    return ordered;
}

static bool fold_tail(gem_reporter *reporter, gem_part *part, gem_report *report) {
    uint64_t latest = gem_streams_latest(&part->events);
    if (!gem_streams_events(&part->events) || !part->after.given ||
        !gem_linking_joins(&reporter->rule->linking, latest, part->after.value))
        return true;
    gem_streams tail = part->events;
    gem_edge edge;
    gem_edge_after_time(&tail, UINT64_MAX, &edge);
    gem_edge_to_open_pack(&tail, reporter->rule, part->after.value, &edge);
    if (!gem_streams_split(&tail, &edge, &part->events))
        return false;
    part->after.value = gem_streams_earliest(&tail);
    return fold(reporter, &tail, report->rows + report->head_rows, &report->tail_rows, &latest) &&
           !gem_streams_events(&tail);
}

/* Under the local rule, rank 0 counts the leftovers. Of those that it accepts, none begins more
 * than max_gap after the last part, or more than max_gap + max_span before the next one. */
static void place_slices(const gem_reporter *reporter, const gem_part *part, gem_report *report) {
    const gem_rule *rule = reporter->rule;
    const uint64_t first = gem_axes_nearest_slice(&rule->axes, part->earliest);
    const uint64_t last = gem_axes_nearest_slice(&rule->axes, part->latest);
    report->first_slice = first;
    const bool waits = is_local(rule) && !reporter->keep; /* a kept slice can be added to later */
    const uint64_t gap = waits ? rule->linking.max_gap : 0;
    const uint64_t reach = waits ? gap + rule->cuts.max_span : 0;
    const uint64_t head_end = part->before.value + GEM_MIN(gap, UINT64_MAX - part->before.value);
    const uint64_t tail_start = part->after.value - GEM_MIN(reach, part->after.value);
    uint64_t begin = part->before.given ? gem_axes_nearest_slice(&rule->axes, head_end) + 1 : 0;
    uint64_t end = part->after.given ? gem_axes_nearest_slice(&rule->axes, tail_start) : last + 1;
    begin = GEM_MIN(GEM_MAX(begin, first), last + 1);
    end = GEM_MIN(GEM_MAX(end, begin), last + 1);
    report->shared_before = begin - first;
    report->finished = end - begin;
    report->shared_after = last + 1 - end;
}

typedef struct filling {
    const gem_reporter *reporter;
    const gem_sifted *sifted;
    gem_report *report;
} filling;

/* The slices of a part come all at once. */
static gem_status take_slices(void *context, uint64_t first, uint64_t slices,
                              const uint32_t *bins) {
    const filling *self = context;
    gem_report *report = self->report;
    const gem_sink *keep = self->reporter->keep;
    const size_t slice_bins = gem_axes_slice_bins(&self->reporter->rule->axes);
    uint32_t *carried = after_rows(report);
    if (self->sifted) {
        bins = memcpy(carried, bins, slices * slice_bins * sizeof *bins);
        gem_patches_apply(&self->sifted->patches, carried, slices * slice_bins);
    }
    for (uint64_t slice = first; slice < first + slices; slice++, bins += slice_bins)
        if (keep && slice - report->shared_before < report->finished)
            GEM_TRY(keep->take(keep->context, report->first_slice + slice, 1, bins));
        else
            memmove(carried + report->carried_slices++ * slice_bins, bins,
                    slice_bins * sizeof *bins);
    return GEM_OK;
}

gem_status gem_reporter_calibrate(const gem_reporter *reporter, gem_streams *events) {
    const bool ordered =
        !reporter->calibration || gem_calibrate(reporter->calibration, events, reporter->calibrated,
                                                gem_driver_options(reporter->driver)->threads);
    return ordered ? GEM_OK : gem_fail_disorder();
}

gem_status gem_reporter_drive(const gem_reporter *reporter, gem_driver *driver,
                              const gem_part *part, const gem_sink *sink,
                              uint64_t counters[GEM_COUNTERS], const gem_events **leftovers) {
    gem_rule rule = *reporter->rule;
    const uint64_t first = gem_axes_nearest_slice(&rule.axes, part->earliest);
    const uint64_t last = gem_axes_nearest_slice(&rule.axes, part->latest);
    if (first > last || last - first >= reporter->most_slices)
        return gem_fail_disorder();
    rule.axes.time_start += first * rule.axes.time_width;
    rule.axes.time_bins = (uint32_t)(last - first + 1);
    GEM_TRY(gem_driver_begin(driver, &rule, sink));
    if (!is_local(&rule))
        return gem_driver_finish(driver, &part->events, counters);
    const gem_surroundings around = {part->before.value, part->after.value, part->before.given,
                                     part->after.given};
    return gem_driver_finish_part(driver, &part->events, &around, counters, leftovers);
}

static gem_status analyse(gem_reporter *reporter, gem_part *part, const gem_sifted *sifted,
                          gem_report *report, const gem_events **leftovers) {
    if (!is_local(reporter->rule)) {
        if (!fold_head(reporter, part, report) || !fold_tail(reporter, part, report))
            return gem_fail_disorder();
        if (!gem_streams_events(&part->events))
            return GEM_OK;
        part->earliest = gem_streams_earliest(&part->events);
        part->latest = gem_streams_latest(&part->events);
    }
    place_slices(reporter, part, report);
    const gem_sink sink = {.take = take_slices, .context = &(filling){reporter, sifted, report}};
    return gem_reporter_drive(reporter, reporter->driver, part, &sink, report->counters, leftovers);
}

gem_status gem_report_make(gem_reporter *reporter, const gem_part *part, const gem_sifted *sifted,
                           gem_report *report) {
    gem_part rest = *part;
    *report = (gem_report){
        .failed = true, .keeps_finished = reporter->keep != NULL, .after = part->after};
    const gem_events *leftovers = &(gem_events){0};
    if (!sifted)
        GEM_TRY(gem_reporter_calibrate(reporter, &rest.events));
    const size_t events = sifted ? sifted->counters[GEM_EVENTS] : gem_streams_events(&rest.events);
    GEM_TRY(analyse(reporter, &rest, sifted, report, &leftovers));
    if (sifted)
        gem_counters_add(report->counters, sifted->counters);
    report->counters[GEM_EVENTS] = events;
    report->failed = false;
    if (reporter->narrows)
        narrow(report, reporter->rule);
    report->leftovers = leftovers->count;
    if (leftovers->count)
        memcpy((gem_event *)gem_report_leftovers(report, reporter->rule), leftovers->of,
               leftovers->count * sizeof *leftovers->of);
    return GEM_OK;
}
