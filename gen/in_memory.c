#include "gen/in_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/system.h"
#include "gen/generate.h"

static const char name[] = "a generated file";

typedef struct memory_files {
    size_t count;
    FILE *open[2 * GEM_MAX_STREAMS + 1];
} memory_files;

static gem_status add_file(memory_files *files, FILE **file) {
    const int descriptor = memfd_create("gemsxr", MFD_CLOEXEC);
    *file = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (*file) {
        files->open[files->count++] = *file;
        return GEM_OK;
    }
    gem_error_set("cannot create a file in memory: %m");
    if (descriptor >= 0)
        close(descriptor);
    return GEM_FAILED;
}

static gem_status map_truth(const gem_truth_files *files, const gem_streams *streams,
                            gem_truth *truth) {
    gem_mapping mapping;
    GEM_TRY(gem_map_written(files->photons, name, &mapping));
    GEM_TRY(gem_truth_adopt_photons(truth, mapping, name));
    for (size_t s = 0; s < streams->count; s++) {
        GEM_TRY(gem_map_written(files->origins[s], name, &mapping));
        GEM_TRY(gem_truth_adopt_origins(truth, s, streams->span[s].events, mapping, name));
    }
    return GEM_OK;
}

static gem_status generate(const gem_config *config, unsigned threads, memory_files *files,
                           gem_data *data, gem_truth *truth) {
    size_t cards;
    FILE *streams[GEM_MAX_STREAMS];
    gem_stream_file listed[GEM_MAX_STREAMS];
    gem_truth_files truth_files = {0};
    GEM_TRY(gem_generate_count_cards(config, &cards));
    if (truth)
        GEM_TRY(add_file(files, &truth_files.photons));
    for (size_t card = 0; card < cards; card++) {
        listed[card] = (gem_stream_file){.path = name};
        GEM_TRY(add_file(files, &streams[card]));
        if (truth)
            GEM_TRY(add_file(files, &truth_files.origins[card]));
    }
    GEM_TRY(gem_generate(
        config, &(gem_generation){.threads = threads, .truth = truth ? &truth_files : NULL},
        streams, listed));
    GEM_TRY(gem_data_set_record(data, gem_config_record(config)));
    for (size_t card = 0; card < cards; card++) {
        gem_mapping mapping;
        GEM_TRY(gem_map_written(streams[card], name, &mapping));
        GEM_TRY(gem_data_adopt(data, mapping, &listed[card], 0));
    }
    return truth ? map_truth(&truth_files, &data->streams, truth) : GEM_OK;
}

gem_status gem_generate_with_truth(const gem_settings *settings, unsigned threads, gem_data **data,
                                   gem_truth *truth) {
    const size_t event_bytes =
        GEM_MOST_RECORD_BYTES + (truth ? sizeof(int64_t) + sizeof(gem_true_photon) / 2 : 0);
    gem_config config;
    *data = NULL;
    GEM_TRY(gem_settings_resolve(settings, &config));
    if (config.source.events > gem_host_memory_available() / event_bytes)
        return gem_fail(GEM_INVALID, "%s of events do not fit in memory; lower source.events",
                        gem_format_bytes((double)config.source.events * (double)event_bytes).text);
    GEM_TRY(gem_data_new(data));
    (*data)->settings = *settings;
    memory_files files = {0};
    const gem_status status = generate(&config, threads, &files, *data, truth);
    while (files.count)
        fclose(files.open[--files.count]);
    if (status != GEM_OK) {
        gem_data_free(*data);
        *data = NULL;
    }
    return status;
}

gem_status gem_generate_data(const gem_settings *settings, unsigned threads, gem_data **data) {
    return gem_generate_with_truth(settings, threads, data, NULL);
}
