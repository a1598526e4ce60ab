#include "io/import.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/cabling.h"
#include "io/sorter.h"
#include "io/table_file.h"

const char *const gem_import_column_names[] = {"channel", "charge", "time", "card", NULL};

typedef struct importer {
    const gem_import *given;
    gem_import_counts *counts;
    gem_cabling cabling;
    gem_sorter *sorter;
    bool fired[GEM_MAX_CHANNELS];
    uint32_t card_of[GEM_MAX_CHANNELS]; /* of a channel that has fired */
    bool warned;

    /* Of the file being read. Each card in it has a counter of its own. */
    size_t file;
    size_t card_count;
    uint64_t cards[GEM_MAX_STREAMS];
    gem_rollover counters[GEM_MAX_STREAMS];

    uint32_t channels_per_card;
    FILE *streams[GEM_MAX_STREAMS]; /* by card of the data set */
} importer;

static gem_status counter_of(importer *self, uint64_t card, gem_rollover **counter) {
    size_t i = 0;
    while (i < self->card_count && self->cards[i] != card)
        i++;
    if (i == GEM_MAX_STREAMS)
        return gem_fail(GEM_FAILED, "more than %d cards in one file", GEM_MAX_STREAMS);
    if (i == self->card_count) {
        self->cards[self->card_count++] = card;
        self->counters[i] = (gem_rollover){0};
    }
    *counter = &self->counters[i];
    return GEM_OK;
}

/* Cards that each count their channels from 0 would pile up on the same strips. */
static void check_card(importer *self, uint64_t channel, uint32_t card) {
    if (self->fired[channel] && self->card_of[channel] != card && !self->warned) {
        gem_error_set("cards %" PRIu32 " and %" PRIu32 " both have hits on channel %" PRIu64
                      "; --cabling gives each its own strips",
                      self->card_of[channel], card, channel);
        self->given->warn(gem_error_message());
        self->warned = true;
    }
    self->card_of[channel] = card;
}

static gem_status read_hit(void *context, const gem_cell *cells) {
    importer *self = context;
    const gem_import *given = self->given;
    const gem_import_file *file = &given->files[self->file];
    for (size_t i = 0; i < given->filter_count; i++)
        if (!gem_cell_equals(&cells[GEM_IMPORT_COLUMNS + i], given->filter_values[i])) {
            self->counts->filtered++;
            return GEM_OK;
        }
    uint64_t card = self->file, channel, charge, time;
    gem_rollover *counter = NULL;
    if (cells[GEM_CARD_COLUMN].column && (given->cabling || file->timebase.bits))
        GEM_TRY(gem_cell_whole(&cells[GEM_CARD_COLUMN], UINT32_MAX, &card));
    if (file->timebase.bits)
        GEM_TRY(counter_of(self, card, &counter));
    GEM_TRY(gem_cell_whole(&cells[GEM_CHANNEL_COLUMN],
                           given->cabling ? UINT32_MAX : GEM_MAX_CHANNELS - 1, &channel));
    GEM_TRY(gem_cell_whole(&cells[GEM_CHARGE_COLUMN], UINT16_MAX, &charge));
    GEM_TRY(gem_timebase_ticks(&file->timebase, counter, &cells[GEM_TIME_COLUMN], &time));
    if (given->cabling)
        GEM_TRY(gem_cabling_strip(&self->cabling, card, channel, &channel));
    if (channel == GEM_UNCONNECTED) {
        self->counts->unconnected++;
        return GEM_OK;
    }
    channel += file->first_channel;
    if (channel >= GEM_MAX_CHANNELS)
        return gem_fail(GEM_FAILED, "its channel comes to %" PRIu64 ", above 65535", channel);
    if (cells[GEM_CARD_COLUMN].column && !given->cabling &&
        gem_cell_whole(&cells[GEM_CARD_COLUMN], UINT32_MAX, &card) == GEM_OK)
        check_card(self, channel, (uint32_t)card);
    self->fired[channel] = true;
    self->counts->events++;
    return gem_sorter_add(self->sorter, (gem_event){time, (uint32_t)channel, (uint32_t)charge});
}

