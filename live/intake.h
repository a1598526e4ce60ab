/* From the inbox to the analysis. Each card's messages wait in a line of their own, and go in, one
 * a card, when the cards furthest behind all have one; so messages that cover the same time are
 * analysed together, where they lie. A card that fails is not waited for, and its clock is carried
 * along with the others'. */
#ifndef GEM_LIVE_INTAKE_H
#define GEM_LIVE_INTAKE_H

#include "core/config.h"
#include "core/record.h"
#include "live/inbox.h"

/* One more would end a stream for good. */
#define GEM_HIGHEST_CLOCK (GEM_END_OF_STREAM - 1)

typedef struct gem_patience {
    uint64_t quiet_ns;    /* with a card whose clock stands still */
    uint64_t hold_ns;     /* with a pack that holds a slice back, by the cards' clock */
    uint64_t leap_slices; /* the most that one message may complete */
} gem_patience;

typedef struct gem_card {
    gem_items waiting;
    uint64_t epoch, next_sequence;
    uint64_t messages, bytes; /* that have arrived */
    uint64_t cut_at;          /* its last clock in the pulse before, unless its data had ended */

    /* The rest begins anew with each pulse. */
    gem_message *current;  /* admitted; the card's piece is what is left of it */
    uint64_t own_clock;    /* the last that it sent and that was believed */
    uint64_t last_step;    /* by which that clock last moved on */
    uint64_t after_latest; /* the tick after its latest event */
    uint64_t floor;        /* the same, of its earlier senders */
    uint8_t latest_record[GEM_MOST_RECORD_BYTES];
    uint32_t first_channel;
    bool is_known, is_awaited, has_ended;
    bool is_doubted;      /* the other cards went on without reaching its next message */
    bool lacks_events;    /* up to its next message, because of `lack` */
    bool may_repeat;      /* its next message has a new sender, or a clock that went back */
    bool repeats;         /* it went back before its latest event, and has not passed that again */
    bool has_new_sender;  /* which alone may send the same events again */
    bool must_yield;      /* the queue is full of what it was allowed to hold back */
    gem_incident absence; /* why it is not awaited, unless it has ended */
    gem_incident lack;
    uint64_t silence_ns;
} gem_card;

typedef struct gem_intake {
    gem_inbox *inbox;
    gem_incidents *incidents;
    gem_patience patience;
    unsigned threads;
    bool splits_pulses; /* even where the next would fit on the same time axis */

    gem_live *live;
    uint64_t pulse; /* from 0 */
    uint64_t time_width, quiet_ticks, hold_ticks;
    bool start_is_given, has_begun;
    uint64_t earliest, furthest; /* the time axis's start so far, and the highest clock admitted */
    uint64_t watched_ns;
    uint64_t arrived_ns; /* of the latest message that the analysis has been given */
    bool is_busy, is_full, is_closed;
    gem_card cards[GEM_MAX_STREAMS];
    gem_piece pieces[GEM_MAX_STREAMS];
} gem_intake;

/* Begins a pulse, with an analysis of its own. The intake starts zeroed but for its first five
 * fields. */
void gem_intake_start(gem_intake *intake, gem_live *live, const gem_config *config);

/* From now on, slices are made without the card, and flagged with `kind`. */
void gem_intake_give_up(gem_intake *intake, gem_card *card, gem_incident kind, const char *reason);

/* Analyses one round of messages, or waits up to `wait_ns` for more. */
gem_status gem_intake_step(gem_intake *intake, uint64_t wait_ns);

bool gem_intake_cards_have_ended(const gem_intake *intake);

/* Whether the inbox has stopped, and all that it gave is analysed. */
bool gem_intake_is_drained(const gem_intake *intake);

/* Hands over the pulse's remaining slices. */
gem_status gem_intake_finish(gem_intake *intake);

void gem_intake_close(gem_intake *intake);

#endif
