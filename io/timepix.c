#include "io/timepix.h"

#include <inttypes.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "io/output.h"

enum { WORD = sizeof(uint64_t), HIT_KIND = 0xB, FINE_TICKS = 16 };

#define PERIOD (INT64_C(1) << 34)

enum { CHANNEL, CHARGE, TIME, CARD, X, Y, COLUMNS };
static const char *const column_names[COLUMNS] = {"channel", "charge", "time", "card", "x", "y"};

bool gem_path_is_timepix(const char *path) {
    return gem_path_has_extension(path, ".tpx3");
}

gem_status gem_timepix_settings(gem_settings *settings) {
    static const char *const suited[][2] = {
        {"dataset.clock_hz", "640MHz"},   {"detector.channels_per_card", "65536"},
        {"readout.layout", "square"},     {"readout.columns", "256"},
        {"clusters.rule", "local"},       {"packs.max_gap", "200ns"},
        {"clusters.max_size", "64"},      {"clusters.max_span", "800ns"},
        {"clusters.max_valley", "65535"}, {"histogram.group", "2"},
        {"histogram.charge_width", "64"}, {"histogram.charge_bins", "64"},
        {"histogram.time_width", "1s"}};
    for (size_t i = 0; i < GEM_COUNT(suited); i++)
        GEM_TRY(gem_settings_set(settings, suited[i][0], suited[i][1]));
    return GEM_OK;
}

gem_status gem_timepix_check(const gem_config *config, bool has_cabling) {
    if (gem_decimal_to_double(config->dataset.clock_hz) != 640e6)
        return gem_fail(GEM_INVALID,
                        "Timepix3 times come in ticks of 1.5625 ns, sixteen to a tick of the "
                        "chip's 40 MHz; leave --clock and dataset.clock_hz out");
    if (gem_layout_planes(config->readout.layout))
        return gem_fail(GEM_INVALID, "readout.layout: a Timepix3 chip has pads, not strip planes");
    if (!has_cabling && config->readout.columns != GEM_TIMEPIX_SIDE)
        return gem_fail(GEM_INVALID, "a Timepix3 chip has 256 columns; another readout.columns "
                                     "needs --cabling to place its pads");
    return GEM_OK;
}

/* A walk through a file's words. */
typedef struct walk {
    gem_mapping file;
    size_t at, chunk_end;
    uint64_t chip, other_words, stray_words;
} walk;

static uint64_t bits(uint64_t word, unsigned first, unsigned count) {
    return word >> first & ((UINT64_C(1) << count) - 1);
}

static bool heads_chunk(const uint8_t *word) {
    return !memcmp(word, "TPX3", 4);
}

GEM_INLINE bool next_hit(walk *self, uint64_t *word) {
    while (self->at + WORD <= self->file.size) {
        const uint8_t *bytes = self->file.bytes + self->at;
        memcpy(word, bytes, WORD);
        self->at += WORD;
        if (self->at <= self->chunk_end) {
            if (bits(*word, 60, 4) == HIT_KIND)
                return true;
            self->other_words++;
        } else if (heads_chunk(bytes)) {
            self->chip = bits(*word, 32, 8);
            self->chunk_end = self->at + bits(*word, 48, 16);
        } else
            self->stray_words++;
    }
    return false;
}

static uint64_t reading_of(uint64_t hit) {
    const uint64_t coarse = bits(hit, 0, 16) << 14 | bits(hit, 30, 14);
    return (FINE_TICKS * coarse - bits(hit, 16, 4)) % PERIOD;
}

static gem_i128 advance(gem_rollover *clock, uint64_t hit) {
    const gem_i128 time = gem_rollover_unwrap(clock, PERIOD, reading_of(hit));
    clock->has_begun = true;
    clock->latest = GEM_MAX(clock->latest, time);
    return time;
}

/* A file may begin just after a rollover, and go on with late hits from before it. Its first hit
 * then belongs to the second period. */
