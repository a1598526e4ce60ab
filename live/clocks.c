#include "live/clocks.h"

#include "api/push.h"
#include "base/trace.h"

static const gem_card *end_of_cards(const gem_intake *self) {
    return self->cards + self->inbox->cards;
}

static gem_message *head_of(const gem_card *card) {
    return (gem_message *)card->waiting.first;
}

static bool ends_data(const gem_message *message) {
    return message->header.flags & GEM_WIRE_END;
}

/* The next message of the same sender, unless the data end here. */
static gem_message *sequel(const gem_message *message) {
    gem_message *next = (gem_message *)message->item.next;
    return next && !ends_data(message) && next->header.epoch == message->header.epoch ? next : NULL;
}

static bool is_far_ahead(const gem_intake *self, uint64_t tick, uint64_t of) {
    return tick > of && tick - of > self->quiet_ticks;
}

static bool are_too_many_slices(const gem_intake *self, uint64_t from, uint64_t to) {
    return to > from && (to - from) / self->time_width > self->patience.leap_slices;
}

static bool can_wait(const gem_intake *self, const gem_message *message) {
    return !self->is_closed && !self->is_full &&
           gem_now_ns() - message->arrived_ns < self->patience.quiet_ns;
}

/* Whether the card has sent a clock that is at most `slack` before this one; or else, if `or_ends`,
 * its end. */
static bool reaches(const gem_card *card, uint64_t clock, uint64_t slack, bool or_ends) {
    const uint64_t least = clock - GEM_MIN(clock, slack);
    if (card->own_clock >= least || (or_ends && card->current && ends_data(card->current)))
        return true;
    for (const gem_message *message = head_of(card); message;
         message = (const gem_message *)message->item.next)
        if ((or_ends && ends_data(message)) || message->header.clock >= least)
            return true;
    return false;
}

/* ---- What a card's own messages say ---- */

static uint64_t last_time(gem_message *message) {
    return message->events
               ? GEM_MIN(gem_message_time(message, message->events - 1), message->header.clock)
               : message->header.clock;
}

static bool is_refuted_by(const gem_intake *self, const gem_message *message, gem_message *later) {
    return later->header.clock < message->header.clock ||
           is_far_ahead(self, message->header.clock, last_time(later));
}

/* Where several cards all went there, a lower clock further on is a reset, and no correction. */
static bool is_refuted(const gem_intake *self, const gem_message *message) {
    bool is_shared = self->inbox->cards > 1;
    for (const gem_card *card = self->cards; card < end_of_cards(self); card++)
        is_shared = is_shared && reaches(card, message->header.clock, self->quiet_ticks, false);
    for (gem_message *later = sequel(message); later; later = is_shared ? NULL : sequel(later))
        if (is_refuted_by(self, message, later))
            return true;
    return false;
}

static bool is_followed_up(const gem_intake *self, const gem_message *message) {
    return ends_data(message) ? message->events > 0 : sequel(message) && !is_refuted(self, message);
}

static bool is_followed_to_the_end(const gem_message *message) {
    while (sequel(message))
        message = sequel(message);
    return ends_data(message);
}

gem_ticks gem_clocks_allowed(const gem_intake *intake, const gem_message *message) {
    const uint64_t clock = gem_live_clock(intake->live, message->header.card);
    return (gem_ticks){GEM_MAX(clock, intake->cards[message->header.card].floor),
                       message->header.clock};
}

/* An open axis starts with the first event that is kept, which need not be the first that came. */
static bool completes_too_many_slices(const gem_intake *self, gem_message *message) {
    const uint64_t clock = gem_live_clock(self->live, message->header.card);
    uint64_t from = self->earliest;
    if (!self->start_is_given && message->events && clock < from) {
        const gem_ticks allowed = gem_clocks_allowed(self, message);
        const uint64_t kept =
            gem_clean_start(gem_message_span(message), allowed, self->inbox->channel_limit);
        from = GEM_MIN(from, GEM_MIN(kept, gem_message_start(message)));
    }
    from = GEM_MAX(from, clock);
    return are_too_many_slices(self, from, GEM_MAX(self->furthest, message->header.clock));
}

