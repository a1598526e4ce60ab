/* The push API, held against a model that sorts all events and takes one pack after the other. */
#include <inttypes.h>

#include "api/push.h"
#include "core/histogram.h"
#include "core/pack.h"
#include "kernels/backends.h"
#include "tests/support/random_scene.h"

enum { MOST_SLICES = 256, MOST_CHANGES = 3 };

typedef struct slices {
    uint64_t count, slice_bins, masked;
    uint64_t versions[MOST_SLICES];
    gem_counters counters[MOST_SLICES];
    uint32_t *bins;
} slices;

static slices *new_slices(uint64_t count, uint64_t slice_bins) {
    require(count <= MOST_SLICES);
    slices *s = allocate(1, sizeof *s);
    s->slice_bins = slice_bins;
    s->bins = allocate(count * slice_bins, sizeof *s->bins);
    return s;
}

static void free_slices(slices *s) {
    free(s->bins);
    free(s);
}

static gem_status keep(void *context, const gem_slice *slice) {
    slices *kept = context;
    assert_int_equal(slice->number, kept->count);
    assert_int_equal((uint64_t)slice->positions * slice->charge_bins, kept->slice_bins);
    memcpy(kept->bins + kept->count * kept->slice_bins, slice->bins, kept->slice_bins * 4);
    memcpy(kept->counters[kept->count], slice->counters, sizeof(gem_counters));
    kept->versions[kept->count++] = slice->version;
    return GEM_OK;
}

typedef struct change {
    uint64_t slice;
    gem_config config;
    gem_calibration *calibration;
} change;

typedef struct model {
    gem_rule rule;
    size_t changes, events;
    change change[MOST_CHANGES + 1]; /* the first is from slice 0, and version 0 */
    gem_event *sorted;
    uint64_t *pack_starts; /* for each of those */
    slices *expected;
    uint64_t *row;
    gem_rule pack_rule;
} model;

static size_t version_at(const model *m, uint64_t slice) {
    size_t version = m->changes;
    while (m->change[version].slice > slice)
        version--;
    return version;
}

static void count_cluster(void *context, const gem_cluster *cluster) {
    model *m = context;
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&m->pack_rule, cluster, &bin);
    m->row[GEM_CLUSTERS]++;
    m->row[outcome]++;
    if (outcome == GEM_ACCEPTED)
        m->expected->bins[bin]++;
}

static void sort_events(model *m, const gem_streams *streams) {
    m->sorted = allocate(gem_streams_events(streams), sizeof *m->sorted);
    m->pack_starts = allocate(gem_streams_events(streams), sizeof *m->pack_starts);
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        for (size_t i = 0; i < span->events; i++) {
            gem_event event = gem_span_event(span, i);
            const gem_calibration *calibration =
                m->change[version_at(m, gem_axes_open_slice(&m->rule.axes, event.time))]
                    .calibration;
            if (calibration)
                event.charge =
                    gem_calibrated_charge(event.charge, gem_gain(calibration, event.channel));
            if (calibration && calibration->masked[event.channel])
                m->expected->masked++;
            else
                m->sorted[m->events++] = event;
        }
    qsort(m->sorted, m->events, sizeof *m->sorted, by_time);
}

static void run_model(model *m, const gem_streams *streams) {
    gem_pack *pack = allocate(1, sizeof *pack);
    m->expected = new_slices(m->rule.axes.time_bins, gem_axes_slice_bins(&m->rule.axes));
    sort_events(m, streams);
    for (size_t i = 0; i < m->events;) {
        const uint64_t start = m->sorted[i].time;
        const gem_config *config =
            &m->change[version_at(m, gem_axes_open_slice(&m->rule.axes, start))].config;
        m->pack_rule = m->rule;
        m->pack_rule.linking = config->packs;
        m->pack_rule.readout = config->readout;
        m->pack_rule.cuts = config->clusters;
        m->row = m->expected->counters[gem_axes_nearest_slice(&m->rule.axes, start)];
        m->row[GEM_PACKS]++;
        do {
            m->pack_starts[i] = start;
            m->row[GEM_EVENTS]++;
            gem_pack_add(pack, m->sorted[i++]);
        } while (i < m->events &&
                 m->sorted[i].time - m->sorted[i - 1].time <= m->pack_rule.linking.max_gap);
        gem_pack_close(pack, &m->pack_rule, count_cluster, m);
    }
    for (uint64_t slice = 0; slice < m->rule.axes.time_bins; slice++)
        m->expected->versions[slice] = version_at(m, slice);
    free(pack);
}

