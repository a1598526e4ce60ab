/* What every figure of a result says of where its values come from. */
#ifndef GEM_PLOTS_TITLES_H
#define GEM_PLOTS_TITLES_H

#include "bench/summary.h"
#include "plots/figure.h"

void gem_result_figure_describe(const gem_summary *summary, const char *what, gem_figure *figure);

/* In pixels: the usual width, or more if the rows' labels without that axis would crowd the plot.
 */
unsigned gem_result_figure_width(const gem_summary *summary, const char *axis);

/* A row with "published": true holds a value from elsewhere, to be drawn beside the measured. */
bool gem_entry_is_published(const gem_entry *entry);

#endif
