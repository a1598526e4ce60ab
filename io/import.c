#include "io/import.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/plane_cells.h"
#include "io/cabling.h"
#include "io/doubts.h"
#include "io/rollovers.h"
#include "io/sorter.h"
#include "io/table_file.h"
#include "io/timepix.h"

const char *const gem_import_column_names[] = {"channel", "charge", "time",  "card",
                                               "x",       "y",      "plane", NULL};

/* A stream's records wait here, since a call to write each of them would be slow. */
typedef struct stream {
    FILE *file;
    size_t held;
    uint8_t bytes[256 * GEM_KIB];
} stream;

typedef struct importer {
    const gem_import *given;
    gem_import_counts *counts;
    uint32_t most_channels;   /* that the rule takes */
    uint32_t columns, planes; /* of the readout */
    gem_cabling cabling;
    gem_sorter *sorter;
    bool fired[GEM_MAX_LOCAL_CHANNELS];
    uint32_t card_of[GEM_MAX_LOCAL_CHANNELS];   /* of a channel that has fired */
    size_t unused;                              /* the cell that is watched by check_unused, or 0 */
    uint32_t unused_of[GEM_MAX_LOCAL_CHANNELS]; /* 1 + its value on a channel, or 0 */
    bool warned_of_cards, warned_of_filter, warned_of_unused;
    bool is_timepix; /* the file being read */

    gem_rollovers counters;
    gem_header last_header;
    gem_timepix timepix;

    size_t file; /* the one being read */
    gem_doubts doubts;

    gem_record record;
    uint32_t channels_per_card;
    stream streams[GEM_MAX_STREAMS]; /* by card of the data set */
} importer;

/* Cards that each count their channels from 0 would pile up on the same strips. */
static void check_card(importer *self, uint64_t channel, uint32_t card) {
    if (self->fired[channel] && self->card_of[channel] != card && !self->warned_of_cards) {
        gem_warn(self->given->warn,
                 "cards %" PRIu32 " and %" PRIu32 " both have hits on channel %" PRIu64
                 "; --cabling gives each its own strips",
                 self->card_of[channel], card, channel);
        self->warned_of_cards = true;
    }
    self->card_of[channel] = card;
}

/* So would planes, or rows of pads, whose column is not used. */
static void check_unused(importer *self, uint64_t channel, const gem_cell *cell) {
    const bool is_plane = !strcmp(cell->column, gem_import_column_names[GEM_PLANE_COLUMN]);
    uint64_t value;
    if (gem_cell_plane(cell, GEM_MOST_PLANES, &value) != GEM_OK &&
        gem_cell_whole(cell, UINT32_MAX - 1, &value) != GEM_OK)
        return;
    if (self->unused_of[channel] && self->unused_of[channel] != value + 1) {
        gem_warn(
            self->given->warn,
            "the column %s is not used, so hits that differ in it are merged on channel %" PRIu64
            "; %s, or take one with --where %s=%" PRIu64,
            cell->column, channel,
            is_plane ? "for strip planes add plane to --columns and set readout.columns"
                     : "for pads give --columns x,y and set readout.columns",
            cell->column, value);
        self->warned_of_unused = true;
    }
    self->unused_of[channel] = (uint32_t)value + 1;
}

/* A damaged cell would otherwise lose its row among those that are left out on purpose. */
static gem_status apply_filter(importer *self, const gem_filter *filter, const gem_cell *cell,
                               bool *passes) {
    bool is_no_number;
    GEM_TRY(gem_filter_test(filter, cell, passes, &is_no_number));
    if (is_no_number && !*passes && !self->warned_of_filter) {
        gem_warn(self->given->warn,
                 "%s: --where leaves out rows whose %s is not a number, such as '%s'",
                 self->given->files[self->file].path, cell->column, cell->text);
        self->warned_of_filter = true;
    }
    return GEM_OK;
}

static gem_status refuse_channel(const importer *self, uint64_t channel) {
    return gem_fail(GEM_FAILED, "its channel comes to %" PRIu64 ", above %" PRIu32 "%s", channel,
                    self->most_channels - 1,
                    self->most_channels < GEM_MAX_LOCAL_CHANNELS && channel < GEM_MAX_LOCAL_CHANNELS
                        ? "; --set clusters.rule=local takes more channels"
                        : "");
}

/* The cell after the filters' may hold y or the plane. The channel's cell then holds x or the
 * strip. */
