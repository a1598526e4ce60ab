/* The tuned cluster list against the scalar one, on seeded random cases. */
#include <inttypes.h>
#include <pthread.h>

#include "base/error.h"
#include "core/clusters.h"
#include "kernels/backends.h"
#include "kernels/cpu/list.h"
#include "kernels/cpu/pass.h"
#include "tests/support/random_local.h"

typedef struct random_case {
    scene scene;
    gem_input input;
    gem_options options;
} random_case;

typedef struct taken {
    gem_rows rows;
    pthread_t caller;
    size_t calls, last_call;
} taken;

/* It cannot assert, as that would jump out of the team of threads. */
static gem_status take_rows(void *context, const void *bytes, size_t size, size_t count) {
    taken *self = context;
    const gem_listed_cluster *rows = bytes;
    if (!pthread_equal(pthread_self(), self->caller) || size != count * sizeof *rows)
        return gem_fail(GEM_INVALID, "on another thread, or of another size");
    for (size_t i = 0; i < count; i++)
        GEM_TRY(gem_rows_add(&self->rows, &rows[i]));
    return ++self->calls == self->last_call ? gem_fail(GEM_UNAVAILABLE, "enough") : GEM_OK;
}

static size_t copy_rows(const void *context, const gem_listed_cluster *rows, size_t count,
                        uint8_t *bytes) {
    memcpy(bytes, rows, count * sizeof *rows);
    return count * sizeof *rows;
}

static gem_status list_tuned(const random_case *c, taken *into) {
    into->caller = pthread_self();
    return gem_cpu_list(&c->input, &c->options,
                        &(gem_row_sink){random_below(2) ? copy_rows : NULL, take_rows, into});
}

static void random_calibration(gem_input *input) {
    assert_ok(gem_calibration_new(&input->calibration));
    const uint64_t one_masked_in = random_of(2, 10, 1000);
    for (uint32_t channel = 0; channel < 4096; channel++) {
        const uint32_t own = input->streams.span[0].first_channel + channel;
        input->calibration->masked[own] = !random_below(one_masked_in);
        gem_set_gain(input->calibration, own, (uint32_t)random_below(3 * GEM_UNIT_GAIN));
    }
}

static void open_case(uint64_t seed, size_t events, gem_isa isa, random_case *c) {
    gem_settings settings;
    *c = (random_case){.scene.record = seed % 8 == 0 ? GEM_WIDE : GEM_NARROW};
    if (seed % 10 == 9) {
        settings = random_planes_case(events, &c->scene);
    } else if (seed % 2) {
        settings = random_local_case(events, &c->scene);
    } else {
        const layout l = random_scene(events, &c->scene);
        settings = random_settings(&l);
    }
    const gem_config config = resolve(&settings);
    assert_ok(gem_input_open(&c->scene.streams, &config, &c->input));
    if (random_below(3) == 0)
        random_calibration(&c->input);
    c->options = random_options(gem_options_default(), events);
    c->options.isa = isa;
}

static void close_case(random_case *c) {
    gem_input_close(&c->input);
    scene_free(&c->scene);
}

static gem_isa best_isa(void) {
    gem_isa isa;
    assert_ok(gem_cpu_choose_isa(GEM_ISA_BEST, &isa));
    return isa;
}

static void assert_equals_scalar(random_case *c, uint64_t seed) {
    gem_rows expected = {0};
    assert_ok(gem_clusters_list(&c->input, gem_rows_add, &expected));
    for (c->options.isa = GEM_ISA_SCALAR; c->options.isa <= best_isa(); c->options.isa++) {
        taken found = {0};
        assert_ok(list_tuned(c, &found));
        if (found.rows.count != expected.count ||
            (expected.count && memcmp((void *)found.rows.of, (void *)expected.of,
                                      expected.count * sizeof *expected.of) != 0))
            fail_msg("seed %" PRIu64 " differs on %s", seed, gem_isa_names[c->options.isa]);
        free(found.rows.of);
    }
    free(expected.of);
}

