/* The header is the first line that, split at some delimiter, has the columns wanted. That settles
 * the delimiter, and skips any title. libcsv parses; this file feeds it by lines, to number them.
 */
#include "core/table.h"

#include <csv.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/error.h"

enum { MAX_TITLE_LINES = 1000, CELL_BYTES = 256, NOWHERE = -1 };

typedef struct reader {
    const char *name;
    const gem_query *query;
    FILE *file;
    char *line;
    size_t length, capacity;
    uint64_t line_number, row_line;

    char delimiter;
    long position[GEM_MAX_COLUMNS], columns;

    /* Of the row being parsed. */
    long fields, filled_fields; /* the second counts up to the last that is not empty */
    char text[GEM_MAX_COLUMNS][CELL_BYTES];
    const char *twice;
    char listed[GEM_MESSAGE_BYTES / 4];

    bool warned;
    gem_status status;
} reader;

/* Reads up to and with LF, CR or CRLF. Leaves no line at the file's end. */
static gem_status read_line(reader *self) {
    self->length = 0;
    self->line_number++;
    for (int c = 0; c != '\n' && (c = getc_unlocked(self->file)) != EOF;) {
        if (c == '\0')
            return gem_fail(GEM_FAILED, "%s is not text in UTF-8; it may be UTF-16, or binary",
                            self->name);
        if (c == '\r') {
            const int next = getc_unlocked(self->file);
            if (next != '\n')
                ungetc(next, self->file);
            c = '\n';
        }
        if (self->length == self->capacity) {
            char *grown = realloc(self->line, self->capacity = 2 * self->capacity + 256);
            if (!grown)
                return gem_fail_memory();
            self->line = grown;
        }
        self->line[self->length++] = (char)c;
    }
    return ferror(self->file) ? gem_fail(GEM_FAILED, "cannot read %s: %m", self->name) : GEM_OK;
}

/* Copies a field without the blanks around it, and returns its number, or NOWHERE for none. */
static long take_field(reader *self, const char *field, size_t length, char text[CELL_BYTES]) {
    for (; length && (*field == ' ' || *field == '\t'); length--)
        field++;
    while (length && (field[length - 1] == ' ' || field[length - 1] == '\t'))
        length--;
    if (!length && self->delimiter == ' ')
        return NOWHERE;
    const size_t kept = length < CELL_BYTES ? length : CELL_BYTES - 1;
    if (kept)
        memcpy(text, field, kept);
    text[kept] = '\0';
    self->filled_fields = length ? self->fields + 1 : self->filled_fields;
    return self->fields++;
}

static void on_name(void *field, size_t length, void *context) {
    reader *self = context;
    char name[CELL_BYTES];
    const long number = take_field(self, field, length, name);
    if (number == NOWHERE)
        return;
    const size_t used = strlen(self->listed);
    snprintf(self->listed + used, sizeof self->listed - used, "%s%s", number ? ", " : "", name);
    for (size_t i = 0; i < self->query->count; i++)
        if (!strcasecmp(name, self->query->names[i])) {
            if (self->position[i] != NOWHERE)
                self->twice = self->query->names[i];
            self->position[i] = number;
        }
}

static gem_status start_parser(const reader *self, unsigned char options,
                               struct csv_parser *parser) {
    if (csv_init(parser, options) != 0)
        return gem_fail_memory();
    csv_set_delim(parser, (unsigned char)self->delimiter);
    return GEM_OK;
}

/* Tries the line as a header. Gives the number of wanted columns in it, and one that is missing. */
static gem_status try_header(reader *self, size_t *found, const char **missing) {
    size_t skipped = self->length >= 3 && !memcmp(self->line, "\xEF\xBB\xBF", 3) ? 3 : 0;
    skipped +=
        skipped < self->length && self->line[skipped] == '#'; /* as numpy.savetxt writes it */
    self->fields = self->filled_fields = 0;
    self->twice = NULL;
    self->listed[0] = '\0';
    for (size_t i = 0; i < self->query->count; i++)
        self->position[i] = NOWHERE;
    struct csv_parser parser;
    GEM_TRY(start_parser(self, 0, &parser));
    csv_parse(&parser, self->line + skipped, self->length - skipped, on_name, NULL, self);
    csv_fini(&parser, on_name, NULL, self);
    csv_free(&parser);
    *found = 0;
    *missing = NULL;
    for (size_t i = self->query->count; i-- > 0;)
        if (self->position[i] != NOWHERE)
            ++*found;
        else if (!(self->query->optional >> i & 1))
            *missing = self->query->names[i];
    return GEM_OK;
}

