#include "tests/support/scene.h"

#include <inttypes.h>

#include "core/histogram.h"
#include "kernels/backends.h"

static const variant variants[] = {
    {"octave", "", false},
    {"staged", "", false},
    {"seq", "", false},
    {"cpu", "isa=scalar", false},
    {"cpu", "isa=avx2", false},
    {"cpu", "isa=avx512", false},
    {"cuda-paper", "transfer=pinned buffers=fresh", true},
    {"cuda-paper", "block=7 events_per_thread=50 transfer=resident", true},
    {"cuda-cub", "block=1024 buffers=fresh", true},
    {"cuda-cub", "transfer=resident", true},
    {"cuda", "transfer=pageable", true},
    {"cuda", "transfer=pinned buffers=fresh", true},
    {"cuda", "transfer=resident", true},
    {"cuda", "sms=16 transfer=pinned", true},
    {"cuda", "launch=stream transfer=resident", true},
    {"cuda", "launch=device transfer=resident", true}};

bool gpu_required;

gem_options variant_options(void **state) {
    const variant *v = *state;
    gem_options options = gem_options_default();
    assert_ok(gem_options_set(&options, "backend", v->backend));
    char pairs[128], *rest = pairs;
    snprintf(pairs, sizeof pairs, "%s", v->options);
    for (char *value; *pairs && (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        assert_ok(gem_options_set(&options, key, value));
    }
    if (gem_options_probe(&options) == GEM_UNAVAILABLE && !gpu_required) {
        print_message("%s\n", gem_error_message());
        skip();
    }
    assert_ok(gem_options_probe(&options));
    return options;
}

int run_octave(const char *code) {
    variant_options(&(void *){&(variant){"octave", "", false}});
    return finish_program(
        start_program("octave-cli", (const char *[]){"octave-cli", "--norc", "--no-history",
                                                     "--eval", code, NULL}));
}

bool checks_order_at_load(const gem_options *options) {
    return options->backend == &gem_backend_octave || options->backend == &gem_backend_cuda_paper ||
           options->backend == &gem_backend_cuda_cub;
}

static bool runs_live(const variant *v) {
    return !strcmp(v->backend, "cpu") ||
           (!strcmp(v->backend, "cuda") &&
            (strstr(v->options, "pageable") || strstr(v->options, "launch")));
}

static int run_on(bool only_live, const char *group, const variant_test *tests, size_t count) {
    struct CMUnitTest *all = allocate(count * GEM_COUNT(variants), sizeof *all);
    char(*names)[128] = allocate(count * GEM_COUNT(variants), sizeof *names);
    size_t used = 0;
    for (size_t t = 0; t < count; t++)
        for (const variant *v = variants; v < variants + GEM_COUNT(variants); v++) {
            if ((gpu_required && !v->needs_gpu) || (only_live && !runs_live(v)))
                continue;
            snprintf(names[used], sizeof names[used], "%s on %s%s%s", tests[t].name, v->backend,
                     *v->options ? " " : "", v->options);
            all[used] = (struct CMUnitTest){names[used], tests[t].run, NULL, NULL, (void *)v};
            used++;
        }
    const int failed = run_matching(group, all, used);
    free(all);
    free(names);
    return failed;
}

int run_on_variants(const char *group, const variant_test *tests, size_t count) {
    return run_on(false, group, tests, count);
}

int run_on_live_variants(const char *group, const variant_test *tests, size_t count) {
    return run_on(true, group, tests, count);
}

static void resize(scene *s, size_t stream, size_t capacity) {
    s->records[stream] =
        realloc(s->records[stream], capacity ? capacity * gem_record_bytes(s->record) : 1);
    require(s->records[stream]);
    s->streams.span[stream].records = s->records[stream];
    s->capacity[stream] = capacity;
}

void scene_add_stream(scene *s, uint32_t first_channel) {
    s->streams.span[s->streams.count].first_channel = first_channel;
    s->streams.span[s->streams.count].record = s->record;
    resize(s, s->streams.count++, 0);
}

void scene_add(scene *s, size_t stream, uint64_t time, uint32_t channel, uint32_t charge) {
    gem_span *span = &s->streams.span[stream];
    require(channel - span->first_channel < gem_record_channels(s->record) && charge <= UINT16_MAX);
    if (span->events == s->capacity[stream])
        resize(s, stream, span->events + span->events / 2 + 16);
    gem_span_put(span, span->events++, (gem_event){time, channel, charge});
}

void scene_set_time(scene *s, size_t stream, size_t index, uint64_t time) {
    memcpy(s->records[stream] + (index + 1) * gem_record_bytes(s->record) - sizeof time, &time,
           sizeof time);
}

void scene_trim(scene *s) {
    for (size_t stream = 0; stream < s->streams.count; stream++)
        resize(s, stream, s->streams.span[stream].events);
}

gem_data *scene_data(const scene *s) {
    gem_data *data;
    assert_ok(gem_data_new(&data));
    for (const gem_span *span = s->streams.span; span < s->streams.span + s->streams.count; span++)
        assert_ok((s->record == GEM_WIDE ? gem_data_wrap_wide : gem_data_wrap)(
            data, span->records, span->events, span->first_channel));
    return data;
}

void scene_free(scene *s) {
    for (size_t stream = 0; stream < s->streams.count; stream++)
        free(s->records[stream]);
}

typedef struct collector {
    outcome *into;
    uint64_t next_slice;
} collector;

static gem_status collect(void *context, uint64_t first, uint64_t slices, const uint32_t *bins) {
    collector *self = context;
    const size_t slice_bins = gem_axes_slice_bins(&self->into->rule.axes);
    assert_int_equal(first, self->next_slice);
    self->next_slice += slices;
    require(self->next_slice <= self->into->rule.axes.time_bins);
    memcpy(self->into->bins + first * slice_bins, bins, slices * slice_bins * sizeof *bins);
    return GEM_OK;
}

static outcome analyse_times(int runs, const gem_streams *streams, const gem_settings *settings,
                             const gem_options *options, uint64_t window_slices) {
    outcome o;
    const gem_config config = resolve(settings);
    assert_ok(gem_histogram_fit(&config, streams, &o.rule));
    o.bin_count = o.rule.axes.time_bins * gem_axes_slice_bins(&o.rule.axes);
    o.bins = allocate(o.bin_count, sizeof *o.bins);
    gem_driver *driver;
    collector sink = {&o, 0};
    assert_ok(gem_driver_open(streams, &o.rule, options, window_slices, NULL, &driver));
    for (int run = 1; run < runs; run++)
        assert_ok(gem_driver_run(driver, NULL, o.counters));
    assert_ok(gem_driver_run(driver, &(gem_sink){collect, &sink}, o.counters));
    gem_driver_close(driver);
    assert_int_equal(sink.next_slice, o.rule.axes.time_bins);
    return o;
}

outcome analyse(const gem_streams *streams, const gem_settings *settings,
                const gem_options *options, uint64_t window_slices) {
    return analyse_times(2, streams, settings, options, window_slices);
}

uint32_t bin_at(const outcome *o, uint64_t time, uint64_t position, uint64_t charge) {
    require(time < o->rule.axes.time_bins && position < gem_axes_positions(&o->rule.axes));
    return o
        ->bins[(time * gem_axes_positions(&o->rule.axes) + position) * o->rule.axes.charge_bins +
               charge];
}

void assert_equals_staged(const gem_streams *streams, const gem_settings *settings,
                          const gem_options *options, uint64_t window_slices, const char *what) {
    const gem_options staged = {.backend = &gem_backend_staged, .chunk = SIZE_MAX};
    const outcome expected = analyse_times(1, streams, settings, &staged, UINT64_MAX);
    const outcome found = analyse(streams, settings, options, window_slices);
    for (gem_counter c = 0; gem_counter_name(c); c++)
        if (found.counters[c] != expected.counters[c])
            stop_test("%s: %s is %" PRIu64 ", not %" PRIu64, what, gem_counter_name(c),
                      found.counters[c], expected.counters[c]);
    for (size_t i = 0; i < expected.bin_count; i++)
        if (found.bins[i] != expected.bins[i])
            stop_test("%s: bin %zu is %u, not %u", what, i, found.bins[i], expected.bins[i]);
    free(expected.bins);
    free(found.bins);
}

gem_live *open_on(const gem_streams *streams, const gem_settings *settings,
                  const gem_options *options, gem_slice_handler *handler, void *context) {
    uint32_t first_channels[GEM_MAX_STREAMS];
    gem_live *live;
    for (size_t s = 0; s < streams->count; s++)
        first_channels[s] = streams->span[s].first_channel;
    assert_ok(
        gem_live_open(first_channels, streams->count, settings, options, handler, context, &live));
    return live;
}
