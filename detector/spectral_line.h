/* Tells whether a spectrum has one dominant line, and where. */
#ifndef GEM_DETECTOR_SPECTRAL_LINE_H
#define GEM_DETECTOR_SPECTRAL_LINE_H

#include <stdbool.h>

#include "gemsxr.h"

/* Charges count in units of what the line leaves on one strip, so a cluster's is a few of them. */
enum { GEM_LINE_BINS_A_UNIT = 128, GEM_LINE_BINS = 64 * GEM_LINE_BINS_A_UNIT };

/* It starts zeroed. */
typedef struct gem_line_search {
    double clusters[GEM_LINE_BINS], charges[GEM_LINE_BINS]; /* each bin's count and sum */
    double likely_clusters, likely_charges;
} gem_line_search;

/* The search starts from the mean charge of the clusters that are likely to be in the line. */
void gem_line_search_add(gem_line_search *search, double charge, bool is_likely);

/* Gives the line's mean charge, or fails if the spectrum does not fall away on both sides of it. */
gem_status gem_line_search_finish(const gem_line_search *search, double *charge);

#endif
