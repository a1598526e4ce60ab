#include "core/rows.h"

#include "base/array.h"
#include "base/error.h"
#include "core/linker.h"

gem_listed_cluster gem_row_of_linked(const gem_rule *rule, const gem_cluster *cluster,
                                     const gem_cluster_sums *sums) {
    gem_listed_cluster row = gem_row_begin(rule, cluster);
    row.size = sums->size;
    row.charge = sums->charge;
    const uint32_t first = gem_readout_place(&rule->readout, cluster->channel).x;
    const gem_u128 moment = gem_layout_has_pads(rule->readout.layout)
                                ? sums->moment
                                : (sums->moment - (gem_u128)sums->charge * (4 * first + 2)) / 4;
    gem_row_locate(&row, rule, (double)moment, (double)sums->moment_y);
    return row;
}

GEM_INLINE uint64_t last_tick(const gem_listed_cluster *row) {
    return row->time + row->span;
}

/* Two clusters may share a channel at different times, and on pads their first tick too. Then their
 * other bytes decide, which keeps the order free of how the work was divided. */
GEM_INLINE bool comes_before(const gem_listed_cluster *a, const gem_listed_cluster *b) {
    _Static_assert(sizeof *a == 64, "a row has no padding");
    if (last_tick(a) != last_tick(b))
        return last_tick(a) < last_tick(b);
    if (a->first_channel != b->first_channel)
        return a->first_channel < b->first_channel;
    return a->time != b->time ? a->time < b->time
                              : memcmp((const void *)a, (const void *)b, sizeof *a) < 0;
}

int gem_row_compare(const void *left, const void *right) {
    return comes_before(left, right) ? -1 : comes_before(right, left);
}

gem_status gem_rows_reserve(gem_rows *rows, size_t more) {
    gem_listed_cluster *of =
        gem_array_with_room(rows->of, rows->count + more, &rows->room, sizeof *of);
    if (!of)
        return gem_fail_memory();
    rows->of = of;
    return GEM_OK;
}

gem_status gem_rows_add(void *rows, const gem_listed_cluster *row) {
    gem_rows *self = rows;
    GEM_TRY(gem_rows_reserve(self, 1));
    self->of[self->count++] = *row;
    return GEM_OK;
}

/* A tick mostly has very few rows, and for those qsort is slow. */
static void sort_tick(gem_listed_cluster *rows, size_t count) {
    enum { FEW = 16 };
    if (count > FEW)
        qsort(rows, count, sizeof *rows, gem_row_compare);
    for (size_t i = 1; count <= FEW && i < count; i++) {
        const gem_listed_cluster row = rows[i];
        size_t place = i;
        for (; place && comes_before(&row, &rows[place - 1]); place--)
            rows[place] = rows[place - 1];
        rows[place] = row;
    }
}

void gem_rows_sort_ticks(gem_rows *rows) {
    for (size_t begin = 0, end = 1; end <= rows->count; end++)
        if (end == rows->count || last_tick(&rows->of[end]) != last_tick(&rows->of[begin])) {
            sort_tick(rows->of + begin, end - begin);
            begin = end;
        }
}

gem_status gem_rows_merge(gem_rows *rows, gem_rows *more) {
    GEM_TRY(gem_rows_reserve(rows, more->count));
    size_t own = rows->count;
    for (rows->count += more->count; more->count; more->count--) {
        const gem_listed_cluster *last = &more->of[more->count - 1];
        for (; own && comes_before(last, &rows->of[own - 1]); own--)
            rows->of[own - 1 + more->count] = rows->of[own - 1];
        rows->of[own + more->count - 1] = *last;
    }
    return GEM_OK;
}
