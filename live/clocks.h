/* Whether to believe a card's clock. One that is wrong would make all that follows late, so a
 * message whose clock is surprising waits in its line until the card's next messages and the other
 * cards have borne it out. When all cards leave the time axis together, a new pulse begins. */
#ifndef GEM_LIVE_CLOCKS_H
#define GEM_LIVE_CLOCKS_H

#include "live/clean.h"
#include "live/intake.h"

typedef enum gem_verdict {
    GEM_CLOCK_BELIEVED,
    GEM_CLOCK_AWAITED, /* the message stays in its line */
    GEM_CLOCK_REFUTED,
    GEM_CLOCK_TOO_FAR,    /* by --max-leap */
    GEM_CLOCK_UNCONFIRMED /* and the queue has no room to wait any longer */
} gem_verdict;

/* Judges the first message in the card's line. It may give up on the card, or put the message's
 * harmless part before it. */
gem_verdict gem_clocks_judge(gem_intake *intake, gem_card *card);

/* The ticks that a message's events may have, for gem_clean. */
gem_ticks gem_clocks_allowed(const gem_intake *intake, const gem_message *message);

/* Before a pulse's first message: moves the start of the time axis up to the cards' clocks, if
 * those are far beyond it. Returns false while it waits to hear more. */
bool gem_clocks_place_axis(gem_intake *intake);

/* Whether no card has anything more for this time axis. */
bool gem_clocks_end_pulse(const gem_intake *intake);

#endif
