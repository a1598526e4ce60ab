/* What the project's own tools may know of an analyser, beyond the public API. */
#ifndef GEM_KERNELS_ANALYSER_H
#define GEM_KERNELS_ANALYSER_H

#include "core/calibration.h"

/* With every `auto` axis fitted. */
const gem_rule *gem_analyser_rule(const gem_analyser *analyser);

const gem_input *gem_analyser_input(const gem_analyser *analyser);

#endif
