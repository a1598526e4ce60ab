/* The driver under the pack rule. Batches are whole packs. A pack that is longer than a chunk, that
 * crosses the window's edge, or that may go on in the next feed fits in no batch, so the driver
 * carries it itself (core/carry.h). */
#include "base/error.h"
#include "core/driver_parts.h"

/* Counts those bins of the last carried pack that lie in the window. */
static gem_status count_waiting_bins(gem_driver *driver) {
    const size_t count = gem_waiting_bins_release(&driver->waiting, driver->window.first,
                                                  driver->window.slices, bins_of(driver, 1));
    return gem_driver_count(driver, driver->waiting.released, count);
}

/* Judges the carried pack. The window still holds the slice of the pack's first tick. */
gem_status gem_driver_close_carry(gem_driver *driver) {
    gem_counters counters = {[GEM_EVENTS] = driver->carry_events};
    const uint64_t row = gem_driver_passed_slices(driver);
    gem_carry_judge(&driver->carry, &driver->carry_rule, driver->last_slice, &driver->waiting,
                    counters);
    if (driver->batch.by_slice)
        gem_counters_add(driver->batch.by_slice[row], counters);
    /* The totals got the events when they were fed, and get each accepted cluster once its bin is
     * in the window. */
    counters[GEM_EVENTS] = counters[GEM_ACCEPTED] = 0;
    gem_counters_add(driver->counters, counters);
    return count_waiting_bins(driver);
}

static bool carry_has_ended(const gem_driver *driver) {
    const bool has_more = gem_streams_events(&driver->rest) > 0;
    const uint64_t next = has_more ? gem_streams_earliest(&driver->rest) : driver->clock;
    return (!has_more && driver->is_finishing) ||
           !gem_carry_goes_on(&driver->carry, &driver->carry_rule, next);
}

static gem_status extend_carry(gem_driver *driver) {
    if (!gem_carry_is_open(&driver->carry)) {
        /* In sorted input the window has passed all bins of one pack before the next begins. */
        if (driver->waiting.count)
            return gem_fail_disorder();
        driver->carry_rule = driver->rule;
        driver->carry_start = gem_streams_earliest(&driver->rest);
        driver->carry_events = 0;
    }
    const size_t before = gem_streams_events(&driver->rest);
    gem_phase_begin(GEM_PHASE_ANALYSE);
    const bool ordered = gem_carry_extend(&driver->carry, &driver->rest, &driver->carry_rule,
                                          gem_driver_step_events(driver));
    driver->carry_events += before - gem_streams_events(&driver->rest);
    gem_phase_end(GEM_PHASE_ANALYSE, driver->job.times);
    /* No stream ends after the clock, so an event after the clock shows that time goes back. */
    if (!ordered || driver->carry.last_time > driver->clock)
        return gem_fail_disorder();
    return carry_has_ended(driver) ? gem_driver_close_carry(driver) : GEM_OK;
}

/* Takes as many whole packs as the chunk, the window and the clock allow, or else carries one. */
static gem_status advance(gem_driver *driver) {
    const gem_rule *rule = &driver->rule;
    if (gem_carry_is_open(&driver->carry))
        return extend_carry(driver);
    gem_edge edge;
    gem_driver_furthest_edge(driver, &edge);
    if (driver->is_finishing)
        gem_edge_to_pack_start(&driver->rest, rule, SIZE_MAX, &edge);
    else
        gem_edge_to_open_pack(&driver->rest, rule, driver->clock, &edge);
    if (!gem_streams_split(&driver->rest, &edge, &driver->batch.streams))
        return gem_fail_disorder();
    if (!gem_streams_events(&driver->batch.streams))
        return extend_carry(driver);
    return gem_driver_add_batch(driver);
}

static bool can_advance(const gem_driver *driver) {
    const bool has_work = gem_streams_events(&driver->rest) ||
                          (gem_carry_is_open(&driver->carry) && carry_has_ended(driver));
    return has_work && gem_driver_passed_slices(driver) < driver->window.slices;
}

gem_status gem_driver_take_packs(gem_driver *driver) {
    GEM_TRY(count_waiting_bins(driver));
    while (can_advance(driver))
        GEM_TRY(gem_driver_step(driver, advance));
    return GEM_OK;
}
