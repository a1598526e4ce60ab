#include "plan/quantity.h"

#include <math.h>

#include "base/error.h"
#include "bench/summary.h"

const char *const gem_beyond_names[] = {"cards",
                                        "pile-up",
                                        "batch size",
                                        "histogram size",
                                        "cuts",
                                        "threads",
                                        "transfer",
                                        "cached ceiling",
                                        "several servers",
                                        "short sample",
                                        "layout",
                                        "record",
                                        "serve",
                                        NULL};

const char *const gem_unit_names[] = {"count", "factor",   "share",     "s", "B",
                                      "B/s",   "events/s", "photons/s", "W"};

#define ROW(id, section, key, label, unit)                                                         \
    [GEM_Q_##id] = {section, key, label, GEM_UNIT_##unit, false}
#define MEASURED(id, section, key, label, unit)                                                    \
    [GEM_Q_##id] = {section, key, label, GEM_UNIT_##unit, true}

/* clang-format off */
const gem_quantity gem_quantities[GEM_QUANTITIES] = {
    ROW(PULSE, "assumptions", "pulse", "length of a pulse", SECONDS),
    ROW(CARD_LINK, "assumptions", "card_link", "each card's link", BYTE_RATE),
    ROW(NETWORK, "assumptions", "network", "each server's network link", BYTE_RATE),
    ROW(SLOTS, "assumptions", "slots", "cards in a server", COUNT),
    ROW(SERVER_CORES, "assumptions", "server_cores", "cores in a server", COUNT),
    ROW(SERVER_GPUS, "assumptions", "server_gpus", "GPUs in a server", COUNT),
    ROW(MARGIN, "assumptions", "margin", "headroom to buy", FACTOR),
    ROW(BUDGET, "assumptions", "budget", "latency that plasma control allows", SECONDS),

    MEASURED(HOST_READ, "host", "host_read", "reading memory", BYTE_RATE),
    MEASURED(UPLOAD, "host", "upload", "PCIe to the GPU", BYTE_RATE),
    MEASURED(DOWNLOAD, "host", "download", "PCIe from the GPU", BYTE_RATE),
    MEASURED(DEVICE_READ, "host", "device_read", "reading the GPU's memory", BYTE_RATE),

    ROW(CARDS, "input", "cards", "cards", COUNT),
    ROW(EVENTS, "input", "events_per_second", "events", EVENT_RATE),
    ROW(BYTES, "input", "bytes_per_second", "data", BYTE_RATE),
    ROW(PEAK_EVENTS, "input", "peak_events_per_second", "events at the peak", EVENT_RATE),
    ROW(PEAK_BYTES, "input", "peak_bytes_per_second", "data at the peak", BYTE_RATE),
    ROW(CARD_EVENTS, "input", "card_events_per_second", "events of the average card", EVENT_RATE),
    ROW(CARD_BYTES, "input", "card_bytes_per_second", "data of the average card", BYTE_RATE),
    ROW(BUSIEST_EVENTS, "input", "busiest_events_per_second", "events of the busiest card, at the peak", EVENT_RATE),
    ROW(BUSIEST_BYTES, "input", "busiest_bytes_per_second", "data of the busiest card, at the peak", BYTE_RATE),
    ROW(STORAGE, "input", "storage_per_pulse", "storage for a pulse's events", BYTES),

    ROW(SLICE_WIDTH, "histogram", "slice_width", "width of a slice", SECONDS),
    ROW(SLICE_BYTES, "histogram", "slice_bytes", "size of a slice", BYTES),
    ROW(HISTOGRAM_BYTES, "histogram", "histogram_bytes", "size of a pulse's histogram", BYTES),
    ROW(OUTPUT, "histogram", "output_bytes_per_second", "output", BYTE_RATE),
    ROW(REDUCTION, "histogram", "reduction_ratio", "reduction: input over output", FACTOR),

    ROW(LOST, "losses", "lost", "photons lost to pile-up and cuts", SHARE),
    ROW(LOST_TO_PILEUP, "losses", "lost_to_pileup", "  to pile-up", SHARE),
    ROW(LOST_TO_CUTS, "losses", "lost_to_cuts", "  to cuts", SHARE),
    ROW(LOST_AT_PEAK, "losses", "lost_at_peak", "  to both, at the peak", SHARE),
    ROW(LOST_AT_ANY_RATE, "losses", "lost_at_any_rate", "  to both, even at a low rate", SHARE),
    ROW(RATE_LIMIT, "losses", "photon_rate_at_10_percent", "photon rate at which they pass 10 %", PHOTON_RATE),
    ROW(LOST_OTHERWISE, "losses", "lost_otherwise", "lost to threshold, dead time, masks, axes", SHARE),
    ROW(LOST_OTHERWISE_AT_ANY_RATE, "losses", "lost_otherwise_at_any_rate", "  to those, even at a low rate", SHARE),

    MEASURED(NEAREST, "designs", "nearest_throughput", "throughput of the nearest workload", EVENT_RATE),
    ROW(THROUGHPUT, "designs", "throughput", "throughput of the analysis", EVENT_RATE),
    ROW(HEADROOM, "designs", "headroom", "headroom of one server with one GPU", FACTOR),
    ROW(ROOM_CARD_LINK, "designs", "headroom_card_link", "  card link", FACTOR),
    ROW(ROOM_PCIE, "designs", "headroom_pcie", "  PCIe", FACTOR),
    ROW(ROOM_MEMORY, "designs", "headroom_memory", "  memory", FACTOR),
    ROW(ROOM_COMPUTE, "designs", "headroom_compute", "  compute", FACTOR),
    ROW(ROOM_NETWORK, "designs", "headroom_network", "  network", FACTOR),
    ROW(ROOM_SERVE, "designs", "headroom_serve", "  serve, with its parts side by side", FACTOR),
    ROW(ROOM_RECEIVING, "designs", "headroom_receiving", "    receiving", FACTOR),
    ROW(ROOM_ANALYSIS, "designs", "headroom_analysis", "    analysis", FACTOR),
    ROW(ROOM_PUBLISHING, "designs", "headroom_publishing", "    publishing", FACTOR),
    ROW(ROOM_DISK, "designs", "headroom_disk", "    disk", FACTOR),
    ROW(CORES, "designs", "cores", "cores needed for the analysis", COUNT),
    ROW(GPUS, "designs", "gpus", "GPUs needed", COUNT),
    ROW(SERVERS, "designs", "servers", "servers needed", COUNT),
    ROW(GPU_POWER, "designs", "gpu_power", "power of those GPUs, flat out", WATTS),
    ROW(HOST_POWER, "designs", "host_power", "power of their processors, flat out", WATTS),
    ROW(LATENCY, "designs", "latency", "latency after a slice ends", SECONDS),
    ROW(LATENCY_LINKS, "designs", "latency_links", "  on the links", SECONDS),
    ROW(LATENCY_ANALYSIS, "designs", "latency_analysis", "  in the analysis", SECONDS),
    ROW(DELAY, "designs", "delay", "latency with the slice's width", SECONDS),
    ROW(CORES_IN_TIME, "designs", "cores_in_time", "cores a server, to be in time", COUNT),
};
/* clang-format on */

gem_status gem_quantity_find(const char *key, gem_quantity_id *id) {
    const char *keys[GEM_QUANTITIES + 1] = {NULL};
    unsigned index;
    for (int q = GEM_Q_CARDS; q < GEM_QUANTITIES; q++)
        keys[q - GEM_Q_CARDS] = gem_quantities[q].key;
    GEM_TRY(gem_parse_choice(key, keys, &index));
    *id = GEM_Q_CARDS + index;
    return GEM_OK;
}

static gem_short_text with_prefix(double value, int lowest, int highest, const char *unit) {
    static const char *const prefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
    const double thousands = value > 0 ? floor(log10(value * 1.0005) / 3) : 0;
    const int power = (int)fmin(fmax(thousands, lowest), highest);
    gem_short_text result;
    snprintf(result.text, sizeof result.text, "%.30s %s%s",
             gem_format_rounded(value / pow(1000, power)).text, prefixes[power + 3], unit);
    return result;
}

gem_short_text gem_format_in(gem_unit unit, double value) {
    gem_short_text result = {"-"};
    if (isnan(value))
        return result;
    switch (unit) {
    case GEM_UNIT_COUNT:
        snprintf(result.text, sizeof result.text, "%.0f", value);
        return result;
    case GEM_UNIT_FACTOR:
        snprintf(result.text, sizeof result.text, "%.30s x", gem_format_rounded(value).text);
        return result;
    case GEM_UNIT_SHARE:
        snprintf(result.text, sizeof result.text, "%.2f %%", 100 * value);
        return result;
    case GEM_UNIT_SECONDS:
        return with_prefix(value, -3, 0, "s");
    case GEM_UNIT_WATTS:
        return with_prefix(value, 0, 2, "W");
    default:
        return with_prefix(value, 0, 6,
                           unit == GEM_UNIT_BYTES       ? "B"
                           : unit == GEM_UNIT_BYTE_RATE ? "B/s"
                                                        : "/s");
    }
}
