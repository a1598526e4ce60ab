#include "live/admission.h"

#include <inttypes.h>

#include "core/trace.h"
#include "kernels/live.h"
#include "live/clean.h"

static uint64_t clock_of(const gem_intake *self, const gem_message *message) {
    return gem_live_clock(self->live, message->header.card);
}

static uint64_t first_time(gem_message *message) {
    const uint64_t clock = message->header.clock;
    const uint64_t time =
        message->events ? gem_record_time(zmq_msg_data(&message->records)) : clock;
    return GEM_MIN(time, clock);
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

static bool jumps(const gem_intake *self, const gem_message *message) {
    const uint64_t clock = message->header.clock;
    return clock > self->furthest && clock - self->furthest > self->quiet_ticks;
}

/* One corrupt clock would make all that follows late, so a jump waits for the next message. */
static bool awaits_confirmation(const gem_intake *self, const gem_message *message) {
    return jumps(self, message) && !message->item.next && !(message->header.flags & GEM_WIRE_END) &&
           !self->is_closed && !self->is_full &&
           gem_now_ns() - message->arrived_ns < self->patience.quiet_ns;
}

static bool is_contradicted(const gem_intake *self, const gem_message *message) {
    const gem_message *next = (const gem_message *)message->item.next;
    return jumps(self, message) && next && next->header.epoch == message->header.epoch &&
           next->header.clock < message->header.clock;
}

static bool completes_too_many_slices(const gem_intake *self, gem_message *message) {
    const uint64_t to = GEM_MAX(self->furthest, message->header.clock);
    uint64_t from = self->earliest;
    if (!self->start_is_given && message->events)
        from = GEM_MIN(from, first_time(message));
    from = GEM_MAX(from, clock_of(self, message));
    return to > from && (to - from) / self->time_width > self->patience.leap_slices;
}

static void check_clock(gem_intake *self, gem_message *message) {
    const bool is_wrong = is_contradicted(self, message);
    if (!is_wrong && !completes_too_many_slices(self, message))
        return;
    char reason[160];
    snprintf(reason, sizeof reason, "its clock, %" PRIu64 ", is %s", message->header.clock,
             is_wrong ? "far ahead of the next one's"
                      : "more than --max-leap slices on; is histogram.time_start right?");
    const uint64_t resumes = is_wrong ? first_time((gem_message *)message->item.next) : 0;
    message->header.clock = 0;
    drop_records(self, GEM_LEAP, message, reason);
    mark_until(self, GEM_LEAP, message, resumes);
}

static void check_sequence(gem_intake *self, gem_card *card, gem_message *message) {
    const gem_wire_header *header = &message->header;
    if (card->is_known && header->epoch != card->epoch) {
        gem_incident_report(self->incidents, GEM_RESTART, 0, "card %" PRIu32 " has a new sender",
                            header->card);
        mark_until(self, GEM_RESTART, message, first_time(message));
        card->next_sequence = 0;
        card->floor = card->after_latest; /* or a replay would repeat the events on the last tick */
    }
    if (header->sequence != card->next_sequence) {
        if (header->sequence > card->next_sequence)
            self->incidents->losses.missing_messages += header->sequence - card->next_sequence;
        gem_incident_report(self->incidents, GEM_GAP, 0,
                            "card %" PRIu32 ": message %" PRIu64 " came in place of %" PRIu64,
                            header->card, header->sequence, card->next_sequence);
        mark_until(self, GEM_GAP, message, first_time(message));
    }
    card->is_known = true;
    card->epoch = header->epoch;
    card->next_sequence = header->sequence + 1;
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

static void admit(gem_intake *self, gem_card *card) {
    gem_message *message = card->current = gem_items_pop(&card->waiting);
    check_clock(self, message);
    check_sequence(self, card, message);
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
    if (message->events) {
        gem_card *card = &self->cards[message->header.card];
        const gem_span span = {zmq_msg_data(&message->records), message->events, 0};
        card->after_latest = gem_span_time(&span, span.events - 1) + 1;
        card->silence_ns = 0;
        if (!self->start_is_given)
            self->earliest = GEM_MIN(self->earliest, gem_span_time(&span, 0));
    }
    const uint64_t reached = GEM_MAX(message->header.clock, clock_of(self, message));
    const uint64_t clock = GEM_MIN(reached, GEM_HIGHEST_CLOCK);
    self->furthest = GEM_MAX(self->furthest, clock);
    self->pieces[message->header.card] =
        (gem_piece){zmq_msg_data(&message->records), message->events * GEM_RECORD_BYTES, clock};
}

bool gem_admit_messages(gem_intake *intake) {
    enum { EVENTS_WORTH_THREADS = 16384 };
    gem_message *admitted[GEM_MAX_STREAMS];
    gem_ticks allowed[GEM_MAX_STREAMS];
    gem_cleaning cleanings[GEM_MAX_STREAMS];
    size_t count = 0, events = 0;
    for (gem_card *card = intake->cards; card < intake->cards + intake->inbox->cards; card++) {
        const gem_message *next = (const gem_message *)card->waiting.first;
        if (card->current || !next || awaits_confirmation(intake, next))
            continue;
        admit(intake, card);
        allowed[count] =
            (gem_ticks){GEM_MAX(clock_of(intake, next), card->floor), next->header.clock};
        admitted[count++] = card->current;
        events += next->events;
    }
#pragma omp parallel for schedule(dynamic)                                                         \
    num_threads(intake->threads) if (count > 1 && events > EVENTS_WORTH_THREADS)
    for (size_t i = 0; i < count; i++)
        cleanings[i] = gem_clean(zmq_msg_data(&admitted[i]->records), admitted[i]->events,
                                 admitted[i]->header.first_channel, allowed[i]);
    for (size_t i = 0; i < count; i++)
        make_piece(intake, admitted[i], &cleanings[i]);
    return count > 0;
}
