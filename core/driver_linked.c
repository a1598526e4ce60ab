/* The driver under the local rule. Batches end anywhere, and the back end leaves over the clusters
 * that may cross their ends. Those go to the driver's linker, which sees the leftovers of all
 * batches. On strip planes, each batch is followed by the matching that it makes possible. */
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "core/driver_parts.h"

enum { MOST_DEFERRED = 1 << 16 };

/* `value` is the bin within the slice for an accepted cluster, and else how much to add. */
typedef struct gem_deferred {
    uint64_t slice, value;
    gem_counter counter;
} gem_deferred;

static void defer(gem_driver *driver, gem_deferred entry) {
    gem_deferred *of = gem_array_with_room(driver->deferred.of, driver->deferred.count,
                                           &driver->deferred.room, sizeof *of);
    driver->deferred.lacks_memory |= !of;
    if (!of)
        return;
    driver->deferred.of = of;
    driver->deferred.of[driver->deferred.count++] = entry;
}

static void judge_cluster(void *context, const gem_cluster *cluster, const gem_cluster_sums *sums) {
    gem_driver *driver = context;
    const gem_rule *rule = gem_linker_rule_for(driver->linker, cluster);
    (void)sums;
    gem_deferred entry = {gem_driver_slice_of(driver, gem_rule_counting_time(rule, cluster)), 1,
                          GEM_ACCEPTED};
    gem_matcher *matcher = driver->batch.matcher;
    entry.counter = matcher ? gem_strips_judge(gem_matcher_list(matcher), rule, cluster)
                            : gem_rule_judge_in_slice(rule, cluster, entry.slice, &entry.value);
    if (matcher && entry.counter == GEM_ACCEPTED)
        return;
    if (entry.counter != GEM_ACCEPTED) /* an accepted one counts when its bin does */
        driver->counters[entry.counter]++;
    if (entry.counter == GEM_ACCEPTED || driver->batch.by_slice)
        defer(driver, entry);
}

static void begin_within(gem_driver *driver, gem_surroundings around) {
    driver->batch.around = driver->around = around;
    driver->batch.leftovers = &driver->leftovers;
    driver->leftovers.count = driver->deferred.count = 0;
    driver->deferred.lacks_memory = false;
    gem_linker_begin(driver->linker, &driver->rule, &driver->batch.around, judge_cluster, driver);
    if (driver->batch.matcher)
        gem_matcher_begin(driver->batch.matcher);
}

void gem_driver_begin_linking(gem_driver *driver) {
    begin_within(driver, (gem_surroundings){0});
}

gem_status gem_driver_finish_part(gem_driver *driver, const gem_streams *events,
                                  const gem_surroundings *around, uint64_t counters[GEM_COUNTERS],
                                  const gem_events **leftovers) {
    begin_within(driver, *around);
    *leftovers = &driver->leftovers;
    return gem_driver_finish(driver, events, counters);
}

/* Counts what is deferred for the window's slices. */
static gem_status count_deferred(gem_driver *driver) {
    uint64_t bins[256];
    size_t kept = 0, count = 0;
    if (driver->deferred.lacks_memory)
        return gem_fail_memory();
    for (size_t i = 0; i < driver->deferred.count; i++) {
        const gem_deferred entry = driver->deferred.of[i];
        const uint64_t row = entry.slice - driver->window.first;
        const bool is_accepted = entry.counter == GEM_ACCEPTED;
        if (entry.slice < driver->window.first + driver->window.handed)
            return gem_fail_disorder();
        if (row >= driver->window.slices) {
            driver->deferred.of[kept++] = entry;
            continue;
        }
        if (driver->batch.by_slice)
            driver->batch.by_slice[row][entry.counter] += is_accepted ? 1 : entry.value;
        if (is_accepted)
            bins[count++] = bins_of(driver, row) + entry.value;
        if (count == GEM_COUNT(bins)) {
            GEM_TRY(gem_driver_count(driver, bins, count));
            count = 0;
        }
    }
    driver->deferred.count = kept;
    return gem_driver_count(driver, bins, count);
}

static gem_status count_events_by_slice(gem_driver *driver, const gem_streams *events) {
    gem_streams rest = *events, front;
    while (gem_streams_events(&rest)) {
        const uint64_t slice = gem_driver_slice_of(driver, gem_streams_earliest(&rest));
        const gem_u128 last_tick =
            gem_axes_slice_start(&driver->rule.axes, slice) + driver->rule.axes.time_width - 1;
        gem_edge edge;
        gem_edge_after_time(&rest,
                            slice == driver->last_slice ? UINT64_MAX
                                                        : (uint64_t)GEM_MIN(last_tick, UINT64_MAX),
                            &edge);
        if (!gem_streams_split(&rest, &edge, &front) || !gem_streams_events(&front))
            return gem_fail_disorder();
        defer(driver, (gem_deferred){slice, gem_streams_events(&front), GEM_EVENTS});
    }
    return GEM_OK;
}