static gem_status read_file(importer *self) {
    const gem_import *given = self->given;
    const gem_import_file *file = &given->files[self->file];
    gem_query query = {.count = GEM_IMPORT_COLUMNS + given->filter_count,
                       .optional = given->columns[GEM_CARD_COLUMN] ? 0 : 1u << GEM_CARD_COLUMN,
                       .handle = read_hit,
                       .context = self,
                       .warn = given->warn};
    for (size_t c = 0; c < GEM_IMPORT_COLUMNS; c++)
        query.names[c] = given->columns[c] ? given->columns[c] : gem_import_column_names[c];
    for (size_t i = 0; i < given->filter_count; i++)
        query.names[GEM_IMPORT_COLUMNS + i] = given->filter_columns[i];
    if (file->first_channel >= GEM_MAX_CHANNELS)
        return gem_fail(GEM_FAILED, "%s: first channel %" PRIu64 " is above 65535", file->path,
                        file->first_channel);
    self->card_count = 0;
    if (given->layout)
        return gem_layout_read_file(given->layout, file->path, &query);
    if (file->is_stream || gem_path_has_extension(file->path, ".bin")) {
        gem_layout own;
        GEM_TRY(gem_layout_parse(GEM_OWN_LAYOUT, &own));
        return gem_layout_read_file(&own, file->path, &query);
    }
    return gem_table_file_read(file->path, "events",
                               (const char *[]){"channel", "charge", "time", NULL}, &query);
}

/* Only cards with events get a stream, but a data set has at least one. */
static gem_status add_streams(importer *self, gem_config *config, gem_dataset_writer *writer) {
    uint32_t channels = 1;
    for (uint32_t channel = 0; channel < GEM_MAX_CHANNELS; channel++)
        channels = self->fired[channel] ? channel + 1 : channels;
    if (channels > GEM_MAX_STREAMS * config->detector.channels_per_card)
        config->detector.channels_per_card = GEM_CARD_CHANNELS;
    self->channels_per_card = (uint32_t)config->detector.channels_per_card;
    self->fired[0] |= !self->counts->events;
    for (uint32_t channel = 0; channel < channels; channel++) {
        const uint32_t card = channel / self->channels_per_card;
        if (self->fired[channel] && !self->streams[card])
            GEM_TRY(gem_dataset_writer_add_stream(writer, card * self->channels_per_card,
                                                  &self->streams[card]));
    }
    return GEM_OK;
}

static gem_status write_event(void *context, gem_event event) {
    const importer *self = context;
    const uint32_t card = event.channel / self->channels_per_card;
    uint8_t record[GEM_RECORD_BYTES];
    gem_record_write(record, event, card * self->channels_per_card);
    if (fwrite(record, sizeof record, 1, self->streams[card]) != 1)
        return gem_fail(GEM_FAILED, "cannot write the data set: %m");
    return GEM_OK;
}

static gem_status run(importer *self, gem_config *config, gem_dataset_writer *writer) {
    const gem_import *given = self->given;
    if (given->cabling)
        GEM_TRY(gem_cabling_read(given->cabling, given->warn, &self->cabling));
    GEM_TRY(gem_sorter_open(given->memory, writer->path, &self->sorter));
    for (; self->file < given->file_count; self->file++)
        GEM_TRY(read_file(self));
    if (self->counts->filtered && !self->counts->events && !self->counts->unconnected)
        return gem_fail(GEM_FAILED, "--where matches none of the %" PRIu64 " rows",
                        self->counts->filtered);
    GEM_TRY(add_streams(self, config, writer));
    GEM_TRY(gem_sorter_drain(self->sorter, write_event, self));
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