static gem_rollover start_clock(walk ahead) {
    uint64_t hit, latest = next_hit(&ahead, &hit) ? reading_of(hit) : 0;
    while (latest < PERIOD / 4 && next_hit(&ahead, &hit)) {
        const uint64_t reading = reading_of(hit);
        if (reading >= latest + PERIOD / 4 * 3)
            return (gem_rollover){true, PERIOD};
        latest = GEM_MAX(latest, reading);
    }
    return (gem_rollover){0};
}

/* A query's cells, and the column that fills each. */
typedef struct row {
    gem_cell cells[GEM_MAX_COLUMNS];
    size_t sources[GEM_MAX_COLUMNS];
} row;

static gem_status find_columns(const char *path, const gem_query *query, row *self) {
    for (size_t i = 0; i < query->count; i++) {
        size_t source = 0;
        while (source < COLUMNS && strcasecmp(query->names[i], column_names[source]) != 0)
            source++;
        if (source == COLUMNS)
            return gem_fail(GEM_FAILED,
                            "%s has no column '%s'; it has channel, charge, time, card, x and y",
                            path, query->names[i]);
        self->sources[i] = source;
        self->cells[i] = (gem_cell){.column = query->names[i]};
    }
    return GEM_OK;
}

static gem_status handle_as_row(const gem_query *query, row *self, gem_event event) {
    const uint64_t pad = event.channel % GEM_TIMEPIX_PADS;
    const uint64_t values[COLUMNS] = {pad,
                                      event.charge,
                                      event.time,
                                      event.channel / GEM_TIMEPIX_PADS,
                                      pad % GEM_TIMEPIX_SIDE,
                                      pad / GEM_TIMEPIX_SIDE};
    for (size_t i = 0; i < query->count; i++)
        self->cells[i].whole = values[self->sources[i]];
    return query->handle(query->context, self->cells);
}

static gem_event event_of(uint64_t hit, uint64_t chip, uint64_t time) {
    const uint64_t address = bits(hit, 44, 16), x = 2 * bits(address, 9, 7) + bits(address, 2, 1),
                   y = 4 * bits(address, 3, 6) + bits(address, 0, 2);
    return (gem_event){time, (uint32_t)(chip * GEM_TIMEPIX_PADS + y * GEM_TIMEPIX_SIDE + x),
                       (uint32_t)bits(hit, 20, 10)};
}

static gem_status read_hits(walk *words, const char *path, gem_rollover *clock,
                            const gem_query *query, gem_event_handler *shortcut) {
    row columns = {0};
    GEM_TRY(find_columns(path, query, &columns));
    if (words->file.size && (words->file.size < WORD || !heads_chunk(words->file.bytes)))
        return gem_fail(GEM_FAILED, "%s is not a Timepix3 file: it does not begin with a chunk",
                        path);
    if (!clock->has_begun)
        *clock = start_clock(*words);
    for (uint64_t hit; next_hit(words, &hit);) {
        const gem_i128 time = advance(clock, hit);
        const gem_event event = event_of(hit, words->chip, (uint64_t)time);
        const gem_status status =
            time < 0 ? gem_fail(GEM_FAILED, "the hit is from before a rollover that the first file "
                                            "follows; give the files in their order")
            : shortcut ? shortcut(query->context, event)
                       : handle_as_row(query, &columns, event);
        if (status != GEM_OK)
            return gem_fail(status, "%s, at byte %zu: %s", path, words->at - WORD,
                            gem_error_message());
    }
    return GEM_OK;
}

gem_status gem_timepix_read(const char *path, gem_timepix *series, const gem_query *query,
                            gem_event_handler *shortcut) {
    walk words = {0};
    GEM_TRY(gem_map_path(path, &words.file));
    const bool ends_in_word = words.file.size % WORD;
    const gem_status status = read_hits(&words, path, &series->clock, query, shortcut);
    gem_unmap(&words.file);
    GEM_TRY(status);
    series->other_words += words.other_words;
    if (words.stray_words)
        gem_warn(query->warn, "%s is damaged: %" PRIu64 " words lie in no chunk, and are left out",
                 path, words.stray_words);
    if (ends_in_word || words.chunk_end > words.at)
        gem_warn(query->warn, "%s was cut short within a chunk; its whole hits are imported", path);
    return GEM_OK;
}
