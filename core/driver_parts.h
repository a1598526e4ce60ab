/* What driver.c, which moves the window, shares with the two rules' ways of filling it:
 * driver_packs.c and driver_linked.c. */
#ifndef GEM_CORE_DRIVER_PARTS_H
#define GEM_CORE_DRIVER_PARTS_H

#include "core/carry.h"
#include "core/driver.h"
#include "core/linker.h"

/* The window is the run of slices that is in memory. `first` is a slice of the histogram, and the
 * other slice numbers count from it. */
typedef struct window_state {
    uint64_t first, slices;
    uint64_t cleared, fetched, handed; /* how many were zeroed, copied to the host, and passed on */
    /* The count of accepted clusters when the window was placed, and at the last two hand-overs. */
    uint64_t accepted_before, accepted_when_handing[2];
} window_state;

struct gem_driver {
    gem_job job;
    gem_streams input;
    const gem_backend *backend;
    void *state;
    bool acquired;
    void *lent[GEM_MAX_STREAMS]; /* the streams' buffers; the back end's own, if it lends */

    /* The state of the current pass. */
    gem_rule rule;
    uint64_t last_slice;
    const gem_sink *sink;
    gem_counters counters;
    gem_streams rest; /* what is left of the current feed */
    uint64_t clock;   /* no event of a later feed is earlier */
    uint64_t latest;  /* the time of the latest event so far */
    bool is_finishing;
    window_state window;
    gem_batch batch;

    /* The pack that fits in no batch. */
    gem_rule carry_rule; /* the rule that was in force at its first tick */
    uint64_t carry_start, carry_events;
    gem_carry carry;
    gem_waiting_bins waiting;

    /* Under the local rule, what the back end leaves over. */
    gem_linker *linker;
    gem_events leftovers;
    gem_surroundings around; /* of the whole pass, if that is a part */
    struct {
        struct gem_deferred *of; /* what is to be counted in slices, once they are in the window */
        size_t count, room;
        bool lacks_memory;
    } deferred;
};

static inline size_t bins_of(const gem_driver *driver, uint64_t slices) {
    return slices * gem_axes_slice_bins(&driver->rule.axes);
}

/* The slice that holds `time`, or the nearest one. */
uint64_t gem_driver_slice_of(const gem_driver *driver, uint64_t time);

/* How many of the window's slices no later batch can touch. */
uint64_t gem_driver_passed_slices(const gem_driver *driver);

/* The first tick that belongs to a later window. */
gem_u128 gem_driver_window_end(const gem_driver *driver);

/* Has the slices zeroed that the pass has reached, by adding an empty batch. */
gem_status gem_driver_clear_ahead(gem_driver *driver);

/* The most events for one step, and the end of the largest batch that the window takes. */
size_t gem_driver_step_events(const gem_driver *driver);
void gem_driver_furthest_edge(const gem_driver *driver, gem_edge *edge);

/* Calls `advance` as one step of a pass, for the trace and the sink. */
gem_status gem_driver_step(gem_driver *driver, gem_status (*advance)(gem_driver *));

/* Adds driver->batch, whose events have just left driver->rest. */
gem_status gem_driver_add_batch(gem_driver *driver);
gem_status gem_driver_wait(gem_driver *driver);

/* Counts accepted clusters in these bins of the window. If one may lie in a passed slice, the back
 * end must have been waited for. */
gem_status gem_driver_count(gem_driver *driver, const uint64_t *bins, size_t count);

/* Each of these takes as much of driver->rest as the window allows. */
gem_status gem_driver_take_packs(gem_driver *driver);
gem_status gem_driver_take_linked(gem_driver *driver);

gem_status gem_driver_close_carry(gem_driver *driver);
void gem_driver_begin_linking(gem_driver *driver);

/* How many of the window's slices nothing that the linker or the matcher holds can count in. */
uint64_t gem_driver_settled_slices(const gem_driver *driver);

#endif
