/* Strip planes: the worked examples, and every back end against a matcher that tries all. */
#include <inttypes.h>

#include "core/clusters.h"
#include "core/histogram.h"
#include "core/match_list.h"
#include "kernels/backends.h"
#include "tests/support/random_local.h"

#define PLANES "clusters.rule=local readout.columns=8 histogram.time_start=0 histogram.time_bins=2 "

static gem_options planes_options(void **state) {
    const gem_options options = variant_options(state);
    if (!options.backend->runs_planes) {
        const gem_config config =
            resolve((gem_settings[]){make_settings(NULL, PLANES "readout.layout=xy")});
        gem_rule rule;
        gem_driver *driver;
        assert_ok(gem_histogram_fit(&config, &(gem_streams){0}, &rule));
        assert_fails(gem_driver_open(&(gem_streams){0}, &rule, &options, 1, NULL, &driver),
                     GEM_UNAVAILABLE, "use cpu or cuda");
        skip();
    }
    return options;
}

/* clang-format off */
static const struct {
    const char *name;
    gem_event events[6];
    const char *settings;
    uint32_t bins[2][3]; /* y, x and charge */
    uint64_t unmatched, ambiguous;
} examples[] = {
    {"one photon", {{10, 3, 200}, {11, 13, 240}}, "xy", {{5, 3, 11}}},
    {"two at once", {{10, 1, 200}, {10, 5, 200}, {11, 10, 240}, {11, 14, 240}}, "xy", {{0}}, 0, 4},
    {"charge tells them apart", {{10, 1, 200}, {10, 5, 900}, {11, 10, 240}, {11, 14, 1000}}, "xy", {{2, 1, 11}, {6, 5, 47}}},
    {"the third plane does", {{10, 1, 200}, {10, 5, 200}, {10, 17, 200}, {10, 23, 200}, {11, 8, 240}, {11, 10, 240}}, "xyu match.u=1,1,0", {{0, 1, 16}, {2, 5, 16}}},
    {"no link crosses planes", {{10, 7, 200}, {10, 8, 240}}, "xy", {{0, 7, 11}}},
    {"too late", {{10, 3, 200}, {13, 13, 240}}, "xy", {{0}}, 2},
    {"a delay makes up for it", {{10, 3, 200}, {13, 13, 240}}, "xy match.delays=0,-1,0", {{5, 3, 11}}},
    {"twice the charge", {{10, 3, 200}, {10, 13, 400}}, "xy", {{5, 3, 15}}},
    {"more than that", {{10, 3, 200}, {10, 13, 401}}, "xy", {{0}}, 2},
    {"a cluster on no plane", {{10, 3, 200}, {10, 20, 200}, {11, 13, 240}}, "xy", {{5, 3, 11}}, 1}};
/* clang-format on */

static void planes_examples(void **state) {
    const gem_options options = planes_options(state);
    for (size_t e = 0; e < GEM_COUNT(examples); e++) {
        scene s = {0};
        scene_add_stream(&s, 0);
        for (const gem_event *event = examples[e].events;
             event < examples[e].events + 6 && event->charge; event++)
            scene_add(&s, 0, event->time, event->channel, event->charge);
        const gem_settings settings =
            make_settings(NULL, PLANES "readout.layout=%s", examples[e].settings);
        const outcome o = analyse(&s.streams, &settings, &options, UINT64_MAX);
        size_t photons = 0;
        for (const uint32_t *bin; photons < 2 && (bin = examples[e].bins[photons])[2]; photons++)
            if (bin_at(&o, 0, bin[0] * 8 + bin[1], bin[2]) != 1)
                stop_test("%s: bin %zu is not 1", examples[e].name, photons);
        assert_int_equal(o.counters[GEM_ACCEPTED], photons);
        assert_int_equal(o.counters[GEM_UNMATCHED], examples[e].unmatched);
        assert_int_equal(o.counters[GEM_AMBIGUOUS], examples[e].ambiguous);
        assert_int_equal(o.counters[GEM_CLUSTERS], o.counters[GEM_EVENTS]);
        free(o.bins);
        scene_free(&s);
    }
}

/* ---- The definition, word for word ---- */

typedef struct suspect {
    gem_listed_cluster row;
    int64_t delayed, sixteenths;
    uint64_t plane, bin, candidates;
    struct suspect *others[2];
} suspect;

typedef struct referee {
    gem_rule rule;
    uint64_t first_time;
    suspect *all; /* in the order of the list */
    size_t count, listed;
    uint32_t *bins;
    gem_counters *by_slice, totals;
    const gem_driver *driver;
    uint64_t handed;
} referee;

