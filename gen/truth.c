#include "gen/truth.h"

#include <inttypes.h>

#include "base/error.h"
#include "io/dataset_writer.h"
#include "io/npy.h"

bool gem_data_has_truth(const gem_data *data) {
    for (size_t s = 0; s < data->streams.count; s++)
        if (data->source[s].photons)
            return true;
    return false;
}

static bool has_layout(const gem_layout *found, const gem_layout *wanted) {
    bool same = found->count == wanted->count && found->record_bytes == wanted->record_bytes;
    for (size_t i = 0; same && i < wanted->count; i++) {
        const gem_field *a = &found->fields[i], *b = &wanted->fields[i];
        same = !strcmp(a->name, b->name) && a->kind == b->kind && a->bits == b->bits &&
               !a->is_big_endian;
    }
    return same;
}

gem_status gem_truth_adopt_photons(gem_truth *truth, gem_mapping file, const char *name) {
    gem_npy npy;
    gem_layout layout;
    truth->mappings[truth->mapped++] = file;
    GEM_TRY(gem_npy_parse(file, name, &npy));
    truth->has_y = gem_layout_find(&npy.item, "y") != NULL;
    GEM_TRY(gem_layout_parse(gem_truth_layout(truth->has_y), &layout));
    if (npy.axes != 1 || !has_layout(&npy.item, &layout))
        return gem_fail(GEM_FAILED, "%s is not a list of photons, as %s", name,
                        gem_truth_layout(truth->has_y));
    truth->rows = npy.data;
    truth->count = npy.shape[0];
    for (size_t p = 1; p < truth->count; p++)
        if (gem_truth_photon(truth, p).time < gem_truth_photon(truth, p - 1).time)
            return gem_fail(GEM_FAILED, "%s: time goes backwards at photon %zu", name, p);
    return GEM_OK;
}

gem_status gem_truth_adopt_origins(gem_truth *truth, size_t stream, size_t events, gem_mapping file,
                                   const char *name) {
    gem_npy npy;
    truth->mappings[truth->mapped++] = file;
    GEM_TRY(gem_npy_parse(file, name, &npy));
    if (npy.axes != 1 || !gem_npy_is_plain(&npy, GEM_SIGNED, 64) || npy.shape[0] < events ||
        (uintptr_t)npy.data % sizeof(int64_t))
        return gem_fail(GEM_FAILED, "%s is not an int64 for each of its stream's %zu events", name,
                        events);
    const int64_t *origins = truth->origins[stream] = (const int64_t *)npy.data;
    for (size_t i = 0; i < events; i++)
        if (origins[i] < -1 || origins[i] >= (int64_t)truth->count)
            return gem_fail(GEM_FAILED, "%s: event %zu names photon %" PRId64 ", and there are %zu",
                            name, i, origins[i], truth->count);
    return GEM_OK;
}

/* The list of photons lies beside each stream's origins. */
static void name_photons(const char *origins, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%.*s" GEM_TRUTH_FILE, (int)(basename(origins) - origins), origins);
}

gem_status gem_truth_note_inputs(const gem_data *data) {
    for (size_t s = 0; s < data->streams.count; s++) {
        const char *origins = data->source[s].photons;
        char path[PATH_MAX];
        if (!origins)
            continue;
        name_photons(origins, path);
        GEM_TRY(gem_note_input(origins));
        GEM_TRY(gem_note_input(path));
    }
    return GEM_OK;
}

gem_status gem_truth_open(const gem_data *data, gem_truth *truth) {
    if (!gem_data_has_truth(data))
        return gem_fail(GEM_FAILED,
                        "the data have no truth; `gen --truth` and `gen --overlay` write one");
    for (size_t s = 0; s < data->streams.count; s++) {
        const char *origins = data->source[s].photons;
        gem_mapping file;
        if (origins && !truth->mapped) {
            char path[PATH_MAX];
            name_photons(origins, path);
            GEM_TRY(gem_map_path(path, &file));
            GEM_TRY(gem_truth_adopt_photons(truth, file, path));
        }
        if (origins) {
            GEM_TRY(gem_map_path(origins, &file));
            GEM_TRY(gem_truth_adopt_origins(truth, s, data->streams.span[s].events, file, origins));
        }
    }
    return GEM_OK;
}

void gem_truth_close(gem_truth *truth) {
    while (truth->mapped)
        gem_unmap(&truth->mappings[--truth->mapped]);
}
