/* The control room's page (docs/control-room.md). Browsers are answered by a thread of their own,
 * from copies of the server's state, and the server never waits for that thread. */
#ifndef GEM_LIVE_WEB_H
#define GEM_LIVE_WEB_H

#include "live/metrics.h"

typedef struct gem_web gem_web;

/* Close it even after a failure. */
gem_status gem_web_open(const char *address, const gem_config *config, const gem_axes *axes,
                        gem_address *bound, gem_web **web);

/* These three do nothing with a NULL `web`. */

/* `view` may be NULL. */
void gem_web_add(gem_web *web, const gem_slice *slice, uint64_t pulse, uint32_t flags,
                 const gem_plasma_view *view, uint64_t latency_ns);

/* Call it often. Ten times a second, it hands the state over to the browsers' thread. */
void gem_web_update(gem_web *web, const gem_server_totals *totals, const gem_intake *intake);

void gem_web_close(gem_web *web);

#endif
