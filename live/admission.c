#include "live/admission.h"

#include <inttypes.h>
#include <string.h>

#include "api/push.h"
#include "base/pool.h"
#include "live/clean.h"
#include "live/clocks.h"

static uint64_t clock_of(const gem_intake *self, const gem_message *message) {
    return gem_live_clock(self->live, message->header.card);
}

/* From the card's clock to just before `end`. */
static void mark_until(gem_intake *self, gem_incident kind, const gem_message *message,
                       uint64_t end) {
    gem_incident_mark(self->incidents, kind, (gem_ticks){clock_of(self, message), end - (end > 0)});
}

static void drop_records(gem_intake *self, gem_incident kind, gem_message *message,
                         const char *reason) {
    gem_incident_report(self->incidents, kind, message->events + message->dropped_events,
                        "card %" PRIu32 ": dropped message %" PRIu64 ": %s", message->header.card,
                        message->header.sequence, reason);
    mark_until(self, kind, message, message->header.clock);
    message->events = message->dropped_events = 0;
}

static void drop_for_clock(gem_intake *self, gem_message *message, gem_verdict verdict) {
    static const char *const faults[] = {
        [GEM_CLOCK_REFUTED] = "far ahead of the next one's",
        [GEM_CLOCK_TOO_FAR] = "more than --max-leap slices on; is histogram.time_start right?",
        [GEM_CLOCK_UNCONFIRMED] = "far ahead of the other cards'"};
    char reason[160];
    snprintf(reason, sizeof reason, "its clock, %" PRIu64 ", is %s", message->header.clock,
             faults[verdict]);
    message->header.clock = 0;
    drop_records(self, GEM_LEAP, message, reason);
}

/* Where a message's clock or times were wrong, its events belonged somewhere before the card's next
 * message. */
static void note_lack(gem_intake *self, gem_card *card, gem_incident kind) {
    card->lacks_events = true;
    card->lack = kind;
    if (card->current->header.flags & GEM_WIRE_END)
        mark_until(self, kind, card->current, UINT64_MAX);
}

/* If all of a message's events are late, the card's clock was ahead, and the messages behind this
 * one will be late too. Slices do not wait for those, so they are flagged in advance. */
static void flag_coming_lateness(gem_intake *self, const gem_card *card, gem_message *message,
                                 uint64_t end) {
    const uint64_t clock = clock_of(self, message);
    if (!card->has_ended && message->header.epoch == card->epoch && message->events &&
        gem_message_time(message, message->events - 1) < clock)
        gem_incident_mark(self->incidents, GEM_LATE,
                          (gem_ticks){gem_message_start(message), GEM_MAX(clock, end) - 1});
}

/* A sender that goes on after a silence has left the first slices' events in the last pulse. */
static void flag_cut_by_pulse(gem_intake *self, gem_card *card, gem_message *message) {
    if (message->header.epoch == card->epoch && card->cut_at > self->earliest &&
        card->cut_at <= gem_message_start(message))
        gem_incident_mark(self->incidents, GEM_QUIET, (gem_ticks){0, card->cut_at - 1});
    card->cut_at = 0;
}

static void flag_lack(gem_intake *self, gem_card *card, gem_message *message) {
    const uint64_t clock = message->header.clock;
    if (card->lacks_events)
        mark_until(self, card->lack, message, gem_message_start(message));
    card->lacks_events = false;
    if (message->events && gem_message_time(message, message->events - 1) > clock)
        note_lack(self, card, GEM_UNSORTED);
    else if (message->events && clock < clock_of(self, message))
        note_lack(self, card, GEM_LATE);
}

