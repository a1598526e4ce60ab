/* Figures through gnuplot. A figure is one of the scripts in plots/, preceded by variables that
 * hold its texts and name its data. Texts reach gnuplot in single quotes, where nothing is
 * expanded; data are numbers only; and no shell is involved. */
#ifndef GEM_PLOTS_FIGURE_H
#define GEM_PLOTS_FIGURE_H

#include "base/embedded.h"
#include "base/file.h"
#include "io/output.h"

extern const gem_embedded gem_plots[];

typedef struct gem_figure gem_figure;

/* The format follows the extension: .svg, .png or .pdf. With `keep`, the script and its data are
 * left beside the figure, with .gp and .dat added to its name. With a NULL `path`, the figure is
 * SVG and stays in memory, for gem_figure_map. */
gem_status gem_figure_open(const char *path, bool keep, gem_figure **figure);

void gem_figure_number(gem_figure *figure, const char *name, double value);
void gem_figure_text(gem_figure *figure, const char *name, const char *text);

/* An array of `count` texts, and then each of them. `index` counts from 0 here, from 1 in gnuplot.
 */
void gem_figure_array(gem_figure *figure, const char *name, size_t count);
void gem_figure_element(gem_figure *figure, const char *name, size_t index, const char *text);

/* For rows of numbers. Two blank lines start the next of gnuplot's `index` blocks. */
FILE *gem_figure_data(gem_figure *figure);

/* Runs plots/`script`.gp on a canvas of this many pixels, and puts the figure in its place. */
gem_status gem_figure_draw(gem_figure *figure, const char *script, unsigned width, unsigned height);

/* The bytes of a figure that was drawn. The caller unmaps them. */
gem_status gem_figure_map(gem_figure *figure, gem_mapping *picture);

void gem_figure_close(gem_figure *figure);

#endif
