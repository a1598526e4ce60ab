/* The form of gem_analyser_list_clusters that the program's files are written through. */
#ifndef GEM_API_LISTING_H
#define GEM_API_LISTING_H

#include "core/rows.h"

gem_status gem_analyser_list_into(const gem_analyser *analyser, const gem_row_sink *sink);

#endif
