#include "live/mpi/cutter.h"

#include "core/error.h"

/* Finds the ticks on both sides of a cut. Says whether all went forward, on every rank. */
static bool settle_cut(gem_cutter *cutter, const gem_streams *taken, bool ordered) {
    enum { ANY_TAKEN, LATEST, ANY_LEFT, NOT_EARLIEST, DISORDER, FACTS };
    uint64_t facts[FACTS] = {gem_streams_events(taken), gem_streams_latest(taken),
                             gem_streams_events(&cutter->rest),
                             ~gem_streams_earliest(&cutter->rest), !ordered};
    gem_team_max(cutter->team, facts, FACTS);
    cutter->before = (gem_optional){facts[ANY_TAKEN] > 0, facts[LATEST]};
    cutter->next = (gem_optional){facts[ANY_LEFT] > 0, ~facts[NOT_EARLIEST]};
    return !facts[DISORDER] && cutter->before.given && cutter->before.value <= cutter->next.value;
}

void gem_cutter_start(gem_cutter *cutter, gem_team team, const gem_streams *streams,
                      const gem_rule *rule, uint64_t most_slices) {
    *cutter =
        (gem_cutter){.team = team, .rule = rule, .most_slices = most_slices, .rest = *streams};
    settle_cut(cutter, &(gem_streams){0}, true);
}

/* The earliest tick that some rank has no room for, or the last tick of all. */
static uint64_t find_horizon(const gem_cutter *cutter, const gem_cut *room) {
    uint64_t horizon = UINT64_MAX;
    for (size_t s = 0; s < cutter->rest.count; s++)
        if (room->before[s] < cutter->rest.span[s].events)
            horizon = GEM_MIN(horizon, gem_span_time(&cutter->rest.span[s], room->before[s]));
    horizon = ~horizon;
    gem_team_max(cutter->team, &horizon, 1);
    return ~horizon;
}

static uint64_t end_at_slice_edge(const gem_cutter *cutter, uint64_t horizon) {
    const gem_rule *rule = cutter->rule;
    const uint64_t first = gem_rule_nearest_slice(rule, cutter->next.value);
    const uint64_t end =
        GEM_MIN(gem_rule_nearest_slice(rule, horizon), first + cutter->most_slices);
    return end > first ? rule->time_start + end * rule->time_width : horizon;
}

gem_status gem_cutter_take(gem_cutter *cutter, size_t most_events, gem_part *part) {
    gem_cut cut;
    gem_cut_at_rank(&cutter->rest, most_events, &cut);
    const uint64_t start = cutter->next.value;
    const uint64_t end = end_at_slice_edge(cutter, find_horizon(cutter, &cut));
    /* A single tick may have more events than a part, and is then divided too. */
    if (start < UINT64_MAX)
        gem_cut_limit_time(&cutter->rest, GEM_MAX(end, start + 1), &cut);
    part->before = cutter->before;
    const bool ordered = gem_streams_split(&cutter->rest, &cut, &part->events);
    if (!settle_cut(cutter, &part->events, ordered))
        return gem_fail_disorder();
    part->after = cutter->next;
    return GEM_OK;
}
