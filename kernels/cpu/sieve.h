/* The local rule in vectors. Tiles are decoded and merged as for packs (tile.h), and links.h finds
 * each event's cluster. The events then add their charge to their cluster's column and row, counted
 * from its first event, and from those sums a vector of clusters is measured and judged at a time.
 *
 * This is a sieve: a cluster that may go on beyond the tile, or that is too wide for its sums, goes
 * to the linker with all its events. One that is whole but lies at the border is left over. */
#ifndef GEM_KERNELS_CPU_SIEVE_H
#define GEM_KERNELS_CPU_SIEVE_H

#include "base/error.h"
#include "kernels/cpu/links.h"
#include "kernels/cpu/stages.h"
#include "kernels/cpu/strips.h"

enum {
    LINES = 8,
    FIRST_LINE = 3,               /* of a cluster's first event */
    SIEVE_TICKS = TILE_TICKS / 2, /* leaves room for max_gap in a stamp */
    HEAVY = 1 << 19               /* more charge than the vectors can judge */
};

/* Three groups of eight words, as v_load_columns reads them. */
typedef struct sums {
    int32_t by_column[LINES], by_row[LINES];
    uint64_t counts; /* the size, and in the upper half how many events lay outside the lines */
    int32_t first_stamp, last_stamp;
    uint64_t fired; /* the sum of a bit for each event, by its place among the 8 x 8 pads */
    int32_t fired_pads, is_at_border;
} sums;

enum { SUM_WORDS = sizeof(sums) / sizeof(int32_t) };
enum { SIZE_WORD, OUTSIDE_WORD, FIRST_WORD, LAST_WORD, FIRED_WORD = 6, BORDER_WORD };

typedef struct sieve {
    tile tile;
    links links;
    _Alignas(vec) sums sums[TILE_SPACE];       /* by cluster; zero between tiles */
    _Alignas(vec) int32_t numbers[TILE_SPACE]; /* by index: of the event's cluster */
    _Alignas(vec) int32_t firsts[TILE_SPACE], origins[TILE_SPACE], awkward[TILE_SPACE];
    _Alignas(vec) int32_t listed[TILE_SPACE]; /* some of the events */
    bool is_awkward[TILE_SPACE];              /* by cluster; false between tiles */
    gem_event passed[TILE_EVENTS];
    tile_strips strips;
    int32_t clusters, awkward_count;
    int32_t grid[]; /* zero between tiles */
} sieve;

static size_t sieve_bytes(const gem_readout *readout, uint32_t channels) {
    return sizeof(sieve) + grid_cells(readout, channels) * sizeof(int32_t);
}

/* Where these do not hold, a lane is too narrow for some number. */
static bool sieve_suits(const gem_rule *rule, const gem_streams *streams) {
    const uint32_t channels = gem_inflow_of(streams).channels;
    const gem_place last = gem_readout_place(&rule->readout, channels);
    return rule->readout.channel_gap == 1 && rule->linking.max_gap < SIEVE_TICKS / 4 &&
           last.y < 1 << 15 && gem_axes_slice_bins(&rule->axes) <= INT32_MAX;
}

/* Numbers the clusters by their first events, and gives each its origin. */
GEM_INLINE void number_clusters(sieve *self, gem_readout_layout layout) {
    const links *l = &self->links;
    const int32_t events = self->tile.events;
    int32_t count = 0;
    for (int32_t i = 0; i < events; i += LANES)
        count += v_compress(self->firsts + count, indices_from(i),
                            m_bits(v_equal(v_load(l->parents + i), indices_from(i))) &
                                first_lanes(events - i));
    const int32_t to_origin = FIRST_LINE + (gem_layout_has_pads(layout) ? FIRST_LINE << 16 : 0);
    for (int32_t c = 0; c < count; c++) {
        const int32_t first = self->firsts[c];
        self->numbers[first] = c;
        self->sums[c].first_stamp = l->stamps[first];
        self->origins[c] = l->places[first] - to_origin;
    }
    self->clusters = count;
}

