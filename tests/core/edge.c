/* Where work is divided. */
#include "core/edge.h"
#include "tests/support/scene.h"

static scene five_streams(void) {
    seed_random(3);
    scene s = {0};
    for (size_t stream = 0; stream < 5; stream++) {
        scene_add_stream(&s, 0);
        for (uint64_t i = 0, time = 0; i < 60 * stream; i++)
            scene_add(&s, stream, time += random_below(3), 0, 0);
    }
    return s;
}

static void edges_go_by_time_then_stream(void **state) {
    scene s = five_streams();
    gem_edge expected = {{0}}, edge;
    for (size_t rank = 0; rank <= 601; rank++) {
        gem_edge_at_rank(&s.streams, rank, &edge);
        assert_memory_equal(&edge, &expected, 5 * sizeof(size_t));
        size_t next = 0;
        uint64_t earliest = UINT64_MAX;
        for (size_t stream = 1; stream < 5; stream++) {
            const gem_span *span = &s.streams.span[stream];
            if (edge.before[stream] < span->events &&
                gem_span_time(span, edge.before[stream]) < earliest)
                earliest = gem_span_time(span, edge.before[next = stream]);
        }
        expected.before[next] += next != 0;
    }
    scene_free(&s);
}

/* Being the exact edge of some rank keeps near edges in order with all others. */
static void near_edges_are_exact_ones_within_the_tolerance(void **state) {
    scene s = five_streams();
    size_t inexact = 0;
    for (size_t rank = 0; rank <= 600; rank++) {
        gem_edge near, exact;
        size_t reached = 0;
        gem_edge_near_rank(&s.streams, rank, 30, &near);
        for (size_t stream = 0; stream < 5; stream++)
            reached += near.before[stream];
        require(reached <= rank + 30 && rank <= reached + 30);
        gem_edge_at_rank(&s.streams, reached, &exact);
        assert_memory_equal(&near, &exact, 5 * sizeof(size_t));
        inexact += reached != rank;
    }
    require(inexact > 0);
    scene_free(&s);
}

TEST_GROUP(test_edges, ORDINARY) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_go_by_time_then_stream),
        cmocka_unit_test(near_edges_are_exact_ones_within_the_tolerance)};
    return run_tests_of(tests);
}
