#include "plasma/emissivity.h"

#include <math.h>

static double rho_squared(gem_plasma_point at) {
    return at.x * at.x + at.z * at.z;
}

double gem_emissivity_at(gem_emissivity_shape shape, gem_plasma_point at) {
    const double square = rho_squared(at);
    if (square >= 1)
        return 0;
    if (shape == GEM_PEAKED)
        return (1 - square) * exp(-square / 0.25);
    const double off_ring = sqrt(square) - 0.45;
    const double ring = (1 - square) * exp(-off_ring * off_ring / 0.08);
    /* Centrifugal force moves heavy ions outboard. */
    return shape == GEM_CRESCENT ? ring * (1 + 0.7 * at.x) : ring;
}

double gem_emissivity_of_influx(double width, gem_plasma_point at) {
    const double square = rho_squared(at);
    return square < 1 ? exp(-square / (2 * width * width)) : 0;
}

double gem_emissivity_swing(double radius, gem_plasma_point at) {
    const double square = rho_squared(at) / (radius * radius);
    return (1 - square) * exp(-square);
}