GEM_INLINE void add_events(sieve *restrict self, gem_readout_layout layout) {
    const links *l = &self->links;
    const ptrdiff_t events = self->tile.events;
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < events; i++)
        self->numbers[i] = self->numbers[l->parents[i]];
    for (ptrdiff_t i = 0; i < events; i++) {
        const int32_t number = self->numbers[i], charge = l->charges[i];
        const uint32_t offset = (uint32_t)(l->places[i] - self->origins[number]);
        const uint32_t column = offset % LINES,
                       row = gem_layout_has_pads(layout) ? (offset >> 16) % LINES : 0;
        sums *own = &self->sums[number];
        own->by_column[column] += charge;
        if (gem_layout_has_pads(layout))
            own->by_row[row] += charge;
        own->counts += 1 + ((uint64_t)(offset != (row << 16 | column)) << 32);
        own->fired += UINT64_C(1) << (LINES * row + column);
        own->last_stamp = l->stamps[i];
    }
    /* A pad that fired twice made a carry, and so left fewer bits than events. */
    for (int32_t c = 0; c < self->clusters; c++)
        self->sums[c].fired_pads = __builtin_popcountll(self->sums[c].fired);
}

static void mark_border(sieve *restrict self, const bool *is_border) {
    const ptrdiff_t events = self->tile.events;
    ptrdiff_t count = 0;
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < events; i++) {
        self->listed[count] = self->numbers[i];
        count += is_border[self->links.channels[i]];
    }
    for (ptrdiff_t i = 0; i < count; i++)
        self->sums[self->listed[i]].is_at_border = true;
}

/* A cluster has no empty line between its first and its last, and those outside open no valley. */
GEM_INLINE void measure_lines(const vec *lines, vec *charge, vec *moment, vec *valley) {
    vec highest_to[LINES], highest_from = lines[LINES - 1];
    highest_to[0] = lines[0];
#pragma GCC unroll 8
    for (int j = 1; j < LINES - 1; j++)
        highest_to[j] = v_max(highest_to[j - 1], lines[j]);
    *charge = *moment = highest_from;
#pragma GCC unroll 8
    for (int j = LINES - 2; j > 0; j--) {
        *charge = v_add(*charge, lines[j]);
        *moment = v_add(*moment, *charge);
        highest_from = v_max(highest_from, lines[j]);
        *valley = v_max(*valley, v_sub(v_min(highest_to[j], highest_from), lines[j]));
    }
    *charge = v_add(*charge, lines[0]);
}

/* The bin along x or y of `quarters` / `charge` quarters of a pad after the line `origin`. */
GEM_INLINE vec pad_bin(vec origin, vec quarters, vec charge, const gem_axes *axes) {
    const vec subdivisions = v_all((int32_t)axes->subdivisions);
    const vec fine =
        v_add(v_mul(origin, subdivisions), scaled_ratio(quarters, subdivisions, v_shl(charge, 2)));
    return axes->group == 1 ? fine : v_quotient(fine, v_divisor((int32_t)axes->group));
}

/* Completes the valley, and gives the position. */
GEM_INLINE vec measure_rows(clusters *c, const vec *rows, vec origin, const gem_axes *axes,
                            gem_readout_layout layout) {
    const vec first = v_add(origin, v_all(FIRST_LINE + (FIRST_LINE << 16)));
    const vec left = v_sub(low_half(first), v_all(FIRST_LINE)),
              top = v_sub(high_half(first), v_all(FIRST_LINE));
    vec charge, moment;
    measure_lines(rows, &charge, &moment, &c->valley);
    vec centre = v_add(charge, charge);
    const vec y = pad_bin(top, v_add(v_shl(moment, 2), centre), charge, axes);
    if (layout == GEM_HEXAGONAL) {
        const vec even = v_add(v_add(rows[0], rows[2]), v_add(rows[4], rows[6]));
        const vec in_odd_rows =
            v_select(v_equal(v_and(top, v_all(1)), v_all(0)), v_sub(charge, even), even);
        centre = v_add(charge, v_add(in_odd_rows, in_odd_rows));
    }
    const vec x = pad_bin(left, v_add(v_shl(c->moment, 2), centre), charge, axes);
    return v_add(v_mul(y, v_all((int32_t)axes->x_bins)), x);
}