static gem_status note_cluster(void *context, const gem_found_cluster *cluster) {
    referee *self = context;
    const uint32_t columns = self->rule.readout.columns;
    suspect *own = &self->all[self->count++];
    *own = (suspect){cluster->row, .plane = cluster->row.first_channel / columns};
    if (own->row.outcome != GEM_ACCEPTED)
        return GEM_OK;
    uint64_t moment = 0;
    const uint64_t charge = own->row.charge;
    for (size_t i = 0; i < own->row.size; i++)
        moment += (uint64_t)cluster->events[i].event.charge *
                  (cluster->events[i].event.channel % columns);
    own->sixteenths = (int64_t)((32 * moment + charge) / (2 * charge));
    own->bin =
        self->rule.axes.subdivisions * (2 * moment + charge) / (2 * charge) / self->rule.axes.group;
    own->delayed = (int64_t)(own->row.time - self->first_time) +
                   (own->plane < 3 ? self->rule.matching.delays[own->plane] : 0);
    own->row.outcome = GEM_UNMATCHED;
    return GEM_OK;
}

static bool agree(const gem_matching *matching, const suspect *a, const suspect *b) {
    return llabs(a->delayed - b->delayed) <= matching->max_gap &&
           100 * a->row.charge <= matching->max_ratio * b->row.charge &&
           100 * b->row.charge <= matching->max_ratio * a->row.charge;
}

static void make_candidate(suspect *x, suspect *y, suspect *u) {
    x->candidates++, y->candidates++, u->candidates += u != y;
    x->row.outcome = y->row.outcome = u->row.outcome = GEM_AMBIGUOUS;
    x->others[0] = y, x->others[1] = u;
}

static int by_delayed_time(const void *left, const void *right) {
    const suspect *a = *(suspect *const *)left, *b = *(suspect *const *)right;
    return (a->delayed > b->delayed) - (a->delayed < b->delayed);
}

/* Tries all pairs or triples among the clusters that are near `x` in time. */
static void try_around(const referee *self, suspect *x, suspect **near, suspect **end) {
    const gem_matching *m = &self->rule.matching;
    for (suspect **y = near; y < end; y++) {
        if ((*y)->plane != 1 || !agree(m, x, *y))
            continue;
        if (self->rule.readout.layout == GEM_XY)
            make_candidate(x, *y, *y);
        for (suspect **u = near; u < end && self->rule.readout.layout == GEM_XYU; u++)
            if ((*u)->plane == 2 && agree(m, x, *u) && agree(m, *y, *u) &&
                llabs(4096 * (*u)->sixteenths - m->u[0] * x->sixteenths -
                      m->u[1] * (*y)->sixteenths - 16 * (int64_t)m->u[2]) <=
                    16 * (int64_t)m->tolerance)
                make_candidate(x, *y, *u);
    }
}

static void find_candidates(const referee *self) {
    suspect **sorted = allocate(self->count, sizeof(suspect *)), **end = sorted;
    for (suspect *own = self->all; own < self->all + self->count; own++)
        if (own->row.outcome == GEM_UNMATCHED)
            *end++ = own;
    qsort(sorted, (size_t)(end - sorted), sizeof(suspect *), by_delayed_time);
    for (suspect **x = sorted, **first = sorted, **last = sorted; x < end; x++) {
        while ((*first)->delayed < (*x)->delayed - self->rule.matching.max_gap)
            first++;
        while (last < end && (*last)->delayed <= (*x)->delayed + self->rule.matching.max_gap)
            last++;
        if ((*x)->plane == 0)
            try_around(self, *x, first, last);
    }
    free(sorted);
}

static void count_at(referee *self, uint64_t time, gem_counter counter, uint64_t clusters) {
    gem_counters own = {[GEM_CLUSTERS] = clusters};
    own[counter] = 1;
    gem_counters_add(self->by_slice[gem_axes_nearest_slice(&self->rule.axes, time)], own);
    gem_counters_add(self->totals, own);
}

static void count_photon(referee *self, suspect *x, suspect *y, suspect *u) {
    const gem_axes *axes = &self->rule.axes;
    const uint64_t charge = x->row.charge + y->row.charge + (u == y ? 0 : u->row.charge);
    const uint64_t slice = (x->row.time - axes->time_start) / axes->time_width,
                   level = (charge - axes->charge_min) / axes->charge_width;
    const bool is_inside = x->row.time >= axes->time_start && slice < axes->time_bins &&
                           charge >= axes->charge_min && level < axes->charge_bins;
    x->row.outcome = y->row.outcome = u->row.outcome = is_inside ? GEM_ACCEPTED : GEM_OUT_OF_RANGE;
    count_at(self, x->row.time, x->row.outcome, u == y ? 2 : 3);
    if (is_inside)
        self->bins[((slice * axes->y_bins + y->bin) * axes->x_bins + x->bin) * axes->charge_bins +
                   level]++;
}