/* Makes the events before the edge the batch. */
static gem_status take_batch(gem_driver *driver, const gem_edge *edge) {
    gem_batch *batch = &driver->batch;
    if (!gem_streams_split(&driver->rest, edge, &batch->streams) ||
        !gem_streams_events(&batch->streams))
        return gem_fail_disorder();
    const bool has_more = gem_streams_events(&driver->rest);
    batch->around.has_after = has_more || !driver->is_finishing || driver->around.has_after;
    batch->around.after = has_more                   ? gem_streams_earliest(&driver->rest)
                          : driver->around.has_after ? driver->around.after
                                                     : driver->clock;
    if (gem_streams_latest(&batch->streams) > batch->around.after ||
        gem_streams_earliest(&batch->streams) < batch->around.before)
        return gem_fail_disorder();
    return batch->by_slice ? count_events_by_slice(driver, &batch->streams) : GEM_OK;
}

static void pass_batch(gem_batch *batch) {
    batch->around.has_before = true;
    batch->around.before = gem_streams_latest(&batch->streams);
}

/* With a border, nearly all leftovers would only be left over again, so they stay as they are. */
static gem_status link_leftovers(gem_driver *driver) {
    if (driver->job.inflow.is_border)
        return GEM_OK;
    const size_t count = driver->leftovers.count;
    driver->leftovers.count = 0;
    return gem_linker_add(driver->linker, driver->leftovers.of, count);
}

static bool has_ended(const gem_driver *driver) {
    return driver->is_finishing && !gem_streams_events(&driver->rest);
}

/* No event that has not been taken yet is earlier. */
static uint64_t next_tick(const gem_driver *driver) {
    return gem_streams_events(&driver->rest) ? gem_streams_earliest(&driver->rest) : driver->clock;
}

/* Counts the window's clusters whose outcome no later one can change. */
static gem_status match(gem_driver *driver) {
    gem_u128 until = GEM_AFTER_ALL_TICKS;
    if (!has_ended(driver)) {
        uint64_t known;
        known = gem_linker_holds(driver->linker, &known) ? known : next_tick(driver);
        until = known - GEM_MIN(known, gem_rule_match_reach(&driver->rule));
    }
    const gem_match_target target = {&driver->batch.rule, driver->job.window, driver->counters,
                                     driver->batch.by_slice, false};
    gem_range_push("match");
    const gem_status status = gem_matcher_decide(
        driver->batch.matcher, GEM_MIN(until, gem_driver_window_end(driver)), &target);
    gem_range_pop();
    return status;
}

/* The back end must have been waited for, and its leftovers linked. */
static gem_status settle(gem_driver *driver) {
    GEM_TRY(has_ended(driver) ? gem_linker_leave(driver->linker, &driver->leftovers)
                              : gem_linker_settle(driver->linker, next_tick(driver)));
    return driver->batch.matcher ? match(driver) : GEM_OK;
}

uint64_t gem_driver_settled_slices(const gem_driver *driver) {
    const uint64_t passed = gem_driver_passed_slices(driver);
    uint64_t linked = UINT64_MAX, unmatched = UINT64_MAX;
    const bool links = gem_linker_holds(driver->linker, &linked);
    const bool matches =
        driver->batch.matcher && gem_matcher_holds(driver->batch.matcher, &unmatched);
    if (has_ended(driver) || !(links || matches))
        return passed;
    const uint64_t slice = gem_driver_slice_of(driver, GEM_MIN(linked, unmatched));
    return GEM_MIN(passed, slice - GEM_MIN(slice, driver->window.first));
}

/* The window cannot move while a cluster in it may go on in the events beyond it. No batch can have
 * those, so the linker takes them itself. */
static gem_status link_beyond_window(gem_driver *driver) {
    GEM_TRY(settle(driver));
    for (size_t step = 16; gem_streams_events(&driver->rest) &&
                           gem_driver_settled_slices(driver) < driver->window.slices;
         step = GEM_MIN(2 * step, GEM_STRIDE_EVENTS)) {
        gem_edge edge;
        gem_edge_at_rank(&driver->rest, step, &edge);
        GEM_TRY(take_batch(driver, &edge));
        pass_batch(&driver->batch);
        GEM_TRY(gem_linker_add_streams(driver->linker, &driver->batch.streams, SIZE_MAX));
        GEM_TRY(settle(driver));
    }
    return GEM_OK;
}

/* Waits for the back end, and then takes this step on the host. */
static gem_status catch_up(gem_driver *driver, gem_status (*step)(gem_driver *)) {
    GEM_TRY(gem_driver_wait(driver));
    gem_phase_begin(GEM_PHASE_ANALYSE);
    gem_status status = link_leftovers(driver);
    if (status == GEM_OK)
        status = step(driver);
    gem_phase_end(GEM_PHASE_ANALYSE, driver->job.times);
    return status;
}

static gem_status advance(gem_driver *driver) {
    gem_edge edge;
    gem_driver_furthest_edge(driver, &edge);
    GEM_TRY(take_batch(driver, &edge));
    GEM_TRY(gem_driver_add_batch(driver));
    pass_batch(&driver->batch);
    GEM_TRY(driver->batch.matcher ? catch_up(driver, settle) : link_leftovers(driver));
    if (driver->deferred.count < MOST_DEFERRED)
        return GEM_OK;
    GEM_TRY(gem_driver_wait(driver));
    return count_deferred(driver);
}

gem_status gem_driver_take_linked(gem_driver *driver) {
    while (gem_streams_events(&driver->rest) &&
           gem_driver_passed_slices(driver) < driver->window.slices)
        GEM_TRY(gem_driver_step(driver, advance));
    if (driver->batch.matcher)
        GEM_TRY(gem_driver_clear_ahead(driver));
    GEM_TRY(catch_up(driver, link_beyond_window));
    return count_deferred(driver);
}
