#include "detector/saturation.h"

#include <stdlib.h>

#include "base/error.h"

enum {
    CHARGES = UINT16_MAX + 1,
    COMPARED = 8, /* lower charges that a pile is held against */
    PILE_FACTOR = 3,
    LEAST_PILE = 10,
    EVENTS_A_STRAY =
        10 /* a top may have one corrupt charge above it for so many events of its own */
};

static void count_charges(const gem_streams *streams, uint64_t counts[CHARGES]) {
    for (size_t s = 0; s < streams->count; s++)
        for (gem_span rest = streams->span[s]; rest.events;) {
            const gem_span part = gem_span_take(&rest, GEM_STRIDE_EVENTS);
            for (size_t i = 0; i < part.events; i++)
                counts[gem_span_event(&part, i).charge]++;
            gem_span_release(streams, &part);
        }
}

/* Charges that never occur are passed over, because some ADCs count in steps. */
static bool is_pile(const uint64_t counts[CHARGES], size_t charge) {
    uint64_t most = 0;
    int compared = 0;
    for (size_t lower = charge; lower-- > 0 && compared < COMPARED;) {
        most = GEM_MAX(most, counts[lower]);
        compared += counts[lower] > 0;
    }
    return compared == COMPARED && counts[charge] >= PILE_FACTOR * most + LEAST_PILE;
}

gem_status gem_saturation_measure(const gem_streams *streams, const gem_config *config,
                                  gem_saturation *saturation) {
    uint64_t *counts = calloc(CHARGES, sizeof *counts), above = 0;
    if (!counts)
        return gem_fail_memory();
    count_charges(streams, counts);
    *saturation = (gem_saturation){0};
    for (size_t charge = CHARGES; charge-- > 0 && !saturation->top.given; above += counts[charge])
        if (counts[charge] > EVENTS_A_STRAY * above &&
            (charge == config->detector.adc_max || is_pile(counts, charge)))
            *saturation = (gem_saturation){{true, charge}, counts[charge] + above};
    free(counts);
    return GEM_OK;
}
