/* What the project's own tools may do with an analyser, beyond the public API. */
#ifndef GEM_API_ANALYSER_H
#define GEM_API_ANALYSER_H

#include "core/histogram.h"
#include "core/rows.h"

/* The form of gem_analyser_list_clusters that the program's files are written through. */
gem_status gem_analyser_list_into(const gem_analyser *analyser, const gem_row_sink *sink);

/* Those of gem_result_warning, by their kind. */
const gem_warnings *gem_result_warnings(const gem_result *result);

#endif
