/* The numbers of a capacity plan. One list gives their names and units to text, JSON and
 * figures. */
#ifndef GEM_PLAN_QUANTITY_H
#define GEM_PLAN_QUANTITY_H

#include "base/number.h"

/* The ways in which a number can go beyond what was measured, as bits. */
typedef enum gem_beyond {
    GEM_BEYOND_CARDS = 1 << 0,
    GEM_BEYOND_PILEUP = 1 << 1,
    GEM_BEYOND_BATCH = 1 << 2,
    GEM_BEYOND_HISTOGRAM = 1 << 3,
    GEM_BEYOND_CUTS = 1 << 4,
    GEM_BEYOND_THREADS = 1 << 5,
    GEM_BEYOND_TRANSFER = 1 << 6,
    GEM_BEYOND_CACHE = 1 << 7,
    GEM_BEYOND_SERVERS = 1 << 8,
    GEM_BEYOND_SAMPLE = 1 << 9,
    GEM_BEYOND_LAYOUT = 1 << 10,
    GEM_BEYOND_RECORD = 1 << 11,
    GEM_BEYOND_SERVING = 1 << 12
} gem_beyond;

/* By the number of the bit; NULL ends the list. */
extern const char *const gem_beyond_names[];

typedef struct gem_estimate {
    double value;    /* NaN if there is none */
    unsigned beyond; /* gem_beyond bits: it is extrapolated unless this is 0 */
} gem_estimate;

typedef enum gem_unit {
    GEM_UNIT_COUNT,
    GEM_UNIT_FACTOR,
    GEM_UNIT_SHARE,
    GEM_UNIT_SECONDS,
    GEM_UNIT_BYTES,
    GEM_UNIT_BYTE_RATE,
    GEM_UNIT_EVENT_RATE,
    GEM_UNIT_PHOTON_RATE,
    GEM_UNIT_WATTS
} gem_unit;

extern const char *const gem_unit_names[];

/* "38.9 M/s", "428 MB/s", "1.25 ms"; "-" for NaN. */
gem_short_text gem_format_in(gem_unit unit, double value);

typedef enum gem_quantity_id {
    /* These are assumptions: no setting holds them, and the user may give them. */
    GEM_Q_PULSE,
    GEM_Q_CARD_LINK,
    GEM_Q_NETWORK,
    GEM_Q_SLOTS,
    GEM_Q_SERVER_CORES,
    GEM_Q_SERVER_GPUS,
    GEM_Q_MARGIN,
    GEM_Q_BUDGET,

    GEM_Q_HOST_READ,
    GEM_Q_UPLOAD,
    GEM_Q_DOWNLOAD,
    GEM_Q_DEVICE_READ,

    GEM_Q_CARDS,
    GEM_Q_EVENTS,
    GEM_Q_BYTES,
    GEM_Q_PEAK_EVENTS,
    GEM_Q_PEAK_BYTES,
    GEM_Q_CARD_EVENTS,
    GEM_Q_CARD_BYTES,
    GEM_Q_BUSIEST_EVENTS,
    GEM_Q_BUSIEST_BYTES,
    GEM_Q_STORAGE,

    GEM_Q_SLICE_WIDTH,
    GEM_Q_SLICE_BYTES,
    GEM_Q_HISTOGRAM_BYTES,
    GEM_Q_OUTPUT,
    GEM_Q_REDUCTION,

    GEM_Q_LOST,
    GEM_Q_LOST_TO_PILEUP,
    GEM_Q_LOST_TO_CUTS,
    GEM_Q_LOST_AT_PEAK,
    GEM_Q_LOST_AT_ANY_RATE,
    GEM_Q_RATE_LIMIT,
    GEM_Q_LOST_OTHERWISE,
    GEM_Q_LOST_OTHERWISE_AT_ANY_RATE,

    /* Of each server design. */
    GEM_Q_NEAREST,
    GEM_Q_THROUGHPUT,
    GEM_Q_HEADROOM,
    GEM_Q_ROOM_CARD_LINK, /* these six are the limits */
    GEM_Q_ROOM_PCIE,
    GEM_Q_ROOM_MEMORY,
    GEM_Q_ROOM_COMPUTE,
    GEM_Q_ROOM_NETWORK,
    GEM_Q_ROOM_SERVE,
    GEM_Q_ROOM_RECEIVING, /* these four are its parts, in the order of gem_serving_part */
    GEM_Q_ROOM_ANALYSIS,
    GEM_Q_ROOM_PUBLISHING,
    GEM_Q_ROOM_DISK,
    GEM_Q_CORES,
    GEM_Q_GPUS,
    GEM_Q_SERVERS,
    GEM_Q_GPU_POWER,
    GEM_Q_HOST_POWER,
    GEM_Q_LATENCY,
    GEM_Q_LATENCY_LINKS,
    GEM_Q_LATENCY_ANALYSIS,
    GEM_Q_DELAY,
    GEM_Q_CORES_IN_TIME,
    GEM_QUANTITIES,

    GEM_ASSUMPTIONS = GEM_Q_HOST_READ,
    GEM_Q_OF_DESIGNS = GEM_Q_NEAREST
} gem_quantity_id;

typedef struct gem_quantity {
    const char *section; /* of the text and the JSON */
    const char *key;     /* in JSON, and on the command line */
    const char *label;
    gem_unit unit;
    bool is_measured;
} gem_quantity;

extern const gem_quantity gem_quantities[GEM_QUANTITIES];

/* Finds one that is modelled, or fails with their keys. */
gem_status gem_quantity_find(const char *key, gem_quantity_id *id);

#endif