/* A sender that starts anew in mid-pulse may be sending the same again, which does no harm. */
static bool goes_back(const gem_intake *self, const gem_card *card, gem_message *message) {
    if (card->has_ended || message->header.epoch != card->epoch)
        return (card->has_ended || self->splits_pulses) &&
               gem_message_start(message) < card->own_clock;
    const gem_message *next = sequel(message);
    return message->header.clock < card->own_clock &&
           (next ? next->header.clock < card->own_clock : ends_data(message) && message->events);
}

/* A sender asks for its last receipt again with such a message. */
static bool only_repeats_end(const gem_card *card, const gem_message *message) {
    return ends_data(message) && !message->events && !*message->refusal &&
           message->header.epoch == card->epoch;
}

/* Whether the card's next message belongs to another pulse, as far as the card alone can tell. */
static bool leaves_axis(const gem_intake *self, const gem_card *card) {
    gem_message *message = head_of(card);
    if (!self->has_begun || !message || card->current || only_repeats_end(card, message))
        return false;
    if ((self->splits_pulses && card->has_ended) || goes_back(self, card, message))
        return true;
    const uint64_t start = gem_message_start(message);
    const bool goes_far = are_too_many_slices(self, self->furthest, start) ||
                          (self->splits_pulses && is_far_ahead(self, start, self->furthest));
    return goes_far && is_followed_up(self, message);
}

/* How many events come before the first stretch that is long and empty; SIZE_MAX if there is none.
 * Events that lead up to a clock vouch for it. */
static size_t events_before_jump(const gem_intake *self, gem_message *message) {
    uint64_t reached = self->furthest;
    for (size_t i = 0; i < message->events; i++) {
        const uint64_t time = GEM_MIN(gem_message_time(message, i), message->header.clock);
        if (is_far_ahead(self, time, reached))
            return i;
        reached = GEM_MAX(reached, time);
    }
    return !ends_data(message) && is_far_ahead(self, message->header.clock, reached)
               ? message->events
               : SIZE_MAX;
}

/* ---- What the other cards say ---- */

static bool are_others_awaited(const gem_intake *self, const gem_card *card) {
    for (const gem_card *other = self->cards; other < end_of_cards(self); other++)
        if (other != card && other->is_awaited)
            return true;
    return false;
}

/* The cards that slices wait for must agree, or after a silence all of them. A card that goes on
 * by itself has no witness. */
static bool is_confirmed(const gem_intake *self, const gem_card *card, uint64_t clock) {
    const bool has_company = are_others_awaited(self, card);
    if (!has_company && (card->is_awaited || card->is_doubted))
        return false;
    for (const gem_card *other = self->cards; other < end_of_cards(self); other++)
        if (other != card && (other->is_awaited || !has_company) &&
            !reaches(other, clock, self->quiet_ticks, true))
            return false;
    return true;
}

/* ---- Verdicts ---- */

static gem_verdict judge_jump(gem_intake *self, gem_card *card, gem_message *message) {
    if (is_refuted(self, message))
        return GEM_CLOCK_REFUTED;
    if (is_confirmed(self, card, message->header.clock))
        return GEM_CLOCK_BELIEVED;
    const size_t harmless = events_before_jump(self, message);
    if (harmless == SIZE_MAX)
        return GEM_CLOCK_BELIEVED;
    const bool has_company = are_others_awaited(self, card);
    if (can_wait(self, message) &&
        (has_company ? card->is_awaited : !is_followed_to_the_end(message))) {
        card->silence_ns = 0;
        return GEM_CLOCK_AWAITED;
    }
    if (!has_company)
        return GEM_CLOCK_BELIEVED;
    if (harmless && gem_message_split(&card->waiting, harmless))
        return GEM_CLOCK_BELIEVED;
    if (card->is_awaited)
        gem_intake_give_up(self, card, GEM_LEAP, "its clock is far ahead of the other cards'");
    card->is_doubted = !card->has_ended;
    return card->must_yield ? GEM_CLOCK_UNCONFIRMED : GEM_CLOCK_AWAITED;
}

/* A step far longer than the card's last, though shorter than --timeout, gets a brief hearing: the
 * card's next messages may go on from where it was. */
