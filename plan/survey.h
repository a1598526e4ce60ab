/* A measurement of a few seconds on this host, for a plan that is given none. */
#ifndef GEM_PLAN_SURVEY_H
#define GEM_PLAN_SURVEY_H

#include "gen/generate.h"
#include "plan/capacity.h"

/* Times the detector's own data at its peak, on `cpu`, and on `cuda` if that can run: offline,
 * and through `serve`. */
gem_status gem_survey(const gem_settings *settings, const gem_capacity *plan,
                      gem_progress *progress, gem_timings *timings);

#endif
