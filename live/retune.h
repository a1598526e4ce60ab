/* New cuts or a new calibration for a running server: both ends of the request (docs/wire.md). */
#ifndef GEM_LIVE_RETUNE_H
#define GEM_LIVE_RETUNE_H

#include "core/calibration.h"
#include "core/settings.h"
#include "io/json.h"
#include "live/incidents.h"
#include "live/socket.h"

typedef struct gem_retuning {
    const char *cuts[GEM_KEYS]; /* by key: its new value, or NULL to leave it */
    bool has_calibration;
    const gem_calibration *calibration; /* NULL for none */
    uint64_t slice, version;            /* the earliest slice; both are set from the answer */
} gem_retuning;

/* Whether a request may name the key only with the value that the server has. Cuts that were chosen
 * for another rule or readout are then refused. */
bool gem_retune_confirms(const gem_key *key);

gem_status gem_retune(const char *address, uint64_t timeout_ns, gem_retuning *retuning);

/* The server's end. It starts zeroed but for its first three fields. */
typedef struct gem_tuner {
    gem_live *live;
    gem_log *log; /* may be NULL */
    gem_settings settings;
    gem_calibration *calibration; /* the latest, like the settings */
    json_t *versions;             /* an array with a description of each version */
    void *socket;
} gem_tuner;

/* With no address, it only knows of version 0. Close it even after a failure. */
gem_status gem_tuner_open(gem_tuner *tuner, void *network, const char *address, gem_address *bound);

/* Takes the latest version over to the analysis of the next pulse, from its first slice. */
gem_status gem_tuner_move(gem_tuner *tuner, gem_live *live);

/* Answers a request, if one is waiting. */
void gem_tuner_answer(gem_tuner *tuner);

void gem_tuner_close(gem_tuner *tuner);

#endif