static gem_status find_header(reader *self) {
    char complaint[GEM_MESSAGE_BYTES / 2] = " is empty";
    size_t best = 0;
    for (;;) {
        GEM_TRY(read_line(self));
        if (!self->length || self->line_number > MAX_TITLE_LINES)
            return gem_fail(GEM_FAILED, "%s%s", self->name, complaint);
        for (const char *delimiter = ",;\t| "; *delimiter; delimiter++) {
            size_t found;
            const char *missing;
            self->delimiter = *delimiter;
            GEM_TRY(try_header(self, &found, &missing));
            self->columns = self->fields;
            if (!missing && self->twice)
                return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": two columns are named '%s'",
                                self->name, self->line_number, self->twice);
            if (!missing)
                return GEM_OK;
            /* A title is easily split into words, so spaces count only where they find a column. */
            const size_t likeness = 4 * found + (self->filled_fields > 0) +
                                    (self->filled_fields > 1 && *delimiter != ' ');
            if (likeness > best)
                snprintf(complaint, sizeof complaint,
                         " has no column '%s'; its header, at line %" PRIu64 ", seems to be: %s",
                         missing, self->line_number, self->listed);
            best = likeness > best ? likeness : best;
        }
    }
}

static void on_field(void *field, size_t length, void *context) {
    reader *self = context;
    char text[CELL_BYTES];
    const long number = take_field(self, field, length, text);
    for (size_t i = 0; i < self->query->count; i++)
        if (number != NOWHERE && self->position[i] == number)
            memcpy(self->text[i], text, strlen(text) + 1);
}

static gem_status handle_row(reader *self) {
    const gem_query *query = self->query;
    gem_cell cells[GEM_MAX_COLUMNS] = {{0}};
    bool is_header = true; /* again, as in files that were joined */
    for (size_t i = 0; i < query->count; i++) {
        if (self->position[i] == NOWHERE)
            continue;
        const bool present = self->position[i] < self->fields;
        if (!present && !(query->optional >> i & 1))
            return gem_fail(GEM_FAILED, "the row ends before its %s", query->names[i]);
        cells[i] = (gem_cell){query->names[i], present ? self->text[i] : "", 0, self->delimiter};
        is_header &= !strcasecmp(cells[i].text, query->names[i]);
    }
    /* CoMPASS appends waveforms after semicolons. Elsewhere the fields may have slipped. */
    if (self->filled_fields > self->columns && self->delimiter != ';' && query->warn &&
        !self->warned) {
        gem_error_set("%s:%" PRIu64 ": more fields than the header names; the first %ld are used",
                      self->name, self->row_line, self->columns);
        query->warn(gem_error_message());
        self->warned = true;
    }
    return is_header ? GEM_OK : query->handle(query->context, cells);
}

static void on_row(int terminator, void *context) {
    reader *self = context;
    (void)terminator;
    if (self->status == GEM_OK && self->filled_fields)
        self->status = handle_row(self);
    self->fields = self->filled_fields = 0;
    if (self->status == GEM_OK)
        self->row_line = 0;
}

static gem_status parse_rows(reader *self, struct csv_parser *parser) {
    self->fields = self->filled_fields = 0;
    bool parsed = true;
    while (parsed && self->status == GEM_OK) {
        GEM_TRY(read_line(self));
        if (!self->length)
            break;
        if (!self->row_line && (self->line[0] == '#' || self->line[0] == '\n'))
            continue;
        self->row_line = self->row_line ? self->row_line : self->line_number;
        parsed =
            csv_parse(parser, self->line, self->length, on_field, on_row, self) == self->length;
    }
    if (self->status == GEM_OK && (!parsed || csv_fini(parser, on_field, on_row, self) != 0))
        self->status = csv_error(parser) == CSV_EPARSE
                           ? gem_fail(GEM_FAILED, "a quote is not closed, or out of place")
                           : gem_fail_memory();
    return self->status == GEM_OK ? GEM_OK
                                  : gem_fail(self->status, "%s:%" PRIu64 ": %s", self->name,
                                             self->row_line, gem_error_message());
}

static gem_status read_table(reader *self) {
    struct csv_parser parser;
    GEM_TRY(find_header(self));
    GEM_TRY(start_parser(self, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL, &parser));
    const gem_status status = parse_rows(self, &parser);
    csv_free(&parser);
    return status;
}

gem_status gem_table_read(const char *path, const gem_query *query) {
    const bool is_standard = !strcmp(path, "-");
    reader self = {.name = is_standard ? "standard input" : path,
                   .query = query,
                   .file = is_standard ? stdin : fopen(path, "re")};
    if (!self.file)
        return gem_fail(GEM_FAILED, "cannot open %s: %m", path);
    const gem_status status = read_table(&self);
    if (!is_standard)
        fclose(self.file);
    free(self.line);
    return status;
}
