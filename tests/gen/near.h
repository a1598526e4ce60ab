/* Assertions for figures that vary by chance. */
#ifndef GEM_TESTS_GEN_NEAR_H
#define GEM_TESTS_GEN_NEAR_H

#include <math.h>

#include "tests/support/support.h"

#define assert_near(value, expected, tolerance)                                                    \
    (fabs((value) - (expected)) <= (tolerance)                                                     \
         ? (void)0                                                                                 \
         : stop_test("%s is %g, not %g", #value, (double)(value), (double)(expected)))

/* Within five standard errors of a Poisson count. */
#define assert_count(count, expected) assert_near((double)(count), expected, 5 * sqrt(expected))

#endif
