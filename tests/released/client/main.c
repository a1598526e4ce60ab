/* client DATA: a program written against release 0.1.0. It calls every function of both libraries,
 * and prints what they answer. */
#include <gemsxr_gen.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MUST(call) ((call) == GEM_OK ? (void)0 : give_up(#call))

enum { CARDS = 2, RECORD_BYTES = 11 };

static void give_up(const char *call) {
    fprintf(stderr, "%s: %s%s\n", call, gem_error_message(), gem_generator_error());
    exit(1);
}

static uint64_t weighted_sum(const uint32_t *bins, uint64_t count) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += (i + 1) * bins[i];
    return sum;
}

static void analyse(const char *name, const gem_data *data, const gem_settings *settings,
                    const gem_options *options) {
    gem_analyser *analyser;
    const gem_result *result;
    uint64_t shape[3];
    MUST(gem_analyser_open(data, settings, options, &analyser));
    gem_analyser_shape(analyser, shape);
    MUST(gem_analyser_run(analyser, &result));
    printf("%s: %" PRIu64 " x %" PRIu64 " x %" PRIu64 ", digest %016" PRIx64 ", sum %" PRIu64
           ", masked %" PRIu64 "\n",
           name, shape[0], shape[1], shape[2], gem_result_digest(result),
           weighted_sum(gem_result_bins(result), shape[0] * shape[1] * shape[2]),
           gem_result_masked(result));
    printf("%s: warning 99 is %s\n", name,
           gem_data_warning(data, 99) || gem_result_warning(result, 99) ? "there" : "NULL");
    for (gem_counter c = GEM_EVENTS; c <= GEM_OUT_OF_RANGE; c++)
        printf("%s: counter %d is %s, %" PRIu64 "\n", name, c, gem_counter_name(c),
               gem_result_counter(result, c));
    gem_analyser_free(analyser);
}

static void try_options(void) {
    static const char *const pairs[][2] = {
        {"backend", "octave"},     {"backend", "staged"},     {"backend", "seq"},
        {"backend", "cpu"},        {"backend", "cuda-paper"}, {"backend", "cuda-cub"},
        {"backend", "cuda"},       {"threads", "1024"},       {"chunk", "64MiB"},
        {"isa", "scalar"},         {"isa", "avx2"},           {"isa", "avx512"},
        {"transfer", "pageable"},  {"transfer", "pinned"},    {"transfer", "resident"},
        {"launch", "graph"},       {"launch", "stream"},      {"launch", "device"},
        {"buffer", "1MiB"},        {"buffers", "fresh"},      {"block", "64"},
        {"events_per_thread", "2"}};
    gem_options *options;
    MUST(gem_options_new(&options));
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        MUST(gem_options_set(options, pairs[i][0], pairs[i][1]));
    printf("a bad option: status %d\n", gem_options_set(options, "threads", "0"));
    gem_options_free(options);
}

static gem_status print_slice(void *name, const gem_slice *slice) {
    printf("%s %" PRIu64 ": start %" PRIu64 ", version %" PRIu64 ", %" PRIu32 " x %" PRIu32
           ", sum %" PRIu64 ", accepted %" PRIu64 "\n",
           (const char *)name, slice->number, slice->start, slice->version, slice->positions,
           slice->charge_bins,
           weighted_sum(slice->bins, (uint64_t)slice->positions * slice->charge_bins),
           slice->counters[GEM_ACCEPTED]);
    return GEM_OK;
}

static void analyse_live(const gem_generated_stream streams[CARDS], gem_settings *settings) {
    const uint32_t first_channels[CARDS] = {streams[0].first_channel, streams[1].first_channel};
    gem_live *live;
    uint64_t slice = 2, version;
    size_t taken;
    MUST(gem_live_open(first_channels, CARDS, settings, NULL, print_slice, "slice", &live));
    MUST(gem_settings_set(settings, "clusters.max_size", "3"));
    MUST(gem_live_change(live, settings, &slice, &version));
    MUST(gem_live_push(live, 0, streams[0].records, 100, &taken));
    gem_piece pieces[CARDS] = {
        {(const char *)streams[0].records + taken, streams[0].events * RECORD_BYTES - taken, 0},
        {streams[1].records, streams[1].events * RECORD_BYTES, GEM_END_OF_STREAM}};
    MUST(gem_live_push_all(live, pieces));
    MUST(gem_live_advance(live, 0, GEM_END_OF_STREAM));
    MUST(gem_live_finish(live));
    printf("live: version %" PRIu64 " from slice %" PRIu64 ", left %zu, masked %" PRIu64 "\n",
           version, slice, pieces[0].size + pieces[1].size, gem_live_masked(live));
    gem_live_free(live);
}

static void generate(void) {
    gem_generator *generator;
    gem_generated_stream streams[CARDS];
    gem_generated_photon photon;
    gem_data *data;
    MUST(gem_generator_open("tiny", &generator));
    MUST(gem_generator_set(generator, "source.events", "12000"));
    MUST(gem_generator_run(generator, GEM_WITH_TRUTH, 0));
    MUST(gem_data_new(&data));
    for (size_t s = 0; s < CARDS; s++) {
        if (!gem_generator_stream(generator, s, &streams[s]))
            give_up("gem_generator_stream");
        MUST(gem_data_wrap(data, streams[s].records, streams[s].events, streams[s].first_channel));
    }
    if (!gem_generator_photon(generator, (size_t)streams[1].photons[5], &photon))
        give_up("gem_generator_photon");
    printf("photon: tick %" PRIu64 ", channel %.4f, %.4f keV, %" PRIu32 " events\n", photon.time,
           photon.position, photon.energy, photon.events);

    gem_settings *settings;
    MUST(gem_settings_new(NULL, &settings));
    MUST(gem_settings_load(settings, "reference"));
    MUST(gem_settings_load(settings, "tiny"));
    analyse("generated", data, settings, NULL);
    analyse_live(streams, settings);
    gem_settings_free(settings);
    gem_data_free(data);
    gem_generator_free(generator);
}

int main(int argc, char **argv) {
    gem_data *data;
    gem_options *options;
    printf("a missing file: status %d\n", gem_data_open(&(const char *){"missing"}, 1, 0, &data));
    MUST(
        gem_data_open((const char *const *)argv + 1, (size_t)argc - 1, GEM_ALLOW_TRUNCATED, &data));
    MUST(gem_options_new(&options));
    MUST(gem_options_set(options, "chunk", "1KiB"));
    analyse("stored", data, NULL, options);
    gem_options_free(options);
    gem_data_free(data);
    try_options();
    generate();
    return 0;
}
