#include "io/cabling.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "core/record.h"

typedef struct gem_cable {
    uint64_t card, channel, strip;
} gem_cable;

static int by_input(const void *left, const void *right) {
    const gem_cable *a = left, *b = right;
    if (a->card != b->card)
        return a->card < b->card ? -1 : 1;
    return (a->channel > b->channel) - (a->channel < b->channel);
}

static gem_status read_cable(void *context, const gem_cell *cells) {
    gem_cabling *self = context;
    gem_cable cable = {.strip = GEM_UNCONNECTED};
    GEM_TRY(gem_cell_whole(&cells[0], UINT32_MAX, &cable.card));
    GEM_TRY(gem_cell_whole(&cells[1], UINT32_MAX, &cable.channel));
    if (!gem_cell_equals(&cells[2], "none") && !gem_cell_equals(&cells[2], "-1"))
        GEM_TRY(gem_cell_whole(&cells[2], GEM_MAX_LOCAL_CHANNELS - 1, &cable.strip));
    gem_cable *cables =
        gem_array_with_room(self->cables, self->count, &self->capacity, sizeof cable);
    if (!cables)
        return gem_fail_memory();
    self->cables = cables;
    self->cables[self->count++] = cable;
    return GEM_OK;
}

gem_status gem_cabling_read(const char *path, gem_warner *warn, gem_cabling *cabling) {
    GEM_TRY(gem_table_read(path, &(gem_query){.count = 3,
                                              .names = {"card", "channel", "strip"},
                                              .handle = read_cable,
                                              .context = cabling,
                                              .warn = warn}));
    if (!cabling->count)
        return gem_fail(GEM_FAILED, "%s lists no channel", path);
    qsort(cabling->cables, cabling->count, sizeof(gem_cable), by_input);
    for (const gem_cable *cable = cabling->cables + 1; cable < cabling->cables + cabling->count;
         cable++)
        if (!by_input(cable - 1, cable))
            return gem_fail(GEM_FAILED, "%s lists card %" PRIu64 ", channel %" PRIu64 " twice",
                            path, cable->card, cable->channel);
    return GEM_OK;
}

gem_status gem_cabling_strip(const gem_cabling *cabling, uint64_t card, uint64_t channel,
                             uint64_t *strip) {
    const gem_cable *cable = bsearch(&(gem_cable){card, channel, 0}, cabling->cables,
                                     cabling->count, sizeof *cable, by_input);
    if (!cable)
        return gem_fail(GEM_FAILED,
                        "the cabling table lacks card %" PRIu64 ", channel %" PRIu64
                        "; give it the strip `none` to leave it out",
                        card, channel);
    *strip = cable->strip;
    return GEM_OK;
}

void gem_cabling_release(gem_cabling *cabling) {
    free(cabling->cables);
}