static gem_status read_channel(const importer *self, const gem_cell *cells, uint64_t *channel) {
    const gem_import *given = self->given;
    const gem_cell *cell = &cells[GEM_CHANNEL_COLUMN],
                   *row = &cells[GEM_IMPORT_COLUMNS + given->filter_count];
    if (given->columns[GEM_Y_COLUMN] || (self->planes && row->column)) {
        uint64_t y;
        if (!self->planes)
            GEM_TRY(gem_cell_whole(row, GEM_MAX_LOCAL_CHANNELS - 1, &y));
        else if (gem_cell_plane(row, self->planes, &y) != GEM_OK)
            return gem_fail(GEM_FAILED, "%s, and --where can leave out others",
                            gem_error_message());
        return gem_cell_channel(cell, y, self->columns, channel);
    }
    GEM_TRY(
        gem_cell_whole(cell, given->cabling ? UINT32_MAX : GEM_MAX_LOCAL_CHANNELS - 1, channel));
    if (self->is_timepix && !given->cabling)
        *channel += cells[GEM_CARD_COLUMN].whole * GEM_TIMEPIX_PADS;
    return GEM_OK;
}

static gem_status keep_event(void *context, gem_event event) {
    importer *self = context;
    if (event.channel >= self->most_channels)
        return refuse_channel(self, event.channel);
    self->fired[event.channel] = true;
    self->counts->events++;
    return gem_sorter_add(self->sorter, event);
}

static gem_status read_hit(void *context, const gem_cell *cells) {
    importer *self = context;
    const gem_import *given = self->given;
    const gem_import_file *file = &given->files[self->file];
    bool passes = true;
    for (size_t i = 0; i < given->filter_count && passes; i++)
        GEM_TRY(apply_filter(self, &given->filters[i], &cells[GEM_IMPORT_COLUMNS + i], &passes));
    if (!passes) {
        self->counts->filtered++;
        return GEM_OK;
    }
    const bool has_card = cells[GEM_CARD_COLUMN].column, rolls_over = file->timebase.period;
    uint64_t card = self->file, channel, charge, time, reading;
    gem_rollover *counter = NULL;
    if (has_card && (given->cabling || rolls_over))
        GEM_TRY(gem_cell_whole(&cells[GEM_CARD_COLUMN], UINT32_MAX, &card));
    GEM_TRY(read_channel(self, cells, &channel));
    GEM_TRY(gem_cell_whole(&cells[GEM_CHARGE_COLUMN], UINT16_MAX, &charge));
    if (rolls_over)
        GEM_TRY(gem_rollovers_find(&self->counters, has_card ? card : GEM_NO_CARD, &counter));
    GEM_TRY(gem_timebase_ticks(&file->timebase, counter, &cells[GEM_TIME_COLUMN], &reading, &time));
    gem_doubts_add(&self->doubts, channel, charge, reading);
    if (given->cabling)
        GEM_TRY(gem_cabling_strip(&self->cabling, card, channel, &channel));
    if (channel == GEM_UNCONNECTED) {
        self->counts->unconnected++;
        return GEM_OK;
    }
    channel += file->first_channel;
    if (channel >= self->most_channels)
        return refuse_channel(self, channel);
    if (rolls_over)
        gem_rollovers_check(&self->counters, counter, reading, (uint32_t)channel);
    if (has_card && !given->cabling &&
        gem_cell_whole(&cells[GEM_CARD_COLUMN], UINT32_MAX, &card) == GEM_OK)
        check_card(self, channel, (uint32_t)card);
    if (self->unused && cells[self->unused].column && !self->warned_of_unused)
        check_unused(self, channel, &cells[self->unused]);
    return keep_event(self, (gem_event){time, (uint32_t)channel, (uint32_t)charge});
}

bool gem_import_is_timepix(const gem_import *import, size_t file) {
    return !import->layout && !import->files[file].is_stream &&
           gem_path_is_timepix(import->files[file].path);
}

/* Whether no option leaves out a hit, or moves it in space or time. */
static bool takes_hits_as_they_are(const gem_import *given) {
    for (const gem_import_file *file = given->files; file < given->files + given->file_count;
         file++)
        if (file->first_channel || file->timebase.denominator || file->timebase.offset)
            return false;
    return !given->filter_count && !given->cabling;
}

/* A file continues the one before it, unless another first channel shows it to be another camera's.
 */
static gem_status read_timepix(importer *self, const gem_query *query) {
    const gem_import_file *file = &self->given->files[self->file];
    bool has_names = false;
    for (size_t c = 0; c < GEM_NAMED_COLUMNS; c++)
        has_names |= self->given->columns[c] != NULL;
    if (has_names || file->timebase.period)
        return gem_fail(GEM_INVALID, "%s needs no --columns, --time-bits or --time-period",
                        file->path);
    if (self->file && file[-1].first_channel != file->first_channel)
        self->timepix.clock = (gem_rollover){0};
    GEM_TRY(gem_timepix_read(file->path, &self->timepix, query,
                             takes_hits_as_they_are(self->given) ? keep_event : NULL));
    self->counts->other_words = self->timepix.other_words;
    return GEM_OK;
}