GEM_INLINE void locate_strips(sieve *self, int32_t i, const clusters *c, const gem_axes *axes,
                              unsigned passed) {
    const vec first = v_add(c->channel, v_all(FIRST_LINE));
    const vec origin = v_sub(low_half(first), v_all(FIRST_LINE));
    const vec quarters = v_add(v_shl(c->moment, 2), v_add(c->charge, c->charge));
    note_strips(&self->strips, i, c, high_half(first), origin,
                pad_bin(origin, quarters, c->charge, axes), passed);
}

/* A cluster that begins at or before the first of these stamps, or ends at or after the second, may
 * go on beyond the tile. */
typedef struct reach {
    int32_t first, last;
} reach;

GEM_INLINE void judge_sums(sieve *self, gem_scan *scan, reach out, gem_readout_layout layout) {
    tile *t = &self->tile;
    const vector_rule rule = spread_rule(&scan->rule, &t->axis);
    const vec lead = v_all((int32_t)(scan->rule.linking.max_gap + 1) << SLOT_BITS);
    const unsigned repeats_allowed = scan->rule.cuts.allow_repeats ? ALL_LANES : 0;
    _Alignas(vec) int32_t starts[LANES];
    v_store(starts, v_mul(v_lanes(), v_all(SUM_WORDS)));
    tally sum = {0};
    self->awkward_count = 0;
    for (int32_t i = 0; i < self->clusters; i += LANES) {
        const int32_t *words = (const int32_t *)(self->sums + i);
        vec facts[LINES], lines[LINES];
        v_load_columns(words + 2 * LINES, starts, facts);
        clusters c = {.size = facts[SIZE_WORD],
                      .first_key = v_sub(facts[FIRST_WORD], lead),
                      .last_key = v_sub(facts[LAST_WORD], lead),
                      .channel = v_load(self->origins + i)};
        v_load_columns(words, starts, lines);
        measure_lines(lines, &c.charge, &c.moment, &c.valley);
        if (gem_layout_has_pads(layout))
            v_load_columns(words + LINES, starts, lines);
        const vec position = gem_layout_has_pads(layout)
                                 ? measure_rows(&c, lines, c.channel, &scan->rule.axes, layout)
                             : layout == GEM_ROW ? position_on_row(&c, &rule)
                                                 : c.channel;

        const unsigned lanes = first_lanes(self->clusters - i);
        unsigned alive = lanes & m_bits(m_and(v_greater(c.first_key, v_all(out.first)),
                                              v_greater(v_all(out.last), c.last_key)));
        const unsigned open = lanes & ~alive;
        alive &= m_bits(v_equal(facts[BORDER_WORD], v_all(0)));
        cut_on_size(&c, &rule, &alive, &sum);
        const unsigned unfit = alive & ~m_bits(m_and(v_equal(facts[OUTSIDE_WORD], v_all(0)),
                                                     v_greater(v_all(HEAVY), c.charge)));
        alive &= ~unfit;
        cut_lanes(&alive, m_bits(v_equal(facts[FIRED_WORD], c.size)) | repeats_allowed,
                  &sum.of[GEM_REJECTED_REPEAT]);
        if (layout == GEM_XY)
            locate_strips(self, i, &c, &scan->rule.axes, cut_on_shape(&c, &rule, alive, &sum));
        else
            cut_and_place(t, &c, position, &rule, alive, &sum);
        self->awkward_count +=
            v_compress(self->awkward + self->awkward_count, indices_from(i), open | unfit);
        fetch_ahead(&t->ahead, LANES / 4);
    }
    add_tally(t, scan, &sum);
}

GEM_INLINE void link_tile(sieve *self, const gem_rule *rule, gem_readout_layout layout) {
    place_events(&self->tile, &self->links, rule, layout);
    look_around(&self->links, self->grid, self->tile.events, pitch_of(&rule->readout), layout);
    choose_links(&self->tile, &self->links, rule, layout);
    join_pairs(&self->links);
}

GEM_INLINE void sift_on(sieve *self, gem_local_scan *local, reach out, gem_readout_layout layout) {
    gem_scan *scan = local->scan;
    link_tile(self, &scan->rule, layout);
    number_clusters(self, layout);
    add_events(self, layout);
    if (local->is_border)
        mark_border(self, local->is_border);
    judge_sums(self, scan, out, layout);
}

