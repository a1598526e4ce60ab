#include "live/intake.h"

#include <inttypes.h>

#include "api/push.h"
#include "base/trace.h"
#include "live/admission.h"

static uint64_t to_ticks(uint64_t nanoseconds, const gem_config *config) {
    const double ticks =
        (double)nanoseconds * gem_decimal_to_double(config->dataset.clock_hz) / GEM_NS_PER_S;
    return ticks < 0x1p64 ? (uint64_t)ticks : UINT64_MAX;
}

void gem_intake_start(gem_intake *intake, gem_live *live, const gem_config *config) {
    intake->pulse += intake->live != NULL;
    intake->live = live;
    intake->has_begun = false;
    intake->is_busy = true; /* its first messages may be waiting */
    intake->furthest = 0;
    gem_incidents_clear_marks(intake->incidents);
    intake->time_width = config->histogram.time_width;
    intake->quiet_ticks = to_ticks(intake->patience.quiet_ns, config);
    intake->hold_ticks = to_ticks(intake->patience.hold_ns, config);
    intake->start_is_given = config->histogram.time_start.given;
    intake->earliest = intake->start_is_given ? config->histogram.time_start.value : UINT64_MAX;
    for (gem_card *card = intake->cards; card < intake->cards + intake->inbox->cards; card++)
        *card = (gem_card){.waiting = card->waiting,
                           .epoch = card->epoch,
                           .next_sequence = card->next_sequence,
                           .messages = card->messages,
                           .bytes = card->bytes,
                           .cut_at = card->has_ended ? 0 : card->own_clock,
                           .absence = GEM_QUIET};
}

static void collect(gem_intake *self, uint64_t wait_ns) {
    gem_delivery delivery = gem_queue_take(&self->inbox->queue, wait_ns);
    self->is_full = delivery.is_full;
    self->is_closed = delivery.has_ended;
    for (gem_message *message; (message = gem_items_pop(&delivery.items));) {
        if (message->has_card) {
            gem_card *card = &self->cards[message->header.card];
            card->messages++;
            card->bytes += message->events * gem_record_bytes(message->record);
            gem_items_append(&card->waiting, &message->item);
            continue;
        }
        gem_incident_report(self->incidents, message->fault, message->dropped_events,
                            "dropped a message: %s", message->refusal);
        gem_incident_mark(self->incidents, message->fault, (gem_ticks){0, 0});
        gem_inbox_release(self->inbox, message);
        self->is_full = false;
    }
}

/* Lets go of the messages that have nothing more to give. */
static void retire_messages(gem_intake *self) {
    for (size_t c = 0; c < self->inbox->cards; c++) {
        gem_card *card = &self->cards[c];
        const gem_piece *piece = &self->pieces[c];
        if (!card->current || piece->size || piece->clock > gem_live_clock(self->live, c))
            continue;
        card->has_ended = card->current->header.flags & GEM_WIRE_END;
        card->is_awaited &= !card->has_ended;
        gem_inbox_release(self->inbox, card->current);
        card->current = NULL;
    }
}

void gem_intake_give_up(gem_intake *intake, gem_card *card, gem_incident kind, const char *reason) {
    const size_t c = (size_t)(card - intake->cards);
    const uint64_t clock = gem_live_clock(intake->live, c);
    card->is_awaited = false;
    card->absence = kind;
    intake->is_busy = true;
    if (card->has_ended)
        return;
    gem_incident_report(intake->incidents, kind, 0, "card %zu is left at tick %" PRIu64 ": %s", c,
                        clock, reason);
    gem_incident_mark(intake->incidents, kind, (gem_ticks){clock, clock});
}

static uint64_t slowest_awaited_clock(const gem_intake *self) {
    uint64_t slowest = UINT64_MAX;
    for (size_t c = 0; c < self->inbox->cards; c++)
        if (self->cards[c].is_awaited)
            slowest = GEM_MIN(slowest, gem_live_clock(self->live, c));
    return slowest;
}

/* Messages that wait for a doubtful clock to be confirmed go before a healthy card does. */
static bool make_room(gem_intake *self) {
    bool has_asked = false;
    for (gem_card *card = self->cards; card < self->cards + self->inbox->cards; card++)
        if (!card->is_awaited && !card->current && card->waiting.first)
            has_asked = self->is_busy = card->must_yield = true;
    return has_asked;
}

/* A long step means that this thread was held up, which is no fault of the cards. */
static void watch_cards(gem_intake *self) {
    const uint64_t now = gem_now_ns(), slowest = slowest_awaited_clock(self);
    const uint64_t step = GEM_MIN(now - self->watched_ns, (uint64_t)50 * GEM_NS_PER_MS);
    const bool is_stuck = self->is_full && !self->is_busy && !make_room(self);
    self->watched_ns = now;
    for (size_t c = 0; c < self->inbox->cards; c++) {
        gem_card *card = &self->cards[c];
        if (!card->is_awaited || card->current)
            continue;
        card->silence_ns += step;
        if (card->silence_ns > self->patience.quiet_ns)
            gem_intake_give_up(self, card, GEM_QUIET, "it has not moved on within --timeout");
        else if (self->is_closed && !card->waiting.first)
            gem_intake_give_up(self, card, GEM_STOPPED, "the server is stopping");
        else if (is_stuck && gem_live_clock(self->live, c) == slowest)
            gem_intake_give_up(self, card, GEM_OVERRUN, "the others are a whole --queue ahead");
    }
}