static referee referee_open(const gem_streams *streams, const gem_settings *settings) {
    const gem_config config = resolve(settings);
    gem_input input;
    assert_ok(gem_input_open(streams, &config, &input));
    const gem_axes *axes = &input.rule.axes;
    referee self = {input.rule, gem_streams_earliest(streams),
                    .all = allocate(gem_streams_events(streams), sizeof(suspect)),
                    .bins = allocate(axes->time_bins * gem_axes_slice_bins(axes), 4),
                    .by_slice = allocate(axes->time_bins, sizeof(gem_counters))};
    assert_ok(gem_clusters_find(&input, true, note_cluster, &self));
    gem_input_close(&input);
    find_candidates(&self);
    for (suspect *x = self.all; x < self.all + self.count; x++)
        if (x->plane == 0 && x->candidates == 1 && x->others[0]->candidates == 1 &&
            x->others[1]->candidates == 1)
            count_photon(&self, x, x->others[0], x->others[1]);
    for (const suspect *own = self.all; own < self.all + self.count; own++)
        if (own->row.outcome != GEM_ACCEPTED && own->row.outcome != GEM_OUT_OF_RANGE)
            count_at(&self,
                     own->row.time + (own->row.span > self.rule.cuts.max_span ? own->row.span : 0),
                     own->row.outcome, 1);
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++)
        for (size_t i = 0; i < span->events; i++)
            count_at(&self, gem_span_time(span, i), GEM_EVENTS, 0);
    return self;
}

static void referee_close(referee *self) {
    free(self->all);
    free(self->bins);
    free(self->by_slice);
}

/* ---- Random cases ---- */

static void planes_random_cases(void **state) {
    const gem_options given = planes_options(state);
    gem_counters seen = {0};
    for (uint64_t seed = 0; seed < rounds(200) / 4; seed++) {
        seed_random(seed);
        scene s = {0};
        const size_t events = random_below(random_of(40, 3000, 3000, 20000, 60000));
        const gem_settings settings = random_planes_case(events, &s);
        const gem_options options = random_options(given, events);
        referee judge = referee_open(&s.streams, &settings);
        const outcome found =
            analyse(&s.streams, &settings, &options, random_of(1, 3, UINT64_MAX, UINT64_MAX));
        for (gem_counter c = 0; gem_counter_name(c); c++)
            if (found.counters[c] != judge.totals[c])
                stop_test("seed %" PRIu64 ": %s is %" PRIu64 ", not %" PRIu64, seed,
                          gem_counter_name(c), found.counters[c], judge.totals[c]);
        if (memcmp(found.bins, judge.bins, found.bin_count * sizeof *found.bins) != 0)
            stop_test("seed %" PRIu64 ": the bins differ", seed);
        gem_counters_add(seen, found.counters);
        free(found.bins);
        referee_close(&judge);
        scene_free(&s);
    }
    if (rounds(200) >= 200)
        require(seen[GEM_ACCEPTED] > 500 && seen[GEM_UNMATCHED] > 500 && seen[GEM_AMBIGUOUS] > 500);
}

static gem_status check_slices(void *context, uint64_t first, uint64_t slices,
                               const uint32_t *bins) {
    referee *self = context;
    const size_t slice_bins = gem_axes_slice_bins(&self->rule.axes);
    assert_int_equal(first, self->handed);
    require(!memcmp(bins, self->bins + first * slice_bins, slices * slice_bins * sizeof *bins));
    for (; self->handed < first + slices; self->handed++)
        assert_memory_equal(gem_driver_slice_counters(self->driver, self->handed),
                            self->by_slice[self->handed], sizeof(gem_counters));
    return GEM_OK;
}

