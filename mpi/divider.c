#include "mpi/divider.h"

#include "base/error.h"

/* Finds the ticks on both sides of an edge. Says whether all went forward, on every rank. */
static bool settle_edge(gem_divider *divider, const gem_streams *taken, bool ordered) {
    enum { ANY_TAKEN, LATEST, ANY_LEFT, NOT_EARLIEST, DISORDER, FACTS };
    uint64_t facts[FACTS] = {gem_streams_events(taken), gem_streams_latest(taken),
                             gem_streams_events(&divider->rest),
                             ~gem_streams_earliest(&divider->rest), !ordered};
    gem_team_max(divider->team, facts, FACTS);
    divider->before = (gem_optional){facts[ANY_TAKEN] > 0, facts[LATEST]};
    divider->next = (gem_optional){facts[ANY_LEFT] > 0, ~facts[NOT_EARLIEST]};
    return !facts[DISORDER] && divider->before.given &&
           divider->before.value <= divider->next.value;
}

void gem_divider_start(gem_divider *divider, gem_team team, const gem_input *input,
                       uint64_t most_slices) {
    *divider = (gem_divider){
        .team = team, .input = input, .most_slices = most_slices, .rest = input->streams};
    settle_edge(divider, &(gem_streams){0}, true);
}

/* The earliest tick that some rank has no room for, or the last tick of all. */
static uint64_t find_horizon(const gem_divider *divider, const gem_edge *room) {
    uint64_t horizon = UINT64_MAX;
    for (size_t s = 0; s < divider->rest.count; s++)
        if (room->before[s] < divider->rest.span[s].events)
            horizon = GEM_MIN(horizon, gem_span_time(&divider->rest.span[s], room->before[s]));
    horizon = ~horizon;
    gem_team_max(divider->team, &horizon, 1);
    return ~horizon;
}

static uint64_t end_at_slice_edge(const gem_divider *divider, uint64_t horizon) {
    const gem_rule *rule = &divider->input->rule;
    const uint64_t first = gem_axes_nearest_slice(&rule->axes, divider->next.value);
    const uint64_t end =
        GEM_MIN(gem_axes_nearest_slice(&rule->axes, horizon), first + divider->most_slices);
    /* A team works in step, so a short part that only ends a shared slice would leave a rank idle.
     */
    const bool would_be_short =
        divider->team.size > 1 && divider->before.given &&
        gem_axes_nearest_slice(&rule->axes, divider->before.value) == first && end == first + 1 &&
        divider->most_slices > 1;
    return end > first && !would_be_short ? rule->axes.time_start + end * rule->axes.time_width
                                          : horizon;
}

gem_status gem_divider_take(gem_divider *divider, size_t most_events, gem_part *part) {
    gem_edge edge;
    gem_edge_at_rank(&divider->rest, most_events, &edge);
    const uint64_t start = divider->next.value;
    const uint64_t end = end_at_slice_edge(divider, find_horizon(divider, &edge));
    /* A single tick may have more events than a part, and is then divided too. */
    if (start < UINT64_MAX)
        gem_edge_limit_time(&divider->rest, GEM_MAX(end, start + 1), &edge);
    part->before = divider->before;
    /* A masked event links nothing, so the ticks on both sides must be those of unmasked ones. */
    const bool ordered = gem_streams_split(&divider->rest, &edge, &part->events) &&
                         gem_trim_masked(divider->input->calibration, &part->events) &&
                         gem_trim_masked(divider->input->calibration, &divider->rest);
    if (!settle_edge(divider, &part->events, ordered))
        return gem_fail_disorder();
    part->earliest = start;
    part->latest = divider->before.value;
    part->after = divider->next;
    return GEM_OK;
}
