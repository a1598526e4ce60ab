/* Among the differences in time of all pairs of clusters, those of one photon make a peak. Pairs
 * that meet by chance make a floor, which the flanks on both sides of the peak measure. */
#include "detector/delay_fit.h"

#include <stdlib.h>

#include "base/error.h"

enum {
    NEAR_REACH =
        2048, /* is searched first, since at high rates a wide search affords few clusters */
    WIDEST_HALF = 512,
    /* The table reaches beyond the delays, so that a peak at their end has both flanks. */
    MARGIN = 3 * WIDEST_HALF + 1,
    MOST_PAIRS = 1 << 25,
    LEAST_SIGMAS = 6
};

typedef struct differences {
    long reach;
    size_t clusters; /* of the first plane, that were used */
    /* below[reach + MARGIN + d] pairs are less than d ticks apart. */
    uint32_t below[2 * (GEM_MOST_DELAY + MARGIN) + 2];
} differences;

typedef struct peak {
    long centre, half; /* it reaches from centre - half to centre + half */
    double excess, sigmas;
} peak;

static void count_pairs(const gem_rows *first, const gem_rows *later, differences *self) {
    const uint64_t end = (uint64_t)self->reach + MARGIN;
    size_t from = 0, pairs = 0;
    for (self->clusters = 0; self->clusters < first->count && pairs < MOST_PAIRS;) {
        const uint64_t time = first->of[self->clusters++].time;
        while (from < later->count && later->of[from].time < time - GEM_MIN(time, end))
            from++;
        for (size_t i = from; i < later->count && later->of[i].time - time + end <= 2 * end;
             i++, pairs++)
            self->below[later->of[i].time - time + end + 1]++;
    }
    for (size_t i = 0; i <= 2 * end; i++)
        self->below[i + 1] += self->below[i];
}

static double pairs_near(const differences *self, long centre, long half) {
    const uint32_t *at = self->below + self->reach + MARGIN + centre;
    return at[half + 1] - at[-half];
}

static double left_flank(const differences *self, const peak *at) {
    return pairs_near(self, at->centre - 2 * at->half - 1, at->half);
}

static double right_flank(const differences *self, const peak *at) {
    return pairs_near(self, at->centre + 2 * at->half + 1, at->half);
}

/* The peak of this width that stands out most, apart from those that overlap `taken`. */
static peak find_peak(const differences *self, long half, const peak *taken) {
    peak best = {0};
    for (long centre = -self->reach; centre <= self->reach; centre++) {
        peak own = {.centre = centre, .half = half};
        const double pairs = pairs_near(self, centre, half);
        if (pairs < LEAST_SIGMAS * LEAST_SIGMAS ||
            (taken && labs(centre - taken->centre) <= 2 * half))
            continue;
        const double flank = fmax(left_flank(self, &own), right_flank(self, &own));
        own.excess = pairs - flank;
        own.sigmas = own.excess / sqrt(pairs + flank);
        if (own.sigmas >= LEAST_SIGMAS && own.sigmas > best.sigmas)
            best = own;
    }
    return best;
}

/* The width that stands out most may leave out the peak's tails, so this takes half as much again.
 */
static gem_lag measure_peak(const differences *self, peak top) {
    top.half = GEM_MIN(top.half + top.half / 2 + 1, WIDEST_HALF);
    const double chance =
        (left_flank(self, &top) + right_flank(self, &top)) / (double)(4 * top.half + 2);
    double pairs = 0, sum = 0, squares = 0;
    for (long step = -top.half; step <= top.half; step++) {
        const double excess = fmax(pairs_near(self, top.centre + step, 0) - chance, 0);
        pairs += excess;
        sum += excess * (double)step;
        squares += excess * (double)(step * step);
    }
    const double mean = sum / fmax(pairs, 1);
    return (gem_lag){(double)top.centre + mean,
                     sqrt(fmax(squares / fmax(pairs, 1) - mean * mean, 0)),
                     pairs / (double)self->clusters};
}

/* Leaves the lag's share at 0 if there is no peak within this reach. */
static gem_status search(const gem_rows *first, const gem_rows *later, differences *self,
                         gem_lag *lag) {
    count_pairs(first, later, self);
    /* Two peaks look like one at a greater width, so every width is searched for a rival. */
    peak top = {0}, twins[2] = {0};
    for (long half = 0; half <= WIDEST_HALF; half += half / 2 + 1) {
        const peak best = find_peak(self, half, NULL), rival = find_peak(self, half, &best);
        if (best.sigmas > top.sigmas)
            top = best;
        if (rival.excess > fmax(best.excess / 2, 1.1 * twins[1].excess))
            twins[0] = best, twins[1] = rival;
    }
    if (twins[1].excess > top.excess / 10)
        return gem_fail(GEM_FAILED,
                        "clusters come both %ld and %ld ticks later about as often, as from a "
                        "pulsed source, or from cards whose clocks differ",
                        twins[0].centre, twins[1].centre);
    const bool may_reach_further =
        self->reach < GEM_MOST_DELAY && labs(top.centre) + top.half >= self->reach;
    if (top.sigmas > 0 && !may_reach_further)
        *lag = measure_peak(self, top);
    return GEM_OK;
}

gem_status gem_lag_find(const gem_rows *first, const gem_rows *later, gem_lag *lag) {
    static const long reaches[] = {NEAR_REACH, GEM_MOST_DELAY};
    *lag = (gem_lag){0};
    for (size_t i = 0; i < GEM_COUNT(reaches); i++) {
        differences *self = calloc(1, sizeof *self);
        if (!self)
            return gem_fail_memory();
        self->reach = reaches[i];
        const gem_status status = search(first, later, self, lag);
        free(self);
        if (status != GEM_OK || lag->share > 0)
            return status;
    }
    return gem_fail(GEM_FAILED,
                    "at no delay of up to %d ticks do clusters meet clearly more often than by "
                    "chance; check readout.columns, or take a longer run",
                    GEM_MOST_DELAY);
}
