/* The header is the line before the rows that, split at some delimiter, has the columns wanted.
 * That settles the delimiter, and skips any title. libcsv parses; this file feeds it by lines, to
 * number them. */
#include "core/table.h"

#include <csv.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/array.h"
#include "core/error.h"
#include "core/file.h"

enum { MAX_TITLE_LINES = 1000, CELL_BYTES = 256, NOWHERE = -1 };

typedef struct header {
    char delimiter;
    long position[GEM_MAX_COLUMNS], columns;
    char other[CELL_BYTES]; /* a name that the query lacks, if there is one */
} header;

typedef struct reader {
    const char *name;
    const gem_query *query;
    FILE *file;
    char *line;
    size_t length, capacity;
    uint64_t line_number, row_line;
    header header;

    /* While no header is found: what to say of the line that is most like one. */
    char complaint[GEM_MESSAGE_BYTES / 2];
    size_t likeness;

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
        char *line = gem_array_with_room(self->line, self->length + 1, &self->capacity, 1);
        if (!line)
            return gem_fail_memory();
        self->line = line;
        self->line[self->length++] = (char)c;
        self->line[self->length] = '\0';
    }
    return ferror(self->file) ? gem_fail(GEM_FAILED, "cannot read %s: %m", self->name) : GEM_OK;
}

/* Copies a field without the blanks around it, and returns its number, or NOWHERE for none. */
static long take_field(reader *self, const char *field, size_t length, char text[CELL_BYTES]) {
    for (; length && (*field == ' ' || *field == '\t'); length--)
        field++;
    while (length && (field[length - 1] == ' ' || field[length - 1] == '\t'))
        length--;
    if (!length && self->header.delimiter == ' ')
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
    bool is_wanted = false;
    for (size_t i = 0; i < self->query->count; i++)
        if (!strcasecmp(name, self->query->names[i])) {
            is_wanted = true;
            if (self->header.position[i] != NOWHERE)
                self->twice = self->query->names[i];
            self->header.position[i] = number;
        }
    if (!is_wanted && *name)
        memcpy(self->header.other, name, strlen(name) + 1);
}

static gem_status start_parser(const reader *self, unsigned char options,
                               struct csv_parser *parser) {
    if (csv_init(parser, options) != 0)
        return gem_fail_memory();
    csv_set_delim(parser, (unsigned char)self->header.delimiter);
    return GEM_OK;
}

static size_t bom_bytes(const reader *self) {
    return strncmp(self->line, "\xEF\xBB\xBF", 3) ? 0 : 3;
}

/* Tries the line as a header. Gives the number of wanted columns in it, and one that is missing. */
static gem_status try_header(reader *self, size_t *found, const char **missing) {
    size_t skipped = bom_bytes(self);
    skipped += self->line[skipped] == '#'; /* as numpy.savetxt writes it */
    self->fields = self->filled_fields = 0;
    self->twice = NULL;
    self->listed[0] = self->header.other[0] = '\0';
    for (size_t i = 0; i < self->query->count; i++)
        self->header.position[i] = NOWHERE;
    struct csv_parser parser;
    GEM_TRY(start_parser(self, 0, &parser));
    csv_parse(&parser, self->line + skipped, self->length - skipped, on_name, NULL, self);
    csv_fini(&parser, on_name, NULL, self);
    csv_free(&parser);
    *found = 0;
    *missing = NULL;
    for (size_t i = self->query->count; i-- > 0;)
        if (self->header.position[i] != NOWHERE)
            ++*found;
        else if (!(self->query->optional >> i & 1))
            *missing = self->query->names[i];
    return GEM_OK;
}

/* Tries the line with each delimiter. */
static gem_status match_header(reader *self, bool *matches) {
    *matches = false;
    for (const char *delimiter = ",;\t| "; *delimiter && !*matches; delimiter++) {
        size_t found;
        const char *missing;
        self->header.delimiter = *delimiter;
        GEM_TRY(try_header(self, &found, &missing));
        self->header.columns = self->fields;
        if (!missing && self->twice && *delimiter != ' ')
            return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": two columns are named '%s'", self->name,
                            self->line_number, self->twice);
        *matches = !missing && !self->twice;
        /* A title is easily split into words, so spaces count only where they find a column. */
        const size_t likeness =
            4 * found + (self->filled_fields > 0) + (self->filled_fields > 1 && *delimiter != ' ');
        if (missing && likeness > self->likeness) {
            snprintf(self->complaint, sizeof self->complaint,
                     " has no column '%s'; its header, at line %" PRIu64 ", seems to be: %s",
                     missing, self->line_number, self->listed);
            self->likeness = likeness;
        }
    }
    return GEM_OK;
}

/* A row may begin with # too: #DIV/0!, #NAME?, #N/A and ##### are how spreadsheets save errors. */
static bool is_comment(const reader *self) {
    const char *line = self->line + bom_bytes(self);
    if (*line != '#')
        return false;
    const size_t word = 1 + strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    const char after_hashes = line[strspn(line, "#")];
    return !(word > 1 && (line[word] == '!' || line[word] == '?')) &&
           strncmp(line, "#N/A", 4) != 0 &&
           !(line[1] == '#' && after_hashes && strchr(",;", after_hashes));
}