static gem_verdict judge_step(const gem_intake *self, const gem_card *card, gem_message *message) {
    enum { LONGER = 8, HEARING_NS = GEM_NS_PER_S / 10 };
    const uint64_t clock = message->header.clock, step = clock - card->own_clock;
    if (!card->last_step || clock < card->own_clock || message->header.epoch != card->epoch ||
        step / LONGER <= card->last_step || step / 2 < self->time_width)
        return GEM_CLOCK_BELIEVED;
    for (gem_message *later = sequel(message); later && later->header.clock >= card->own_clock;
         later = sequel(later))
        if (later->header.clock < clock || last_time(later) < clock - step / 2)
            return GEM_CLOCK_REFUTED;
    bool is_shared = self->inbox->cards > 1;
    for (const gem_card *other = self->cards; other < end_of_cards(self); other++)
        is_shared = is_shared && reaches(other, clock, step / 2, true);
    return !is_shared && can_wait(self, message) && !is_followed_to_the_end(message) &&
                   gem_now_ns() - message->arrived_ns < HEARING_NS
               ? GEM_CLOCK_AWAITED
               : GEM_CLOCK_BELIEVED;
}

gem_verdict gem_clocks_judge(gem_intake *intake, gem_card *card) {
    gem_message *message = head_of(card);
    const bool jumps = is_far_ahead(intake, message->header.clock, intake->furthest);
    const bool is_too_far = completes_too_many_slices(intake, message);
    const bool steps_back = card->is_known && message->header.epoch == card->epoch &&
                            message->header.clock < card->own_clock;
    if (leaves_axis(intake, card)) {
        if (card->is_awaited)
            gem_intake_give_up(intake, card, GEM_LEAP, "its clock has left the time axis");
        /* By the arrival of what is being analysed, so that a backlog is not taken for dissent. */
        const bool others_went_on =
            intake->arrived_ns > message->arrived_ns &&
            intake->arrived_ns - message->arrived_ns > intake->patience.quiet_ns;
        if (!card->must_yield && !(others_went_on && are_others_awaited(intake, card)))
            return GEM_CLOCK_AWAITED;
        card->may_repeat |= goes_back(intake, card, message);
    } else if ((jumps || is_too_far || steps_back) && !message->item.next && !ends_data(message) &&
               can_wait(intake, message)) {
        return GEM_CLOCK_AWAITED;
    }
    if (is_too_far)
        return GEM_CLOCK_TOO_FAR;
    const gem_verdict verdict = judge_step(intake, card, message);
    return jumps && verdict != GEM_CLOCK_REFUTED ? judge_jump(intake, card, message) : verdict;
}

bool gem_clocks_place_axis(gem_intake *intake) {
    gem_message *earliest = NULL;
    bool have_all_spoken = true;
    for (gem_card *card = intake->cards; card < end_of_cards(intake); card++) {
        while (intake->pulse && head_of(card) && only_repeats_end(card, head_of(card))) {
            card->next_sequence = head_of(card)->header.sequence + 1;
            gem_inbox_release(intake->inbox, gem_items_pop(&card->waiting));
        }
        gem_message *message = head_of(card);
        have_all_spoken &= message != NULL;
        if (message && (!earliest || gem_message_start(message) < gem_message_start(earliest)))
            earliest = message;
    }
    if (!earliest || !intake->start_is_given)
        return true;
    const uint64_t start = gem_message_start(earliest);
    if (!are_too_many_slices(intake, intake->earliest, start) &&
        !(intake->pulse && is_far_ahead(intake, start, intake->earliest)))
        return true;
    if (!(have_all_spoken && (earliest->item.next || ends_data(earliest))) &&
        can_wait(intake, earliest))
        return false;
    if (is_followed_up(intake, earliest)) {
        intake->earliest = intake->furthest =
            start - (start - intake->earliest) % intake->time_width;
        gem_live_start_at(intake->live, intake->earliest);
    }
    return true;
}

bool gem_clocks_end_pulse(const gem_intake *intake) {
    bool is_left = intake->splits_pulses;
    for (const gem_card *card = intake->cards; card < end_of_cards(intake); card++) {
        if (card->is_awaited || card->current)
            return false;
        const gem_message *message = head_of(card);
        if (leaves_axis(intake, card))
            is_left = true;
        else if (message && !is_far_ahead(intake, intake->furthest, message->header.clock))
            return false;
    }
    return intake->has_begun && is_left;
}
