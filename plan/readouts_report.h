/* A contest of readouts as text and as JSON. */
#ifndef GEM_PLAN_READOUTS_REPORT_H
#define GEM_PLAN_READOUTS_REPORT_H

#include "plan/readouts.h"

/* `host` is the one that was measured. */
void gem_contest_print(const gem_contest *contest, const char *host, FILE *file);
json_t *gem_contest_json(const gem_contest *contest, const char *host);

#endif
