/* A plan as text and as JSON. Every number comes with its basis, and says if it is extrapolated. */
#ifndef GEM_PLAN_REPORT_H
#define GEM_PLAN_REPORT_H

#include "plan/capacity.h"

/* `host` is the one that was measured. */
void gem_capacity_print(const gem_capacity *plan, const char *host, FILE *file);
json_t *gem_capacity_json(const gem_capacity *plan, const char *host);

/* The quantity's value, or that of each design, and then its basis. It ends the line. */
void gem_capacity_print_values(const gem_capacity *plan, gem_quantity_id id, FILE *file);

/* The headings of those columns. */
void gem_capacity_print_designs(const gem_capacity *plan, FILE *file);

/* "cards, pile-up" */
gem_label gem_beyond_text(unsigned beyond);

json_t *gem_estimate_json(gem_estimate estimate, gem_unit unit, const char *basis);

#endif