/* Chooses the pieces that move the slowest clock on, and says whether there are any. */
static bool choose_round(gem_intake *self, gem_piece *round) {
    const uint64_t slowest = slowest_awaited_clock(self);
    uint64_t horizon = self->furthest;
    bool is_blocked = false, is_useful = false;
    for (size_t c = 0; c < self->inbox->cards; c++) {
        const gem_card *card = &self->cards[c];
        const uint64_t clock = gem_live_clock(self->live, c);
        if (card->is_awaited) {
            horizon = GEM_MIN(horizon, card->current ? self->pieces[c].clock : clock);
            is_blocked |= !card->current && clock == slowest;
        }
    }
    for (size_t c = 0; c < self->inbox->cards; c++) {
        const gem_card *card = &self->cards[c];
        const uint64_t clock = gem_live_clock(self->live, c);
        round[c] = (gem_piece){0};
        if (card->current && (clock < horizon || (clock <= slowest && !is_blocked))) {
            round[c] = self->pieces[c];
            self->arrived_ns = GEM_MAX(self->arrived_ns, card->current->arrived_ns);
        } else if (!card->is_awaited && clock < horizon) {
            round[c].clock = horizon;
            if (!card->has_ended)
                gem_incident_mark(self->incidents, card->absence, (gem_ticks){clock, horizon - 1});
        }
        is_useful |= round[c].size || round[c].clock;
    }
    return is_useful;
}

static gem_status shut_old_pack(gem_intake *self) {
    gem_ticks pack;
    if (!gem_live_open_pack(self->live, &pack.first, &pack.last) ||
        pack.last - pack.first <= (gem_u128)self->time_width + self->hold_ticks)
        return GEM_OK;
    gem_incident_report(self->incidents, GEM_FORCED_PACK, 0,
                        "the pack from tick %" PRIu64 " to %" PRIu64
                        " has held slices back past --max-hold; is a channel hot?",
                        pack.first, pack.last);
    gem_incident_mark(self->incidents, GEM_FORCED_PACK, pack);
    return gem_live_shut_pack(self->live);
}

/* No clock can be advanced to the last tick of all, so a card that blocks there would for ever. */
static void drop_what_cannot_move(gem_intake *self) {
    for (size_t c = 0; c < self->inbox->cards; c++)
        if (gem_live_clock(self->live, c) < GEM_HIGHEST_CLOCK)
            return;
    for (size_t c = 0; c < self->inbox->cards; c++)
        if (self->pieces[c].size && gem_live_clock(self->live, c) > GEM_HIGHEST_CLOCK) {
            gem_incident_report(self->incidents, GEM_OVERRUN,
                                self->pieces[c].size /
                                    gem_record_bytes(self->cards[c].current->record),
                                "card %zu has more events on the last tick than a buffer holds", c);
            gem_incident_mark(self->incidents, GEM_OVERRUN, (gem_ticks){UINT64_MAX, UINT64_MAX});
            self->pieces[c].size = 0;
        }
}

static gem_status feed_round(gem_intake *self) {
    gem_piece round[GEM_MAX_STREAMS];
    bool is_fed[GEM_MAX_STREAMS];
    const size_t cards = self->inbox->cards;
    /* Until a clock is believed, the time axis may move again, and a clock would fix it. */
    if (!self->has_begun || !choose_round(self, round))
        return GEM_OK;
    for (size_t c = 0; c < cards; c++)
        is_fed[c] = round[c].size;
    const gem_status status = gem_live_push_all(self->live, round);
    if (status != GEM_OK && status != GEM_WOULD_BLOCK)
        return status;
    for (size_t c = 0; c < cards; c++)
        if (is_fed[c])
            self->pieces[c] = (gem_piece){round[c].bytes, round[c].size, self->pieces[c].clock};
    if (status == GEM_WOULD_BLOCK)
        drop_what_cannot_move(self);
    self->is_busy = true;
    retire_messages(self);
    return shut_old_pack(self);
}

gem_status gem_intake_step(gem_intake *intake, uint64_t wait_ns) {
    collect(intake, intake->is_busy ? 0 : wait_ns);
    intake->is_busy = false;
    gem_admit_messages(intake);
    retire_messages(intake);
    GEM_TRY(feed_round(intake));
    watch_cards(intake);
    return GEM_OK;
}

bool gem_intake_cards_have_ended(const gem_intake *intake) {
    for (size_t c = 0; c < intake->inbox->cards; c++)
        if (!intake->cards[c].has_ended)
            return false;
    return true;
}

bool gem_intake_is_drained(const gem_intake *intake) {
    return intake->is_closed && !intake->is_busy;
}

gem_status gem_intake_finish(gem_intake *intake) {
    for (size_t c = 0; c < intake->inbox->cards && intake->has_begun; c++)
        if (!intake->cards[c].has_ended)
            gem_incident_mark(intake->incidents, intake->cards[c].absence,
                              (gem_ticks){gem_live_clock(intake->live, c), UINT64_MAX});
    intake->arrived_ns = gem_now_ns();
    return gem_live_finish(intake->live);
}

void gem_intake_close(gem_intake *intake) {
    for (gem_card *card = intake->cards; card < intake->cards + GEM_MAX_STREAMS; card++) {
        if (card->current)
            gem_inbox_release(intake->inbox, card->current);
        for (gem_message *message; (message = gem_items_pop(&card->waiting));)
            gem_inbox_release(intake->inbox, message);
    }
}