/* Asks also for the column that is likely to tell hits of one channel apart, if there is room. */
static void watch_unused(importer *self, gem_query *query) {
    const char *channel = query->names[GEM_CHANNEL_COLUMN];
    const bool is_alone = !self->given->columns[GEM_X_COLUMN];
    if (self->planes || query->count == GEM_MAX_COLUMNS)
        return;
    self->unused = query->count++;
    query->names[self->unused] =
        gem_import_column_names[is_alone && !strcasecmp(channel, "x")   ? GEM_Y_COLUMN
                                : is_alone && !strcasecmp(channel, "y") ? GEM_X_COLUMN
                                                                        : GEM_PLANE_COLUMN];
    query->dispensable = 1u << self->unused;
    query->optional |= query->dispensable;
}

/* Nothing in a bare stream file says which record it has, but its size may. */
static gem_status refuse_wide_stream(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size % GEM_NARROW_BYTES == 0 ||
        file.st_size % GEM_WIDE_BYTES)
        return GEM_OK;
    return gem_fail(GEM_FAILED,
                    "%s does not divide into records of 11 bytes; if its records have 12, --set "
                    "dataset.record=wide; if it is another maker's file, give its --layout",
                    path);
}

static gem_status read_file(importer *self) {
    const gem_import *given = self->given;
    const gem_import_file *file = &given->files[self->file];
    gem_query query = {.count = GEM_IMPORT_COLUMNS + given->filter_count,
                       .optional = given->columns[GEM_CARD_COLUMN] ? 0 : 1u << GEM_CARD_COLUMN,
                       .handle = read_hit,
                       .context = self,
                       .warn = given->warn,
                       .last_header = &self->last_header};
    for (size_t c = 0; c < GEM_IMPORT_COLUMNS; c++)
        query.names[c] = given->columns[c] ? given->columns[c] : gem_import_column_names[c];
    for (size_t i = 0; i < given->filter_count; i++)
        query.names[GEM_IMPORT_COLUMNS + i] = given->filters[i].column;
    if (given->columns[GEM_X_COLUMN]) {
        query.names[GEM_CHANNEL_COLUMN] = given->columns[GEM_X_COLUMN];
        query.names[query.count++] = given->columns[GEM_Y_COLUMN];
    } else if (self->planes) {
        const char *plane = given->columns[GEM_PLANE_COLUMN];
        query.optional |= plane ? 0 : 1u << query.count;
        query.names[query.count++] = plane ? plane : gem_import_column_names[GEM_PLANE_COLUMN];
    }
    if (file->first_channel >= self->most_channels)
        return gem_fail(GEM_FAILED, "%s: first channel %" PRIu64 " is above %" PRIu32, file->path,
                        file->first_channel, self->most_channels - 1);
    self->is_timepix = gem_import_is_timepix(given, self->file);
    self->unused = 0;
    if (self->is_timepix)
        return read_timepix(self, &query);
    watch_unused(self, &query);
    gem_layout own;
    const char *own_fields = given->record == GEM_WIDE ? GEM_OWN_WIDE_LAYOUT : GEM_OWN_LAYOUT;
    GEM_TRY(gem_layout_parse(own_fields, &own));
    const bool is_bare_stream =
        !given->layout && !file->is_stream && gem_path_has_extension(file->path, ".bin");
    if (is_bare_stream && given->record == GEM_NARROW)
        GEM_TRY(refuse_wide_stream(file->path));
    self->doubts = (gem_doubts){0};
    gem_rollovers_begin_file(&self->counters, file->path, &file->timebase);
    if (given->layout || file->is_stream || is_bare_stream)
        GEM_TRY(gem_layout_read_file(given->layout ? given->layout : &own, file->path, &query));
    else
        GEM_TRY(gem_table_file_read(file->path, given->table ? given->table : "events",
                                    (const char *[]){"channel", "charge", "time", NULL}, &query));
    gem_doubts_voice(&self->doubts, file->path, is_bare_stream ? own_fields : NULL, given->warn);
    return GEM_OK;
}

/* Only cards with events get a stream, but a data set has at least one. Cards that would be too
 * many are made as large as a record allows, and the records stay narrow where they can. */