static void tuned_list_is_the_scalar_one(void **state) {
    for (uint64_t seed = 0; seed < rounds(120); seed++) {
        random_case c;
        seed_random(seed);
        open_case(seed, random_of(0, 1, 40, 700, 3000, 3000, 12000, 12000, 12000, 70000),
                  GEM_ISA_SCALAR, &c);
        assert_equals_scalar(&c, seed);
        close_case(&c);
    }
}

/* Makes one event earlier than the one before it. Returns false if that has no earlier tick. */
static bool put_out_of_order(scene *s) {
    const size_t stream = random_below(s->streams.count);
    const gem_span *span = &s->streams.span[stream];
    if (span->events < 2)
        return false;
    const size_t index = 1 + random_below(span->events - 1);
    const uint64_t before = gem_span_time(span, index - 1);
    if (!before)
        return false;
    if (before < UINT64_MAX && random_below(3) == 0)
        scene_set_time(s, stream, index - 1, UINT64_MAX);
    scene_set_time(s, stream, index, random_of(0, before - 1, before - 1));
    return true;
}

static void tuned_list_refuses_disorder(void **state) {
    for (uint64_t seed = 0; seed < rounds(120); seed++) {
        random_case c;
        taken found = {0};
        seed_random(seed);
        open_case(seed, random_of(40, 3000, 6000), (gem_isa)(seed / 2 % (best_isa() + 1)), &c);
        if (put_out_of_order(&c.scene))
            assert_fails(list_tuned(&c, &found), GEM_FAILED, "time goes backwards");
        free(found.rows.of);
        close_case(&c);
    }
}

/* Photons, and three times a cluster of ten pieces, in which sifting stops. The second is masked
 * in half of the cases. Disorder within the first has to be noticed all the same. */
static void tuned_list_passes_through_long_clusters(void **state) {
    const gem_settings settings = make_settings(NULL, "clusters.rule=local");
    const gem_config config = resolve(&settings);
    for (uint64_t seed = 0; seed < 6; seed++) {
        random_case c = {.options = gem_options_default()};
        taken found = {0};
        seed_random(seed);
        scene_add_stream(&c.scene, 0);
        scene_add_stream(&c.scene, 32);
        for (uint32_t i = 0; i < 24000; i++) {
            const uint32_t stretch = i / 4000;
            const bool is_hot = stretch % 2 && random_below(20);
            const uint32_t channel = is_hot ? 28 + stretch + i % 2 : (uint32_t)random_below(64);
            scene_add(&c.scene, channel / 32, i / 2, channel, (uint32_t)random_below(300));
        }
        assert_ok(gem_input_open(&c.scene.streams, &config, &c.input));
        if (seed % 2) {
            assert_ok(gem_calibration_new(&c.input.calibration));
            c.input.calibration->masked[31] = c.input.calibration->masked[32] = true;
        }
        c.options.threads = 1 + (unsigned)seed / 2;
        c.options.chunk = 4800;
        assert_equals_scalar(&c, seed);
        scene_set_time(&c.scene, 0, 5500, gem_span_time(&c.scene.streams.span[0], 5490));
        c.options.isa = best_isa();
        assert_fails(list_tuned(&c, &found), GEM_FAILED, "time goes backwards");
        free(found.rows.of);
        close_case(&c);
    }
}

static void tuned_list_ends_with_its_sink(void **state) {
    for (uint64_t seed = 0; seed < 8; seed++) {
        random_case c;
        taken found = {.last_call = 1};
        seed_random(seed);
        open_case(seed, 6000, best_isa(), &c);
        c.options.chunk = 1000;
        assert_fails(list_tuned(&c, &found), GEM_UNAVAILABLE, "enough");
        assert_int_equal(found.calls, 1);
        free(found.rows.of);
        close_case(&c);
    }
}

TEST_GROUP(test_tuned_list, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(tuned_list_is_the_scalar_one),
                                       cmocka_unit_test(tuned_list_refuses_disorder),
                                       cmocka_unit_test(tuned_list_passes_through_long_clusters),
                                       cmocka_unit_test(tuned_list_ends_with_its_sink)};
    return run_tests_of(tests);
}