/* Leaves the first row as the line. A title may have the columns' names among its words, so a
 * header with spaces holds only if that row has as many fields. */
static gem_status find_header(reader *self) {
    header found = {0};
    bool is_commented = false, matches;
    strcpy(self->complaint, " is empty");
    for (;;) {
        GEM_TRY(read_line(self));
        if (!self->length || (!found.delimiter && self->line_number > MAX_TITLE_LINES))
            break;
        const bool is_remark = is_comment(self);
        if (!self->line[strspn(self->line, " \t\n")] ||
            (is_remark && found.delimiter && !is_commented))
            continue;
        GEM_TRY(match_header(self, &matches));
        if (matches) {
            found = self->header;
            is_commented = is_remark;
        } else if (found.delimiter && !is_remark) {
            if (found.delimiter != ' ' || self->fields == found.columns)
                break;
            snprintf(self->complaint, sizeof self->complaint,
                     ":%" PRIu64 ": %ld fields, under a header of %ld that spaces part",
                     self->line_number, self->fields, found.columns);
            self->likeness = SIZE_MAX;
            found.delimiter = '\0';
        }
    }
    self->header = found;
    return found.delimiter ? GEM_OK : gem_fail(GEM_FAILED, "%s%s", self->name, self->complaint);
}

static void on_field(void *field, size_t length, void *context) {
    reader *self = context;
    char text[CELL_BYTES];
    const long number = take_field(self, field, length, text);
    for (size_t i = 0; i < self->query->count; i++)
        if (number != NOWHERE && self->header.position[i] == number)
            memcpy(self->text[i], text, strlen(text) + 1);
}

static gem_status handle_row(reader *self) {
    const gem_query *query = self->query;
    gem_cell cells[GEM_MAX_COLUMNS] = {{0}};
    bool is_header = true; /* again, as in files that were joined */
    for (size_t i = 0; i < query->count; i++) {
        if (self->header.position[i] == NOWHERE)
            continue;
        const bool present = self->header.position[i] < self->fields;
        if (!present && !(query->optional >> i & 1))
            return gem_fail(GEM_FAILED, "the row ends before its %s", query->names[i]);
        cells[i] =
            (gem_cell){query->names[i], present ? self->text[i] : "", 0, self->header.delimiter};
        is_header &= !strcasecmp(cells[i].text, query->names[i]);
    }
    /* CoMPASS appends waveforms after semicolons. Elsewhere the fields may have slipped. */
    if (self->filled_fields > self->header.columns && self->header.delimiter != ';' &&
        !self->warned) {
        if (!query->warn)
            return gem_fail(GEM_FAILED,
                            "more fields than the header names; is a comma in a number?");
        gem_error_set("%s:%" PRIu64 ": more fields than the header names; the first %ld are used",
                      self->name, self->row_line, self->header.columns);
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
    while (self->length && parsed && self->status == GEM_OK) {
        if (self->row_line || !is_comment(self)) {
            const size_t skipped = bom_bytes(self), length = self->length - skipped;
            self->row_line = self->row_line ? self->row_line : self->line_number;
            parsed =
                csv_parse(parser, self->line + skipped, length, on_field, on_row, self) == length;
        }
        if (parsed && self->status == GEM_OK)
            GEM_TRY(read_line(self));
    }
    if (self->status == GEM_OK && (!parsed || csv_fini(parser, on_field, on_row, self) != 0))
        self->status = csv_error(parser) == CSV_EPARSE
                           ? gem_fail(GEM_FAILED, "a quote is not closed, or out of place")
                           : gem_fail_memory();
    return self->status == GEM_OK ? GEM_OK
                                  : gem_fail(self->status, "%s:%" PRIu64 ": %s", self->name,
                                             self->row_line, gem_error_message());
}

static gem_status check_spelling(const reader *self) {
    for (size_t i = 0; i < self->query->count; i++)
        if (self->header.position[i] == NOWHERE && *self->header.other)
            return gem_fail(GEM_FAILED,
                            "%s has a column '%s' but none '%s'; rename it, or add that",
                            self->name, self->header.other, self->query->names[i]);
    return GEM_OK;
}

static gem_status read_table(reader *self) {
    struct csv_parser parser;
    GEM_TRY(find_header(self));
    if (self->query->fears_misspelling)
        GEM_TRY(check_spelling(self));
    GEM_TRY(start_parser(self, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL, &parser));
    const gem_status status = parse_rows(self, &parser);
    csv_free(&parser);
    return status;
}

gem_status gem_table_read(const char *path, const gem_query *query) {
    const bool is_standard = !strcmp(path, "-");
    GEM_TRY(gem_note_input(is_standard ? "/dev/stdin" : path));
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
