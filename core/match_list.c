#include "core/match_list.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"

enum { LEAST_ROWS = 4096 }; /* between two decisions */

typedef struct reference {
    uint64_t time;
    gem_matched_row *to;
} reference;

struct gem_match_list {
    gem_rule rule;
    gem_matched_handler *handle;
    void *context;

    /* The first `handed` rows are kept only because later ones may be matched with them. */
    gem_matched_row *rows;
    size_t handed, count, limit, room;
    gem_u128 decided; /* the rows before this tick have their outcomes */

    reference *passed; /* the rows that passed the cuts, in time order */
    size_t passed_room;
    gem_strips strips; /* the same, for matching */
    gem_match match;
};

static bool passed_cuts(const gem_listed_cluster *row) {
    return row->outcome < GEM_REJECTED_SIZE || row->outcome > GEM_REJECTED_SHAPE;
}

/* The centroid has so many more digits than the moment that rounding gives that back exactly. */
static gem_strip_cluster strip_cluster_of(const gem_rule *rule, const gem_listed_cluster *row) {
    gem_cluster cluster = gem_cluster_at(row->first_channel);
    const uint32_t first = gem_readout_place(&rule->readout, row->first_channel).x;
    cluster.time = row->time;
    cluster.charge = (uint32_t)row->charge;
    cluster.moment = (uint64_t)llround((row->position - first) * (double)row->charge);
    return gem_strip_cluster_of(rule, &cluster);
}

static int by_time(const void *left, const void *right) {
    const reference *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static gem_status match_rows(gem_match_list *self) {
    reference *passed =
        gem_array_with_room(self->passed, self->count, &self->passed_room, sizeof *passed);
    if (!passed)
        return gem_fail_memory();
    self->passed = passed;
    size_t count = self->strips.count = 0;
    for (size_t i = 0; i < self->count; i++)
        if (passed_cuts(&self->rows[i].row))
            passed[count++] = (reference){self->rows[i].row.time, &self->rows[i]};
    qsort(passed, count, sizeof *passed, by_time);
    gem_strip_cluster *strips = gem_strips_extend(&self->strips, count);
    if (!strips)
        return gem_fail_memory();
    for (size_t i = 0; i < count; i++)
        strips[i] = strip_cluster_of(&self->rule, &passed[i].to->row);
    return gem_match_clusters(&self->match, &self->rule, strips, count);
}

static gem_matched_row *row_of(const gem_match_list *self, const gem_entrant *entrant) {
    return self->passed[entrant->index].to;
}

static bool is_due(const gem_match_list *self, const gem_entrant *entrant, gem_u128 until) {
    const uint64_t time = self->passed[entrant->index].time;
    return time >= self->decided && time < until;
}

/* Each of the photon's clusters gets the outcome when its own time is due. */
static void tell_photon(gem_match_list *self, const gem_entrant *x, gem_u128 until) {
    const bool is_inside =
        gem_match_place(&self->match, &self->rule, self->strips.of, x) == GEM_INSIDE;
    gem_matched_row *photon = is_due(self, x, until) ? row_of(self, x) : NULL;
    for (uint32_t plane = 0; plane < gem_layout_planes(self->rule.readout.layout); plane++) {
        const gem_entrant *member = plane ? &self->match.planes[plane][x->partners[plane - 1]] : x;
        gem_matched_row *own = row_of(self, member);
        if (is_due(self, member, until))
            own->row.outcome = is_inside ? GEM_ACCEPTED : GEM_OUT_OF_RANGE;
        if (!photon)
            continue;
        photon->is_photon = true;
        photon->y = plane == 1 ? own->row.position : photon->y;
        photon->charge += own->row.charge;
        photon->tags[plane] = own->tag;
    }
}

static gem_status decide(gem_match_list *self, gem_u128 until) {
    GEM_TRY(match_rows(self));
    for (size_t plane = 0; plane < GEM_COUNT(self->match.planes); plane++)
        for (const gem_entrant *own = self->match.planes[plane]; own->time < INT64_MAX; own++)
            if (!own->is_in_photon && is_due(self, own, until))
                row_of(self, own)->row.outcome = gem_entrant_failure(own);
            else if (own->is_in_photon && plane == 0)
                tell_photon(self, own, until);
    self->decided = GEM_MAX(self->decided, until);
    return GEM_OK;
}

/* The number of rows before the first that passed the cuts and begins at `time` or later. */
static size_t rows_before(const gem_match_list *self, gem_u128 time) {
    size_t count = 0;
    while (count < self->count &&
           !(passed_cuts(&self->rows[count].row) && self->rows[count].row.time >= time))
        count++;
    return count;
}

static gem_status hand_over(gem_match_list *self, gem_u128 until) {
    GEM_TRY(decide(self, until));
    for (const size_t end = rows_before(self, self->decided); self->handed < end; self->handed++)
        GEM_TRY(self->handle(self->context, &self->rows[self->handed]));
    const size_t unneeded = rows_before(
        self, self->decided - GEM_MIN(self->decided, gem_rule_match_reach(&self->rule)));
    self->count -= unneeded;
    self->handed -= unneeded;
    memmove(self->rows, self->rows + unneeded, self->count * sizeof *self->rows);
    self->limit = 2 * self->count + LEAST_ROWS;
    return GEM_OK;
}

/* Of a cluster that passes the cuts. Its size bounds it too, which matters if max_span is vast. */
static uint64_t longest_span(const gem_rule *rule) {
    return GEM_MIN(rule->cuts.max_span,
                   (uint64_t)(rule->cuts.max_size - 1) * rule->linking.max_gap);
}

gem_status gem_match_list_add(gem_match_list *list, const gem_listed_cluster *row, uint64_t tag) {
    gem_matched_row *rows = gem_array_with_room(list->rows, list->count, &list->room, sizeof *rows);
    if (!rows)
        return gem_fail_memory();
    list->rows = rows;
    rows[list->count++] = (gem_matched_row){.row = *row, .tag = tag};
    if (list->count < list->limit)
        return GEM_OK;
    /* A later row ends no earlier than this one. */
    const uint64_t end = row->time + row->span;
    const uint64_t margin = longest_span(&list->rule) + gem_rule_match_reach(&list->rule);
    return hand_over(list, end - GEM_MIN(end, margin));
}

gem_status gem_match_list_finish(gem_match_list *list) {
    return list->count ? hand_over(list, GEM_AFTER_ALL_TICKS) : GEM_OK;
}

gem_status gem_match_list_open(const gem_rule *rule, gem_matched_handler *handle, void *context,
                               gem_match_list **list) {
    if (!(*list = malloc(sizeof **list)))
        return gem_fail_memory();
    **list =
        (gem_match_list){.rule = *rule, .handle = handle, .context = context, .limit = LEAST_ROWS};
    return GEM_OK;
}

void gem_match_list_close(gem_match_list *list) {
    if (!list)
        return;
    free(list->rows);
    free(list->passed);
    free(list->strips.of);
    free(list->match.memory);
    free(list);
}
