/* Tomography as a Gaussian process: the image is the most likely one that gives the counts, under a
 * prior that expects smoothness along the flux surfaces. docs/tomography.md has the method.
 *
 * All that does not depend on the counts is computed beforehand, so a frame takes only a few
 * products of a matrix with a vector. */
#ifndef GEM_PLASMA_SOLVER_H
#define GEM_PLASMA_SOLVER_H

#include "plasma/pixels.h"

typedef struct gem_solver gem_solver;

/* All arrays of these functions have an item for each line of `sight`. At first, all are in use. */
gem_status gem_solver_open(const gem_sight *sight, const gem_config *config, gem_solver **solver);

const gem_pixels *gem_solver_pixels(const gem_solver *solver);

/* Leaves out the other lines. That takes some 20 ms, unless they are the same as before. */
void gem_solver_use(gem_solver *self, const bool *is_used);

/* The frame lasts until the next call. */
const gem_frame *gem_solver_solve(gem_solver *self, const double *counts);

/* The last frame's core emission is the sum of its counts times these weights. With other counts,
 * they give what the same smoothing would make of those. */
void gem_solver_weigh_core(gem_solver *self, double *weights);

void gem_solver_close(gem_solver *self);

#endif
