/* The cluster list of the local rule, against one that is made by trying all pairs of events. */
#include <math.h>

#include "core/clusters.h"
#include "core/linker.h"
#include "kernels/backends.h"
#include "tests/support/scene.h"

enum { CHANNELS = 240, EVENTS = 12000, MAX_GAP = 3, MASKED = 77 };

typedef struct listed {
    const gem_input *input;
    size_t count;
    gem_listed_cluster rows[EVENTS];
    gem_counters counters;
} listed;

static gem_status keep_row(void *context, const gem_found_cluster *cluster) {
    listed *self = context;
    const gem_listed_cluster *row = &cluster->row;
    uint64_t charge = 0;
    self->rows[self->count++] = *row;
    self->counters[row->outcome]++;
    assert_int_equal(cluster->events != NULL, row->size <= GEM_MAX_CLUSTER_SIZE);
    for (size_t i = 0; cluster->events && i < row->size; i++) {
        const gem_labelled_event *own = &cluster->events[i];
        const gem_event read =
            gem_span_event(&self->input->streams.span[gem_found_stream(own)], gem_found_index(own));
        assert_memory_equal(&read, &own->event, sizeof read);
        charge += read.charge;
    }
    assert_int_equal(charge, cluster->events ? row->charge : 0);
    return GEM_OK;
}

static size_t root_of(const size_t *parent, size_t i) {
    while (parent[i] != i)
        i = parent[i];
    return i;
}

static int in_list_order(const void *left, const void *right) {
    const gem_listed_cluster *a = left, *b = right;
    const int64_t later_end = (int64_t)(a->time + a->span - b->time - b->span);
    return later_end                              ? (int)later_end
           : a->first_channel != b->first_channel ? (int)(a->first_channel - b->first_channel)
                                                  : (int)(a->time - b->time);
}

/* The rows have the sums of charge times place, where the list has centroids. */
static size_t list_by_pairs(const gem_event *events, size_t count, const gem_readout *readout,
                            gem_listed_cluster *rows) {
    size_t *parent = allocate(count, sizeof *parent), clusters = 0;
    for (size_t i = 0; i < count; i++) {
        parent[i] = i;
        for (size_t j = i; j-- && events[i].time - events[j].time <= MAX_GAP;)
            if (gem_readout_are_neighbours(readout, gem_readout_place(readout, events[i].channel),
                                           gem_readout_place(readout, events[j].channel))) {
                const size_t a = root_of(parent, i), b = root_of(parent, j);
                parent[GEM_MAX(a, b)] = GEM_MIN(a, b);
            }
    }
    for (size_t i = 0; i < count; i++) {
        const gem_event event = events[i];
        const gem_place at = gem_readout_place(readout, event.channel);
        const double shift = readout->layout != GEM_HEXAGONAL ? 0 : at.y % 2 ? 0.25 : -0.25;
        gem_listed_cluster *row = &rows[root_of(parent, i)];
        if (parent[i] == i)
            *row = (gem_listed_cluster){.time = event.time, .first_channel = event.channel};
        row->span = event.time - row->time;
        row->first_channel = GEM_MIN(row->first_channel, event.channel);
        row->size++;
        row->charge += event.charge;
        row->position += event.charge * (at.x + shift);
        row->y += event.charge * at.y;
    }
    for (size_t i = 0; i < count; i++)
        if (parent[i] == i)
            rows[clusters++] = rows[i];
    qsort(rows, clusters, sizeof *rows, in_list_order);
    free(parent);
    return clusters;
}

static void assert_same_row(const gem_listed_cluster *found, const gem_listed_cluster *sums) {
    require(found->time == sums->time && found->span == sums->span);
    require(found->size == sums->size && found->charge == sums->charge);
    require(found->first_channel == sums->first_channel);
    require(fabs(found->position - sums->position / (double)sums->charge) < 1e-9);
    require(fabs(found->y - sums->y / (double)sums->charge) < 1e-9);
}

/* One channel fires without a pause for long enough that its cluster is folded up. */
static void local_list_has_every_component(void **state) {
    static const char *const layouts[] = {"row", "square readout.columns=40",
                                          "hexagonal readout.columns=40"};
    gem_event *events = allocate(EVENTS, sizeof *events);
    gem_listed_cluster *expected = allocate(EVENTS, sizeof *expected);
    gem_calibration *calibration;
    assert_ok(gem_calibration_new(&calibration));
    calibration->masked[MASKED] = true;
    for (uint64_t seed = 0; seed < 9; seed++) {
        seed_random(seed);
        const uint32_t on_a_card = (uint32_t[]){CHANNELS, 60, 7}[seed / 3];
        scene s = {0}, unmasked = {0};
        size_t count = 0;
        for (uint32_t first = 0; first < CHANNELS; first += on_a_card) {
            scene_add_stream(&s, first);
            scene_add_stream(&unmasked, first);
        }
        for (uint64_t i = 0; i < EVENTS; i++) {
            const bool is_hot = i > 1000 && i < 10000 && i % 6 == 0;
            const gem_event event = {i / 4, is_hot ? 100 : (uint32_t)random_below(CHANNELS),
                                     1 + (uint32_t)random_below(900)};
            scene_add(&s, event.channel / on_a_card, event.time, event.channel, event.charge);
            if (event.channel == MASKED)
                continue;
            scene_add(&unmasked, event.channel / on_a_card, event.time, event.channel,
                      event.charge);
            events[count++] = event;
        }
        const gem_settings settings =
            make_settings(NULL, "clusters.rule=local readout.layout=%s", layouts[seed % 3]);
        const outcome run = analyse(&unmasked.streams, &settings,
                                    (gem_options[]){gem_options_default()}, UINT64_MAX);
        const gem_input input = {s.streams, calibration, run.rule};
        listed *list = allocate(1, sizeof *list);
        list->input = &input;
        assert_ok(gem_clusters_find(&input, true, keep_row, list));
        assert_int_equal(list->count, list_by_pairs(events, count, &run.rule.readout, expected));
        for (size_t i = 0; i < list->count; i++)
            assert_same_row(&list->rows[i], &expected[i]);

        gem_sample sample;
        assert_ok(gem_clusters_sample(&input, 0, EVENTS, 1, &sample));
        assert_memory_equal(sample.counters, run.counters, sizeof run.counters);
        for (int c = GEM_ACCEPTED; c < GEM_COUNTERS; c++)
            assert_int_equal(list->counters[c], run.counters[c]);
        free(list);
        free(run.bins);
        scene_free(&s);
        scene_free(&unmasked);
    }
    free(calibration);
    free(expected);
    free(events);
}

TEST_GROUP(test_clusters, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(local_list_has_every_component)};
    return run_tests_of(tests);
}
