#include "gen/origins.h"

#include <stdlib.h>

#include "base/error.h"

/* The photon that made an event of the input. */
static int64_t origin_at(const gem_origins *self, size_t stream, size_t index) {
    const int64_t *origins = self->truth->origins[stream];
    const size_t first =
        gem_span_index_of(&self->streams->span[stream], &self->input->streams.span[stream]);
    return origins ? origins[first + index] : GEM_NOBODY;
}

/* A row and pads count as one plane. */
static uint32_t plane_of(const gem_origins *self, uint32_t channel) {
    const gem_readout *readout = &self->input->rule.readout;
    return gem_layout_planes(readout->layout)
               ? GEM_MIN(channel / readout->columns, GEM_MOST_PLANES - 1u)
               : 0;
}

static void count_event(gem_origins *self, int64_t photon, gem_event event) {
    self->offspring[photon].has_events = true;
    self->offspring[photon].shared_events++;
    if (!self->peaks)
        return;
    gem_peaks *peaks = &self->peaks[photon];
    uint16_t *most = &peaks->charge[plane_of(self, event.channel)];
    *most = (uint16_t)GEM_MAX(*most, event.charge);
    peaks->next = peaks->y_cluster = GEM_NOBODY;
}

gem_status gem_origins_open(gem_origins *origins, bool with_peaks) {
    const gem_streams *streams = &origins->input->streams;
    const size_t room = origins->truth->count + 1;
    origins->offspring = calloc(room, sizeof *origins->offspring);
    origins->peaks = with_peaks ? calloc(room, sizeof *origins->peaks) : NULL;
    if (!origins->offspring || (with_peaks && !origins->peaks))
        return gem_fail_memory();
    for (size_t s = 0; s < streams->count; s++)
        for (size_t i = 0; origins->truth->origins[s] && i < streams->span[s].events; i++) {
            const int64_t photon = origin_at(origins, s, i);
            const gem_event event = gem_span_event(&streams->span[s], i);
            if (photon != GEM_NOBODY && !gem_is_masked(origins->input->calibration, event.channel))
                count_event(origins, photon, event);
        }
    return GEM_OK;
}

void gem_origins_close(gem_origins *origins) {
    free(origins->offspring);
    free(origins->peaks);
}

/* Of two events with the peak's charge, the first that is met counts. */
static void hold_if_peak(gem_origins *self, int64_t photon, gem_event event, int64_t *first) {
    gem_peaks *peaks = &self->peaks[photon];
    const uint32_t plane = plane_of(self, event.channel);
    if (event.charge != peaks->charge[plane] || peaks->held >> plane & 1)
        return;
    peaks->held |= (uint8_t)(1 << plane);
    if (*first == GEM_NOBODY) {
        *first = photon;
    } else if (plane == 0) {
        peaks->next = self->peaks[*first].next;
        self->peaks[*first].next = photon;
    }
    if (plane == 1)
        peaks->y_cluster = *first;
}

/* A cluster too large to have its events listed is the work of no single photon, and is rejected.
 */
gem_lineage gem_origins_trace(gem_origins *origins, const gem_found_cluster *cluster) {
    int64_t sole = GEM_NOBODY, first = GEM_NOBODY;
    for (size_t i = 0; cluster->events && i < cluster->row.size; i++) {
        const size_t stream = gem_found_stream(&cluster->events[i]),
                     index = gem_found_index(&cluster->events[i]);
        const int64_t photon = origin_at(origins, stream, index);
        sole = i == 0 || photon == sole ? photon : GEM_NOBODY;
        if (origins->peaks && photon != GEM_NOBODY) /* with its charge before the calibration */
            hold_if_peak(origins, photon,
                         gem_span_event(&origins->input->streams.span[stream], index), &first);
    }
    if (sole != GEM_NOBODY)
        origins->offspring[sole].shared_events -= (uint32_t)cluster->row.size;
    return first == GEM_NOBODY ? (gem_lineage){sole, false} : (gem_lineage){first, true};
}