static void check_sequence(gem_intake *self, gem_card *card, gem_message *message) {
    const gem_wire_header *header = &message->header;
    const uint64_t start = gem_message_start(message);
    if (card->is_known && header->epoch != card->epoch) {
        gem_incident_report(self->incidents, GEM_RESTART, 0, "card %" PRIu32 " has a new sender",
                            header->card);
        mark_until(self, GEM_RESTART, message, start);
        card->floor = card->after_latest; /* or a replay would repeat the events on the last tick */
        card->may_repeat = card->has_new_sender = true;
    }
    if (header->epoch != card->epoch || (!card->is_known && !header->sequence))
        card->next_sequence = 0;
    if (header->sequence != card->next_sequence && !message->is_rest) {
        if (header->sequence > card->next_sequence)
            self->incidents->losses.missing_messages += header->sequence - card->next_sequence;
        gem_incident_report(self->incidents, GEM_GAP, 0,
                            "card %" PRIu32 ": message %" PRIu64 " came in place of %" PRIu64,
                            header->card, header->sequence, card->next_sequence);
        mark_until(self, GEM_GAP, message, start);
    }
    card->is_known = true;
    card->epoch = header->epoch;
    card->next_sequence = header->sequence + 1;
}

/* A sender that goes back either sends the same events again, or its clock was reset. Then the
 * events that follow are another pulse's, and only seem to go on from the latest. */
static void check_seam(gem_intake *self, gem_card *card, gem_message *message) {
    const gem_span span = gem_message_span(message);
    const uint64_t start = gem_message_start(message);
    if (card->may_repeat && card->after_latest && start < card->after_latest - 1)
        card->repeats = true;
    else if (start >= card->after_latest && start - card->own_clock > self->quiet_ticks)
        card->repeats = false; /* the old clock has returned */
    card->may_repeat = false;
    card->has_new_sender &= card->repeats;
    if (!card->repeats || message->header.clock < card->after_latest - 1)
        return;
    if (card->has_new_sender && message->events &&
        memmem(span.records, gem_span_bytes(&span), card->latest_record,
               gem_record_bytes(span.record))) {
        card->repeats = false;
    } else if (message->header.clock >= card->after_latest) {
        card->repeats = false;
        gem_incident_report(self->incidents, GEM_RESTART, 0,
                            "card %" PRIu32 " went back in time, and not to send the same again, "
                            "so the rest of this pulse is flagged; was its clock reset?",
                            message->header.card);
        gem_incident_mark(self->incidents, GEM_RESTART,
                          (gem_ticks){card->after_latest, UINT64_MAX});
    }
}

static void check_channel(gem_intake *self, gem_card *card, gem_message *message) {
    const gem_wire_header *header = &message->header;
    if (!message->events || header->first_channel == card->first_channel)
        return;
    if (gem_live_move_stream(self->live, header->card, header->first_channel) == GEM_OK)
        card->first_channel = header->first_channel;
    else
        drop_records(self, GEM_MALFORMED, message, gem_error_message());
}

/* A card that is heard again is waited for if it can catch up in time. When the first comes back,
 * the others get their time to follow. */
static void welcome(gem_intake *self, gem_card *card, const gem_message *message) {
    const uint64_t own = message->header.clock, carried = clock_of(self, message);
    if (own > carried)
        card->silence_ns = 0;
    if (card->is_awaited || (own < carried && carried - own >= self->quiet_ticks))
        return;
    gem_card *const end = self->cards + self->inbox->cards;
    bool is_first = true;
    for (const gem_card *other = self->cards; other < end; other++)
        is_first &= !other->is_awaited;
    for (gem_card *other = self->cards; other < end; other++)
        if (is_first || other == card) {
            other->is_awaited = true;
            other->silence_ns = 0;
        }
}

static void admit(gem_intake *self, gem_card *card, gem_verdict verdict) {
    gem_message *message = card->current = gem_items_pop(&card->waiting);
    self->is_busy = true;
    card->must_yield = false;
    if (verdict != GEM_CLOCK_BELIEVED) {
        drop_for_clock(self, message, verdict);
        note_lack(self, card, GEM_LEAP);
    }
    /* The others have only caught up with its clock, or fallen silent. Neither makes it right. */
    if (card->is_doubted && verdict == GEM_CLOCK_BELIEVED)
        mark_until(self, GEM_LEAP, message, UINT64_MAX);
    card->is_doubted = false;
    flag_cut_by_pulse(self, card, message);
    check_sequence(self, card, message);
    if (verdict == GEM_CLOCK_BELIEVED) {
        flag_lack(self, card, message);
        check_seam(self, card, message);
        if (card->own_clock && message->header.clock > card->own_clock)
            card->last_step = message->header.clock - card->own_clock;
        card->own_clock = message->header.clock;
        self->furthest = GEM_MAX(self->furthest, GEM_MIN(card->own_clock, GEM_HIGHEST_CLOCK));
        self->has_begun = true;
    }
    if (*message->refusal)
        drop_records(self, message->fault, message, message->refusal);
    check_channel(self, card, message);
    welcome(self, card, message);
}

