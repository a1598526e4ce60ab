/* The checks that a message passes on its way from its card's line to the analysis. */
#ifndef GEM_LIVE_ADMISSION_H
#define GEM_LIVE_ADMISSION_H

#include "live/intake.h"

/* Gives each card that has no current message its next one, cleaned, as its piece. */
void gem_admit_messages(gem_intake *intake);

#endif
