/* Publishes slices in several forms, each a topic (docs/wire.md). It never waits, and only makes
 * the forms that someone subscribes to. */
#ifndef GEM_LIVE_PUBLISHER_H
#define GEM_LIVE_PUBLISHER_H

#include <stdatomic.h>

#include "core/config.h"
#include "core/rule.h"
#include "live/incidents.h"
#include "live/socket.h"
#include "plasma/bands.h"
#include "plasma/frame.h"

typedef enum gem_form { GEM_DENSE, GEM_SPARSE, GEM_BANDS, GEM_TOMOGRAM, GEM_FORMS } gem_form;
extern const char *const gem_form_names[GEM_FORMS];

/* The form after the last that a server has. */
static inline gem_form gem_forms_offered(bool watches_plasma) {
    return watches_plasma ? GEM_FORMS : GEM_TOMOGRAM;
}

/* It starts zeroed but for its first field, and does nothing unless it is opened. */
typedef struct gem_publisher {
    size_t queue_bytes; /* for a subscriber, if every slice were dense */
    void *socket;
    gem_readout_layout layout;
    uint32_t y_bins, x_bins; /* 0 on a row */
    gem_band_bins bands;
    size_t subscriptions[GEM_FORMS];
    uint64_t pulse; /* for the headers; the caller counts it */
    /* Messages that ZeroMQ still holds, so the publisher must outlast the network. */
    atomic_size_t unsent;
} gem_publisher;

/* Close it even after a failure. */
gem_status gem_publisher_open(gem_publisher *publisher, void *network, const char *address,
                              const gem_config *config, const gem_rule *rule,
                              const gem_bands *bands, gem_address *bound);

/* Hears of subscribers that came or went. */
void gem_publisher_listen(gem_publisher *publisher);

/* With a NULL `view`, there is no form GEM_TOMOGRAM. */
gem_status gem_publisher_send(gem_publisher *publisher, const gem_slice *slice,
                              const gem_plasma_view *view, uint32_t flags,
                              gem_incidents *incidents);

/* Waits until the subscribers have all that was sent, or take none of it for `patience_ns`. */
void gem_publisher_drain(gem_publisher *publisher, uint64_t patience_ns, gem_incidents *incidents);

void gem_publisher_close(gem_publisher *publisher);

#endif