/* However the events are fed, the slices are the same, and none waits longer than matching must. */
static void planes_slices_come_in_time(void **state) {
    const gem_options given = planes_options(state);
    for (uint64_t seed = 0; seed < rounds(200) / 5; seed++) {
        seed_random(1000 + seed);
        scene s = {0};
        const size_t events = random_below(random_of(3000, 3000, 40000));
        const gem_settings settings = random_planes_case(events, &s);
        const gem_options options = random_options(given, events);
        referee judge = referee_open(&s.streams, &settings);
        const gem_rule *rule = &judge.rule;
        const uint64_t patience =
            (uint64_t)rule->cuts.max_span + rule->linking.max_gap + gem_rule_match_reach(rule);
        gem_inflow inflow = gem_inflow_of(&s.streams);
        inflow.counts_by_slice = true;
        gem_driver *driver;
        assert_ok(gem_driver_open_live(&inflow, rule, &options, random_of(1, 3, 50), &driver));
        judge.driver = driver;
        const gem_sink sink = {.take = check_slices, .context = &judge};
        assert_ok(gem_driver_begin(driver, rule, &sink));
        for (gem_streams rest = s.streams, piece; gem_streams_events(&rest);) {
            gem_edge edge;
            gem_edge_at_rank(&rest, random_below(random_of(3, 300, 30000)), &edge);
            require(gem_streams_split(&rest, &edge, &piece));
            const uint64_t clock =
                GEM_MIN(gem_streams_earliest(&rest), gem_streams_latest(&s.streams));
            assert_ok(gem_driver_feed(driver, &piece, clock));
            require(judge.handed >=
                    gem_axes_nearest_slice(&rule->axes, clock - GEM_MIN(clock, patience)));
        }
        gem_counters counters;
        assert_ok(gem_driver_finish(driver, NULL, counters));
        assert_int_equal(judge.handed, rule->axes.time_bins);
        assert_memory_equal(counters, judge.totals, sizeof counters);
        gem_driver_close(driver);
        referee_close(&judge);
        scene_free(&s);
    }
}

/* It cannot assert, as that would jump out of the team of threads. */
static gem_status check_row(void *context, const gem_listed_cluster *row) {
    referee *self = context;
    const suspect *own = &self->all[self->listed++];
    const bool is_placed =
        !row->charge ||
        own->bin * self->rule.axes.group <= (row->position + 0.501) * self->rule.axes.subdivisions;
    return self->listed <= self->count && row->outcome == own->row.outcome &&
                   row->first_channel == own->row.first_channel && row->y == (double)own->plane &&
                   is_placed && !(row->position >= self->rule.readout.columns)
               ? GEM_OK
               : GEM_INVALID;
}

static void planes_are_listed_with_their_outcomes(void **state) {
    for (uint64_t seed = 0; seed < rounds(200) / 5; seed++) {
        seed_random(2000 + seed);
        scene s = {0};
        const gem_settings settings = random_planes_case(random_of(0, 40, 3000, 40000), &s);
        referee judge = referee_open(&s.streams, &settings);
        gem_options options = gem_options_default();
        options.backend = seed % 2 ? &gem_backend_cpu : &gem_backend_seq;
        gem_data *data = scene_data(&s);
        gem_analyser *analyser;
        assert_ok(gem_analyser_open(data, &settings, &options, &analyser));
        assert_ok(gem_analyser_list_clusters(analyser, check_row, &judge));
        assert_int_equal(judge.listed, judge.count);
        gem_analyser_free(analyser);
        gem_data_free(data);
        referee_close(&judge);
        scene_free(&s);
    }
}

static gem_status count_photons(void *photons, const gem_matched_row *matched) {
    *(uint64_t *)photons += matched->is_photon;
    return GEM_OK;
}

static void planes_list_holds_few_rows_however_long_max_span_is(void **state) {
    enum { PHOTONS = 20000 };
    const gem_config config = resolve((gem_settings[]){
        make_settings(NULL, PLANES "readout.layout=xy clusters.max_span=4294967295")});
    gem_rule rule;
    gem_match_list *list;
    uint64_t handed = 0;
    assert_ok(gem_histogram_fit(&config, &(gem_streams){0}, &rule));
    assert_ok(gem_match_list_open(&rule, count_photons, &handed, &list));
    for (uint32_t i = 0; i < 2 * PHOTONS; i++) {
        const gem_listed_cluster row = {.time = UINT64_C(10) * (i / 2),
                                        .charge = 200,
                                        .first_channel = 8 * (i % 2),
                                        .outcome = GEM_ACCEPTED};
        assert_ok(gem_match_list_add(list, &row, 0));
    }
    assert_in_range(handed, PHOTONS - 3000, PHOTONS);
    assert_ok(gem_match_list_finish(list));
    assert_int_equal(handed, PHOTONS);
    gem_match_list_close(list);
}

TEST_GROUP(test_matching, ORDINARY | GPU) {
    static const variant_test tests[] = {VARIANT_TEST(planes_examples),
                                         VARIANT_TEST(planes_random_cases)};
    static const variant_test live_tests[] = {VARIANT_TEST(planes_slices_come_in_time)};
    return run_on_variants(__func__, tests, GEM_COUNT(tests)) +
           run_on_live_variants(__func__, live_tests, GEM_COUNT(live_tests));
}

TEST_GROUP(test_matched_list, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_are_listed_with_their_outcomes),
        cmocka_unit_test(planes_list_holds_few_rows_however_long_max_span_is)};
    return run_tests_of(tests);
}