/* Those that end before the horizon and before the open pack began. */
static uint64_t slices_due(const model *m, uint64_t horizon) {
    size_t known = 0;
    for (size_t step = (size_t)1 << 20; step; step /= 2)
        known +=
            known + step <= m->events && m->sorted[known + step - 1].time <= horizon ? step : 0;
    const bool is_open = known && horizon - m->sorted[known - 1].time <= m->rule.linking.max_gap;
    return gem_axes_nearest_slice(&m->rule.axes, is_open ? m->pack_starts[known - 1] : horizon);
}

typedef struct feeder {
    gem_live *live;
    const gem_streams *streams;
    size_t sent[GEM_MAX_STREAMS], largest;
    uint64_t clocks[GEM_MAX_STREAMS], latest;
    size_t blocked;
} feeder;

static size_t bytes_left(const feeder *f, size_t s) {
    return f->streams->span[s].events * GEM_NARROW_BYTES - f->sent[s];
}

/* Some bytes, and now and then a clock up to the next event's time. */
static gem_piece random_piece(const feeder *f, size_t s) {
    const gem_span *span = &f->streams->span[s];
    const size_t wanted = random_below(f->largest + 1), size = GEM_MIN(wanted, bytes_left(f, s));
    const size_t next = (f->sent[s] + size) / GEM_NARROW_BYTES;
    const uint64_t limit =
        next < span->events ? GEM_MIN(gem_span_time(span, next), GEM_END_OF_STREAM - 1) : f->latest;
    const uint64_t clock =
        next == span->events ? limit : random_of(0, limit, limit / 2, limit - !!limit);
    return (gem_piece){span->records + f->sent[s], size, clock};
}

static void note_taken(feeder *f, size_t s, const gem_piece *offered, size_t left) {
    f->sent[s] += offered->size - left;
    f->blocked += left > 0;
    if (f->sent[s] >= GEM_NARROW_BYTES)
        f->clocks[s] = GEM_MAX(
            f->clocks[s], gem_span_time(&f->streams->span[s], f->sent[s] / GEM_NARROW_BYTES - 1));
    if (!left)
        f->clocks[s] = GEM_MAX(f->clocks[s], offered->clock);
}

static size_t slowest(const feeder *f) {
    size_t found = 0;
    for (size_t s = 0; s < f->streams->count; s++)
        found = f->clocks[s] < f->clocks[found] ? s : found;
    return found;
}

static void push_at_random(feeder *f) {
    const size_t count = f->streams->count;
    gem_piece offered[GEM_MAX_STREAMS], pieces[GEM_MAX_STREAMS];
    if (random_below(2)) {
        for (size_t s = 0; s < count; s++)
            pieces[s] = offered[s] = random_below(8) ? random_piece(f, s) : (gem_piece){0};
        const gem_status status = gem_live_push_all(f->live, pieces);
        const size_t blocked = f->blocked;
        for (size_t s = 0; s < count; s++)
            note_taken(f, s, &offered[s], pieces[s].size);
        assert_int_equal(status, f->blocked > blocked ? GEM_WOULD_BLOCK : GEM_OK);
        return;
    }
    const size_t s = random_of(slowest(f), random_below(count));
    const gem_piece piece = random_piece(f, s);
    size_t taken;
    const gem_status status = gem_live_push(f->live, s, piece.bytes, piece.size, &taken);
    assert_int_equal(status, taken < piece.size ? GEM_WOULD_BLOCK : GEM_OK);
    if (status == GEM_OK)
        assert_ok(gem_live_advance(f->live, s, piece.clock));
    note_taken(f, s, &piece, piece.size - taken);
}

static gem_calibration *random_calibration(const layout *l) {
    gem_calibration *calibration;
    assert_ok(gem_calibration_new(&calibration));
    for (uint32_t channel = l->first_channel; channel < l->first_channel + l->channels; channel++) {
        gem_set_gain(calibration, channel, random_below(2 * (uint64_t)GEM_UNIT_GAIN));
        calibration->masked[channel] = random_below(5) == 0;
    }
    return calibration;
}

static void announce_changes(model *m, const layout *l, gem_live *live) {
    for (size_t i = 1; i <= m->changes; i++) {
        const gem_settings settings = random_settings(l);
        change *c = &m->change[i];
        *c = (change){c[-1].slice + 1 + random_below(m->rule.axes.time_bins / 2 + 1),
                      resolve(&settings), random_below(3) ? random_calibration(l) : NULL};
        gem_calibration *copy = c->calibration ? allocate(1, sizeof *copy) : NULL;
        if (copy)
            *copy = *c->calibration;
        uint64_t slice = c->slice, version;
        assert_ok(gem_live_change_to(live, &c->config, copy, &slice, &version));
        require(slice == c->slice && version == i);
    }
}

