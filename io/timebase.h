/* From another system's times to ticks: unwrap, scale, offset. All in integers. */
#ifndef GEM_IO_TIMEBASE_H
#define GEM_IO_TIMEBASE_H

#include "base/table.h"

__extension__ typedef __int128 gem_i128;

typedef struct gem_timebase {
    gem_i128 period;                 /* at which its counter rolls over; 0 if it does not */
    uint64_t numerator, denominator; /* ticks for one of its units; 0 with no scale */
    gem_i128 offset;                 /* in ticks */
    bool is_rounded; /* the scale comes from a clock whose rate has no exact decimal */
} gem_timebase;

/* Where one rolling counter has got to. It starts zeroed. */
typedef struct gem_rollover {
    bool has_begun;
    gem_i128 latest;
} gem_rollover;

/* The time, in the input's units, that a reading means on this counter. It lies up to a quarter of
 * a period before the latest one, or else after it. */
static inline gem_i128 gem_rollover_unwrap(const gem_rollover *counter, gem_i128 period,
                                           uint64_t reading) {
    if (!counter->has_begun)
        return reading;
    const gem_i128 earliest = counter->latest - period / 4, step = (gem_i128)reading - earliest;
    const bool is_binary = !(period & (period - 1)); /* and so needs no slow division */
    const gem_i128 rest = is_binary ? step & (period - 1) : step % period;
    return earliest + rest + (rest < 0 ? period : 0);
}

/* "0.25", "1/4000", or the duration of a unit, as "1ps". */
gem_status gem_timebase_set_scale(gem_timebase *base, const char *text, gem_decimal clock_hz);

/* Ticks or a duration, with either sign. A duration goes to the nearest tick. */
gem_status gem_timebase_set_offset(gem_timebase *base, const char *text, gem_decimal clock_hz);

/* Converts a cell to ticks. Scaling rounds down, unless the time is within a rounding error of the
 * next tick. `reading` is set to the cell's own value, or to 0 if that has decimals. */
gem_status gem_timebase_ticks(const gem_timebase *base, gem_rollover *counter, const gem_cell *cell,
                              uint64_t *reading, uint64_t *ticks);

#endif
