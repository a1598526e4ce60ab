/* The rows of a CSV file, and the signs that they are not as their writer meant them. */
#include "base/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/csv_line.h"
#include "base/file.h"
#include "base/util.h"

/* Among fewer rows than this, the last row's last cell is often the shortest by chance. */
enum { FEWEST_RECALLED = 4 };

/* Warns with the current message, or fails with it if the caller takes no warnings. */
static gem_status doubt(const gem_csv *self, bool *warned) {
    if (!self->query->warn)
        return GEM_FAILED;
    if (!*warned)
        gem_warn(self->query->warn, "%s:%" PRIu64 ": %s", self->name, self->row_line,
                 gem_error_message());
    *warned = true;
    return GEM_OK;
}

static gem_status check_fields(gem_csv *self) {
    if (self->holds_rows) {
        gem_error_set("a quoted field runs on to line %" PRIu64
                      ", and the rows in it are not read; is a quote stray?",
                      self->line_number - !self->length);
        GEM_TRY(doubt(self, &self->warned_of_quote));
    }
    /* CoMPASS appends a waveform after semicolons. Elsewhere the fields may have slipped. */
    const long extra = self->filled_fields - self->header.columns;
    if (extra <= 0 || self->warned_of_fields ||
        (self->header.delimiter == ';' && (extra > 1 || !self->query->warn)))
        return GEM_OK;
    gem_error_set(
        "more fields than the header names; is a comma in a number, or has a column no name?");
    if (self->query->warn)
        gem_error_set("%s The first %ld are used", gem_error_message(), self->header.columns);
    return doubt(self, &self->warned_of_fields);
}

/* Many files merely lack the last line end. One that was cut short also has a last cell that is
 * shorter than any just above it. Only a cell that is read matters. */
static void check_ending(gem_csv *self) {
    size_t column = 0;
    while (column < self->query->count && self->header.position[column] != self->fields - 1)
        column++;
    const size_t length = column < self->query->count ? strlen(self->text[column]) : 0;
    bool is_truncated =
        !self->length && length && self->rows >= FEWEST_RECALLED && self->query->warn;
    for (size_t i = 0; is_truncated && i < GEM_MIN(self->rows, GEM_RECALLED_ROWS); i++)
        is_truncated = length < self->last_lengths[i] || !self->last_lengths[i];
    if (is_truncated)
        gem_warn(self->query->warn,
                 "%s:%" PRIu64 ": the last row has no line end, and its %s '%s' may be cut short; "
                 "if so, delete the row",
                 self->name, self->row_line, self->query->names[column], self->text[column]);
    self->last_lengths[self->rows++ % GEM_RECALLED_ROWS] = (uint8_t)length;
}

/* Files that were joined have the header again. With its columns in another order, --where would
 * pass over it, and the rows below would be misread. */
static gem_status check_header_again(const gem_csv *self, const gem_cell *cells, bool *is_header) {
    const gem_query *query = self->query;
    size_t names = 0;
    *is_header = !cells->text || !isdigit((unsigned char)*cells->text) ||
                 isdigit((unsigned char)*query->names[0]);
    if (!*is_header)
        return GEM_OK;
    for (size_t i = 0; i < query->count; i++) {
        *is_header &= !cells[i].text || !strcasecmp(cells[i].text, query->names[i]);
        for (size_t j = 0; cells[i].text && j < query->count; j++)
            names += !strcasecmp(cells[i].text, query->names[j]);
    }
    return *is_header || names < 2
               ? GEM_OK
               : gem_fail(GEM_FAILED, "the header comes again, with other columns or in another "
                                      "order; give the files one by one, and do not join them");
}

static gem_status handle_row(gem_csv *self) {
    const gem_query *query = self->query;
    gem_cell *cells = self->cells;
    for (size_t i = 0; i < query->count; i++) {
        if (self->header.position[i] == GEM_NOWHERE)
            continue;
        const bool present = self->header.position[i] < self->fields;
        if (!present && !(query->optional >> i & 1))
            return gem_fail(GEM_FAILED, "the row ends before its %s%s", query->names[i],
                            self->length ? "" : "; is the file cut short?");
        cells[i] =
            (gem_cell){query->names[i], present ? self->text[i] : "", 0, self->header.delimiter};
    }
    bool is_header;
    GEM_TRY(check_header_again(self, cells, &is_header));
    GEM_TRY(check_fields(self));
    if (is_header && !self->header_line) {
        gem_error_set("the header comes only here; the lines above it are read as rows, by the "
                      "header of the file before");
        return doubt(self, &self->warned_of_header);
    }
    if (is_header)
        return GEM_OK;
    check_ending(self);
    return query->handle(query->context, cells);
}