static void assert_slices_equal(const slices *found, const slices *expected, uint64_t seed) {
    assert_int_equal(found->masked, expected->masked);
    for (uint64_t i = 0; i < found->count; i++)
        if (found->versions[i] != expected->versions[i] ||
            memcmp(found->counters[i], expected->counters[i], sizeof(gem_counters)) != 0 ||
            memcmp(found->bins + i * found->slice_bins, expected->bins + i * found->slice_bins,
                   found->slice_bins * 4) != 0)
            stop_test("seed %" PRIu64 ": slice %" PRIu64 " differs", seed, i);
}

static void assert_equals_offline(const slices *found, const scene *s,
                                  const gem_settings *settings) {
    const outcome offline =
        analyse(&s->streams, settings, &(gem_options){.backend = &gem_backend_seq}, UINT64_MAX);
    gem_counters totals = {0};
    for (uint64_t i = 0; i < found->count; i++)
        gem_counters_add(totals, found->counters[i]);
    require(!memcmp(totals, offline.counters, sizeof totals));
    require(!memcmp(found->bins, offline.bins, offline.bin_count * 4));
    free(offline.bins);
}

/* At any alignment, and up to the buffer's last byte. */
static void move_to_buffer(gem_live *live, size_t stream, gem_span *span) {
    const size_t lead = 1 + random_below(16);
    void *buffer;
    assert_ok(gem_live_buffer(live, stream, lead + gem_span_bytes(span), &buffer));
    if (span->events)
        span->records = memcpy((char *)buffer + lead, span->records, gem_span_bytes(span));
}

/* Returns how often a push blocked. */
static size_t compare(uint64_t seed, size_t changes, gem_options options) {
    seed_random(seed);
    scene s = {0};
    const size_t events = random_below(random_of(40, 3000, 20000, 60000));
    const layout l = random_scene(events, &s);
    const gem_settings settings = random_settings(&l);
    options = random_options(options, events);
    const size_t stream_bytes = events * GEM_NARROW_BYTES / l.streams;
    options.buffer = random_of(0, 0, 1 + stream_bytes / 40, 1 + stream_bytes / 4);

    model *m = allocate(1, sizeof *m);
    m->changes = changes;
    m->change[0].config = resolve(&settings);
    assert_ok(gem_histogram_fit(&m->change[0].config, &s.streams, &m->rule));
    slices *found = new_slices(m->rule.axes.time_bins, gem_axes_slice_bins(&m->rule.axes));
    feeder f = {.live = open_on(&s.streams, &settings, &options, keep, found),
                .largest = 5 + stream_bytes / random_of(1, 1, 4, 30),
                .latest = gem_streams_latest(&s.streams)};
    gem_streams placed = s.streams;
    for (size_t stream = 0; seed % 2 && stream < placed.count; stream++)
        if (random_below(4))
            move_to_buffer(f.live, stream, &placed.span[stream]);
    f.streams = &placed;
    announce_changes(m, &l, f.live);
    run_model(m, &s.streams);
    for (size_t stream = 0; stream < l.streams; stream++)
        while (bytes_left(&f, stream)) {
            push_at_random(&f);
            const uint64_t due = slices_due(m, f.clocks[slowest(&f)]);
            if (!changes && found->count != due)
                stop_test("seed %" PRIu64 ": %" PRIu64 " slices, not %" PRIu64, seed, found->count,
                          due);
        }
    assert_ok(gem_live_finish(f.live));
    found->masked = gem_live_masked(f.live);
    /* An open axis need not reach the events that were masked. */
    const uint64_t latest = m->events ? m->sorted[m->events - 1].time : 0;
    require(changes ? found->count > gem_axes_nearest_slice(&m->rule.axes, latest)
                    : found->count == m->rule.axes.time_bins);
    assert_slices_equal(found, m->expected, seed);
    if (!changes)
        assert_equals_offline(found, &s, &settings);

    gem_live_free(f.live);
    for (size_t i = 0; i <= changes; i++)
        free(m->change[i].calibration);
    free_slices(found);
    free_slices(m->expected);
    free(m->sorted);
    free(m->pack_starts);
    free(m);
    scene_free(&s);
    return f.blocked;
}

static void random_pushes_give_the_offline_slices_on_time(void **state) {
    const gem_options options = variant_options(state);
    size_t blocked = 0;
    for (uint64_t seed = 0; seed < rounds(50); seed++)
        blocked += compare(seed, 0, options);
    require(blocked > 0);
}

static void random_changes_take_effect_at_their_slices(void **state) {
    const gem_options options = variant_options(state);
    for (uint64_t seed = 0; seed < rounds(25); seed++)
        compare(1000000 + seed, 1 + seed % MOST_CHANGES, options);
}

TEST_GROUP(test_push_model, ORDINARY | GPU) {
    const variant_test tests[] = {VARIANT_TEST(random_pushes_give_the_offline_slices_on_time),
                                  VARIANT_TEST(random_changes_take_effect_at_their_slices)};
    return run_on_live_variants(__func__, tests, GEM_COUNT(tests));
}