static void report_dropped(gem_intake *self, gem_incident kind, const gem_message *message,
                           const gem_dropped *dropped) {
    if (!dropped->events)
        return;
    gem_incident_report(self->incidents, kind, dropped->events,
                        "card %" PRIu32 ": dropped %" PRIu64 " events of message %" PRIu64
                        ", at ticks %" PRIu64 " to %" PRIu64,
                        message->header.card, dropped->events, message->header.sequence,
                        dropped->ticks.first, dropped->ticks.last);
    gem_incident_mark(self->incidents, kind, dropped->ticks);
}

static void make_piece(gem_intake *self, gem_message *message, const gem_cleaning *cleaning) {
    report_dropped(self, GEM_LATE, message, &cleaning->late);
    report_dropped(self, GEM_UNSORTED, message, &cleaning->unsorted);
    report_dropped(self, GEM_BAD_CHANNEL, message, &cleaning->bad_channel);
    message->events = cleaning->kept;
    const gem_span span = gem_message_span(message);
    if (message->events) {
        gem_card *card = &self->cards[message->header.card];
        card->after_latest = gem_span_time(&span, span.events - 1) + 1;
        memcpy(card->latest_record, gem_span_at(&span, span.events - 1),
               gem_record_bytes(span.record));
        card->silence_ns = 0;
    }
    const uint64_t reached = GEM_MAX(message->header.clock, clock_of(self, message));
    const uint64_t clock = GEM_MIN(reached, GEM_HIGHEST_CLOCK);
    self->pieces[message->header.card] = (gem_piece){span.records, gem_span_bytes(&span), clock};
}

/* This cannot wait for the cleaning, as the next card's clock is judged by it. */
static void note_start(gem_intake *self, gem_message *message, gem_ticks allowed) {
    if (self->start_is_given)
        return;
    const uint64_t start =
        gem_clean_start(gem_message_span(message), allowed, self->inbox->channel_limit);
    self->earliest = GEM_MIN(self->earliest, start);
}

/* The messages that are admitted together, at most one of each card. */
typedef struct admission {
    const gem_intake *intake;
    gem_message *messages[GEM_MAX_STREAMS];
    gem_ticks allowed[GEM_MAX_STREAMS];
    gem_cleaning cleanings[GEM_MAX_STREAMS];
} admission;

static gem_status clean_message(void *context, size_t index, unsigned worker) {
    admission *self = context;
    (void)worker;
    self->cleanings[index] = gem_clean(gem_message_span(self->messages[index]),
                                       self->allowed[index], self->intake->inbox->channel_limit);
    return GEM_OK;
}

void gem_admit_messages(gem_intake *intake) {
    enum { EVENTS_WORTH_THREADS = 16384 };
    admission admitted;
    admitted.intake = intake;
    size_t count = 0, events = 0;
    if (!intake->has_begun && !gem_clocks_place_axis(intake))
        return;
    for (gem_card *card = intake->cards; card < intake->cards + intake->inbox->cards; card++) {
        if (card->current || !card->waiting.first)
            continue;
        const gem_verdict verdict = gem_clocks_judge(intake, card);
        gem_message *head = (gem_message *)card->waiting.first;
        flag_coming_lateness(intake, card, head,
                             verdict == GEM_CLOCK_BELIEVED ? head->header.clock : 0);
        if (verdict == GEM_CLOCK_AWAITED)
            continue;
        admit(intake, card, verdict);
        gem_message *next = card->current;
        const gem_ticks allowed = gem_clocks_allowed(intake, next);
        note_start(intake, next, allowed);
        admitted.allowed[count] = allowed;
        admitted.messages[count++] = card->current;
        events += next->events;
    }
    gem_pool_run(events > EVENTS_WORTH_THREADS ? intake->threads : 1, count, clean_message,
                 &admitted);
    for (size_t i = 0; i < count; i++)
        make_piece(intake, admitted.messages[i], &admitted.cleanings[i]);
}