static void on_row(int terminator, void *context) {
    gem_csv *self = context;
    (void)terminator;
    if (self->status == GEM_OK && self->filled_fields)
        self->status = handle_row(self);
    self->fields = self->filled_fields = 0;
    self->holds_rows = false;
    if (self->status == GEM_OK)
        self->row_line = 0;
}

/* Where a file with no last line end was joined to the next, a row runs into that one's header. */
static void cut_off_header(gem_csv *self) {
    const size_t end = self->length - (self->line[self->length - 1] == '\n');
    if (!self->header_line || end <= self->header_length ||
        memcmp(self->line + end - self->header_length, self->header_line, self->header_length) != 0)
        return;
    size_t kept = end - self->header_length;
    if (kept >= 3 && !memcmp(self->line + kept - 3, GEM_BOM, 3))
        kept -= 3;
    memcpy(self->line + kept, "\n", 2);
    self->length = kept + 1;
}

static gem_status parse_rows(gem_csv *self, struct csv_parser *parser) {
    self->fields = self->filled_fields = 0;
    bool parsed = true;
    while (self->length && parsed && self->status == GEM_OK) {
        if (self->row_line || !gem_csv_is_comment(self)) {
            cut_off_header(self);
            const size_t skipped = gem_csv_bom_bytes(self), length = self->length - skipped;
            self->row_line = self->row_line ? self->row_line : self->line_number;
            parsed = csv_parse(parser, self->line + skipped, length, gem_csv_keep_field, on_row,
                               self) == length;
            self->row_bytes = self->row_line ? self->row_bytes + length : 0;
        } else {
            GEM_TRY(gem_csv_note_comment(self, &self->header));
        }
        if (parsed && self->status == GEM_OK)
            GEM_TRY(gem_csv_read_line(self));
    }
    if (self->status == GEM_OK &&
        (!parsed || csv_fini(parser, gem_csv_keep_field, on_row, self) != 0))
        self->status = csv_error(parser) == CSV_EPARSE
                           ? gem_fail(GEM_FAILED, "a quote is not closed, or out of place")
                           : gem_fail_memory();
    return self->status == GEM_OK ? GEM_OK
                                  : gem_fail(self->status, "%s:%" PRIu64 ": %s", self->name,
                                             self->row_line, gem_error_message());
}

/* A file that takes no warnings, such as a calibration, is kept by hand, and rows are commented out
 * of it on purpose. */
static void warn_of_commented_rows(const gem_csv *self) {
    if (self->commented_rows && self->query->warn)
        gem_warn(
            self->query->warn,
            "%s:%" PRIu64 ": %" PRIu64 " line(s) look like rows, but begin with # and are left "
            "out as comments; to have them read, remove the # or put their first cell in quotes",
            self->name, self->first_commented_line, self->commented_rows);
}

static gem_status read_table(gem_csv *self) {
    struct csv_parser parser;
    GEM_TRY(gem_csv_find_header(self));
    if (self->query->last_header)
        *self->query->last_header = self->header;
    GEM_TRY(gem_csv_start_parser(self, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL, &parser));
    const gem_status status = parse_rows(self, &parser);
    csv_free(&parser);
    if (status == GEM_OK)
        warn_of_commented_rows(self);
    return status;
}

gem_status gem_table_read_stream(FILE *file, const char *name, const gem_query *query) {
    gem_csv self = {.name = name, .query = query, .file = file};
    const gem_status status = read_table(&self);
    free(self.header_line);
    free(self.line);
    return status;
}

gem_status gem_table_read(const char *path, const gem_query *query) {
    const bool is_standard = !strcmp(path, "-");
    GEM_TRY(gem_note_input(is_standard ? "/dev/stdin" : path));
    if (is_standard)
        return gem_table_read_stream(stdin, "standard input", query);
    FILE *file = fopen(path, "re");
    if (!file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", path);
    const gem_status status = gem_table_read_stream(file, path, query);
    fclose(file);
    return status;
}