GEM_INLINE gem_event event_at(const sieve *self, int32_t i) {
    return (gem_event){self->tile.start + (uint64_t)(self->tile.keys[i] >> SLOT_BITS),
                       (uint32_t)self->links.channels[i], (uint32_t)self->links.charges[i]};
}

/* The awkward clusters among those at the border are the linker's to leave over. */
static gem_status leave_border(sieve *self, gem_events *leftovers) {
    const int32_t events = self->tile.events;
    int32_t count = 0;
    for (int32_t a = 0; a < self->awkward_count; a++)
        self->sums[self->awkward[a]].is_at_border = false;
    for (int32_t i = 0; i < events; i += LANES) {
        const vec number =
            v_keep(v_greater(v_all(events), indices_from(i)), v_load(self->numbers + i));
        const vec mark = v_gather((const int32_t *)self->sums + 2 * LINES + BORDER_WORD,
                                  v_mul(number, v_all(SUM_WORDS)));
        count += v_compress(self->listed + count, indices_from(i),
                            m_bits(v_greater(mark, v_all(0))) & first_lanes(events - i));
    }
    gem_event *room = gem_events_extend(leftovers, (size_t)count);
    if (!room)
        return gem_fail_memory();
    for (int32_t i = 0; i < count; i++)
        room[i] = event_at(self, self->listed[i]);
    return GEM_OK;
}

/* Only the stretches of the tile in which the awkward clusters lie are searched. */
static gem_status pass_awkward(sieve *self, gem_linker *linker) {
    size_t count = 0;
    for (int32_t a = 0; a < self->awkward_count; a++)
        self->is_awkward[self->awkward[a]] = true;
    for (int32_t a = 0, i = 0; a < self->awkward_count; a++) {
        const int32_t last = self->sums[self->awkward[a]].last_stamp % TILE_EVENTS;
        for (i = GEM_MAX(i, self->firsts[self->awkward[a]]); i <= last; i++) {
            self->passed[count] = event_at(self, i);
            count += self->is_awkward[self->numbers[i]];
        }
    }
    memset(self->is_awkward, false, (size_t)self->clusters);
    memset(self->sums, 0, (size_t)self->clusters * sizeof *self->sums);
    return gem_linker_add(linker, self->passed, count);
}

static reach reach_of(const tile *t, const gem_surroundings *around, uint32_t max_gap) {
    reach out = {-1, INT32_MAX};
    if (around->has_before && t->start - around->before <= max_gap)
        out.first = (int32_t)((max_gap - (t->start - around->before) + 1) << SLOT_BITS) - 1;
    if (around->has_after && around->after - t->start <= TILE_TICKS)
        out.last = (int32_t)GEM_MAX((int64_t)(around->after - t->start) - max_gap, 0) << SLOT_BITS;
    return out;
}

static gem_status sift_tile(sieve *self, gem_local_scan *local, const gem_surroundings *around,
                            void *context) {
    (void)context;
    tile *t = &self->tile;
    gem_scan *scan = local->scan;
    const reach out = reach_of(t, around, scan->rule.linking.max_gap);
    gem_counters before;
    memcpy(before, scan->counters, sizeof before);
    clear_empty_slices(t, scan);
    t->accepted = 0;
    if (scan->rule.readout.layout == GEM_ROW)
        sift_on(self, local, out, GEM_ROW);
    else if (scan->rule.readout.layout == GEM_SQUARE)
        sift_on(self, local, out, GEM_SQUARE);
    else if (scan->rule.readout.layout == GEM_HEXAGONAL)
        sift_on(self, local, out, GEM_HEXAGONAL);
    else
        sift_on(self, local, out, GEM_XY);
    if (local->sifted)
        match_strips(t, &self->strips, self->clusters, local);
    count_accepted(t, scan);
    for (int c = GEM_ACCEPTED; local->by_slice && c < GEM_COMMON_COUNTERS; c++)
        gem_add_atomically(&local->by_slice[gem_axes_nearest_slice(&scan->rule.axes, t->start)][c],
                           scan->counters[c] - before[c]);
    const gem_status status = local->is_border ? leave_border(self, local->leftovers) : GEM_OK;
    GEM_TRY(pass_awkward(self, local->linker)); /* also after a failure, since it clears the sums */
    return status;
}

