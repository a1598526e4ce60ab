/* Shapes of a plasma's emissivity, as formulas (docs/generator.md). The generator integrates them,
 * and a reconstruction can be held against them. */
#ifndef GEM_PLASMA_EMISSIVITY_H
#define GEM_PLASMA_EMISSIVITY_H

#include "plasma/sight.h"

/* Each of these is in arbitrary units, and is 0 from rho = 1 on. */
double gem_emissivity_at(gem_emissivity_shape shape, gem_plasma_point at);

/* A Gaussian about the axis, where it is 1. `width` is its sigma, in rho. */
double gem_emissivity_of_influx(double width, gem_plasma_point at);

/* The share of a sawtooth's swing that the emissivity follows here: 1 on the axis, and below 0
 * beyond rho = `radius`. Its integral over the plane is 0, as a crash only moves heat outwards. */
double gem_emissivity_swing(double radius, gem_plasma_point at);

#endif
