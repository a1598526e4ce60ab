/* The figure of `plan --check`: each prediction's error. Its script is validation.gp. */
#ifndef GEM_PLOTS_VALIDATION_H
#define GEM_PLOTS_VALIDATION_H

#include "plan/check.h"
#include "plots/figure.h"

gem_status gem_check_draw(const gem_check *check, const char *host, gem_figure *figure);

#endif