static gem_status add_streams(importer *self, gem_config *config, gem_dataset_writer *writer) {
    const bool *highest = memrchr(self->fired, true, self->most_channels);
    const uint32_t channels = highest ? (uint32_t)(highest - self->fired) + 1 : 1;
    if (channels > GEM_MAX_STREAMS * config->detector.channels_per_card)
        config->detector.channels_per_card = gem_record_channels(
            channels > GEM_MAX_STREAMS * GEM_CARD_CHANNELS ? GEM_WIDE : GEM_NARROW);
    self->record = writer->record = gem_config_record(config);
    self->channels_per_card = (uint32_t)config->detector.channels_per_card;
    self->fired[0] |= !self->counts->events;
    for (uint32_t channel = 0; channel < channels; channel++) {
        const uint32_t card = channel / self->channels_per_card;
        if (self->fired[channel] && !self->streams[card].file)
            GEM_TRY(gem_dataset_writer_add_stream(writer, card * self->channels_per_card,
                                                  &self->streams[card].file));
    }
    return GEM_OK;
}

static gem_status flush(stream *self) {
    if (self->held && fwrite(self->bytes, self->held, 1, self->file) != 1)
        return gem_fail(GEM_FAILED, "cannot write the data set: %m");
    if (self->held) /* the disk can take these while the next are made; this is only a hint */
        sync_file_range(fileno(self->file), 0, 0, SYNC_FILE_RANGE_WRITE);
    self->held = 0;
    return GEM_OK;
}

static gem_status write_event(void *context, gem_event event) {
    importer *self = context;
    const uint32_t card = event.channel / self->channels_per_card;
    stream *to = &self->streams[card];
    gem_record_write(self->record, to->bytes + to->held, event, card * self->channels_per_card);
    to->held += gem_record_bytes(self->record);
    return to->held + GEM_MOST_RECORD_BYTES > sizeof to->bytes ? flush(to) : GEM_OK;
}

static gem_status take_readout(importer *self, const gem_config *config) {
    const gem_import *given = self->given;
    const char *const *columns = given->columns;
    self->most_channels = gem_config_most_channels(config);
    self->columns = config->readout.columns;
    self->planes = gem_layout_planes(config->readout.layout);
    if (columns[GEM_X_COLUMN] && !gem_layout_has_pads(config->readout.layout))
        return gem_fail(GEM_INVALID,
                        "readout.layout: the columns x and y need pads, square or hexagonal");
    if (columns[GEM_PLANE_COLUMN] && !self->planes)
        return gem_fail(GEM_INVALID,
                        "readout.layout: the column plane needs strip planes, xy or xyu");
    return GEM_OK;
}

/* A photon needs a cluster on every plane. */
static void check_planes(const importer *self, gem_readout *readout) {
    for (uint32_t plane = 0; plane < self->planes; plane++) {
        if (memchr(self->fired + (size_t)plane * self->columns, true, self->columns))
            continue;
        if (plane == 2 && self->given->fits_planes)
            readout->layout = GEM_XY;
        else
            gem_warn(self->given->warn,
                     "plane %" PRIu32 " (%c) has no hits, so no photon will be found; check "
                     "readout.layout, and that the planes count from 0",
                     plane, gem_plane_letter(plane));
    }
}

static gem_status run(importer *self, gem_config *config, gem_dataset_writer *writer) {
    const gem_import *given = self->given;
    GEM_TRY(take_readout(self, config));
    for (size_t i = 0; i < given->file_count; i++)
        GEM_TRY(gem_note_input(given->files[i].path));
    GEM_TRY(gem_dataset_writer_spare_truth(writer));
    if (given->cabling)
        GEM_TRY(gem_cabling_read(given->cabling, given->warn, &self->cabling));
    GEM_TRY(gem_sorter_open(given->memory, writer->path, &self->sorter));
    self->counters.is_shared = given->has_one_counter;
    self->counters.warn = given->warn;
    for (; self->file < given->file_count; self->file++)
        GEM_TRY(read_file(self));
    if (self->counts->filtered && !self->counts->events && !self->counts->unconnected)
        return gem_fail(GEM_FAILED, "--where matches none of the %" PRIu64 " rows",
                        self->counts->filtered);
    if (self->planes && self->counts->events)
        check_planes(self, &config->readout);
    GEM_TRY(add_streams(self, config, writer));
    GEM_TRY(gem_sorter_drain(self->sorter, write_event, self));
    for (size_t card = 0; card < GEM_MAX_STREAMS; card++)
        GEM_TRY(flush(&self->streams[card]));
    for (size_t s = 0; s < writer->streams; s++)
        GEM_TRY(gem_dataset_writer_take_stock(writer, s));
    return GEM_OK;
}

gem_status gem_import_run(const gem_import *import, gem_config *config, gem_dataset_writer *writer,
                          gem_import_counts *counts) {
    importer *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    *counts = (gem_import_counts){0};
    self->given = import;
    self->counts = counts;
    const gem_status status = run(self, config, writer);
    gem_sorter_close(self->sorter);
    gem_cabling_release(&self->cabling);
    free(self);
    return status;
}
