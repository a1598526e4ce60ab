/* A condition on one column of a table, as --where gives it. */
#ifndef GEM_IO_FILTER_H
#define GEM_IO_FILTER_H

#include "base/table.h"

typedef struct gem_filter {
    const char *column, *value;
    unsigned passing; /* a bit each for cells below, equal to and above the value */
    bool is_number;
    gem_signed_decimal number;
} gem_filter;

/* "plane=0", "kind!=noise" or "charge>=1". The filter points into `text`, which it changes. */
gem_status gem_filter_parse(char *text, gem_filter *filter);

/* Numbers are compared by value, and text in any letter case. Testing text against a bound fails.
 * `is_no_number` is set if the filter's value is a number and the cell is not. */
gem_status gem_filter_test(const gem_filter *filter, const gem_cell *cell, bool *passes,
                           bool *is_no_number);

#endif