/* The most ticks that a tile from t->start may have. To count by slice, it stays within one. */
static int32_t ticks_allowed(const tile *t, const gem_local_scan *local, int32_t wanted) {
    const gem_axes *axes = &local->scan->rule.axes;
    const uint64_t slice = gem_axes_nearest_slice(axes, t->start);
    gem_u128 ticks = GEM_MIN((uint64_t)GEM_MIN(wanted, SIEVE_TICKS),
                             (uint64_t)UINT32_MAX - (uint32_t)t->start + 1);
    if (local->by_slice && slice + 1 < axes->time_bins)
        ticks = GEM_MIN(ticks, gem_axes_slice_start(axes, slice + 1) - t->start);
    return (int32_t)ticks;
}

/* The linker takes events until a tile is worth trying again. */
static gem_status take_slowly(gem_local_scan *local, gem_streams *streams,
                              gem_surroundings *around) {
    gem_edge edge;
    gem_streams front;
    gem_edge_at_rank(streams, TILE_EVENTS, &edge);
    if (!gem_streams_split(streams, &edge, &front))
        return gem_fail_disorder();
    around->has_before = true;
    around->before = gem_streams_latest(&front);
    return gem_linker_add_streams(local->linker, &front, SIZE_MAX);
}

/* Deals with the clusters of a merged tile, or gives their events to the linker. */
typedef gem_status tile_taker(sieve *self, gem_local_scan *local, const gem_surroundings *around,
                              void *context);

GEM_INLINE gem_status take_tiles(sieve *self, gem_local_scan *local, gem_streams *streams,
                                 tile_taker *take, void *context) {
    enum { TOO_FEW = 4, PATIENCE = 16 }; /* events in the longest tile, and such tiles in a row */
    int sparse_tiles = 0;
    tile *t = &self->tile;
    const gem_rule *rule = &local->scan->rule;
    if (!sieve_suits(rule, streams))
        return gem_linker_add_streams(local->linker, streams, SIZE_MAX);
    gem_surroundings around = local->around;
    memset(t->ahead.listed_to, 0, streams->count * sizeof *t->ahead.listed_to);
    t->squeezed = false;
    for (int32_t wanted = TILE_EVENTS; gem_streams_events(streams);) {
        t->start = gem_streams_earliest(streams);
        if (around.has_before && t->start < around.before)
            return gem_fail_disorder();
        const int32_t ticks = ticks_allowed(t, local, wanted);
        const bool fits = fit_axis(t, rule, ticks) && decode_tile(t, streams, ticks, false);
        sparse_tiles = fits && ticks == SIEVE_TICKS && t->events < TOO_FEW ? sparse_tiles + 1 : 0;
        if (!fits || sparse_tiles > PATIENCE) {
            wanted = fits ? wanted : (ticks + 1) / 2;
            if (fits || ticks == 1)
                GEM_TRY(take_slowly(local, streams, &around));
            continue;
        }
        if (!none_left_before(t, streams, (gem_u128)t->start + (uint32_t)ticks))
            return gem_fail_disorder();
        list_next_tile(t, streams);
        add_first_channels(t, streams, &self->links);
        merge_tile(t);
        wanted = adapt_ticks(ticks, t->events);
        for (size_t s = 0; s < streams->count; s++)
            gem_span_skip(&streams->span[s], t->end.before[s]);
        const bool has_more = gem_streams_events(streams);
        around.has_after = has_more || local->around.has_after;
        around.after = has_more ? gem_streams_earliest(streams) : local->around.after;
        GEM_TRY(take(self, local, &around, context));
        around.has_before = true;
        around.before = time_of(t, t->keys[t->events - 1]);
        fetch_the_rest(&t->ahead);
    }
    return around.has_before && local->around.has_after && local->around.after < around.before
               ? gem_fail_disorder()
               : GEM_OK;
}

static gem_status sieve_pass(void *scratch, gem_local_scan *local, gem_streams *streams) {
    return take_tiles(scratch, local, streams, sift_tile, NULL);
}

#endif
