#include "base/csv_line.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

/* It leaves room for a long waveform in each row. */
enum { MAX_ROW_BYTES = 16 << 20 };

/* Makes room for one more byte of the line and its end. Tells how long it may grow before more is
 * needed. */
static gem_status make_room(gem_csv *self, size_t length, size_t *room) {
    if (self->row_bytes + length >= MAX_ROW_BYTES)
        return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": the row is longer than %d MiB%s", self->name,
                        self->row_line ? self->row_line : self->line_number, MAX_ROW_BYTES >> 20,
                        self->row_line ? "; is a quote not closed?" : "");
    char *line = gem_array_with_room(self->line, length + 1, &self->capacity, 1);
    if (!line)
        return gem_fail_memory();
    self->line = line;
    *room = GEM_MIN(self->capacity - 1, MAX_ROW_BYTES - self->row_bytes);
    return GEM_OK;
}

gem_status gem_csv_read_line(gem_csv *self) {
    FILE *file = self->file;
    size_t length = 0, room = 0;
    self->line_number++;
    for (int c = 0; c != '\n' && (c = getc_unlocked(file)) != EOF;) {
        if (c == '\0')
            return gem_fail(GEM_FAILED, "%s is not text in UTF-8; it may be UTF-16, or binary",
                            self->name);
        if (c == '\r') {
            const int next = getc_unlocked(file);
            if (next != '\n')
                ungetc(next, file);
            c = '\n';
        }
        if (length == room)
            GEM_TRY(make_room(self, length, &room));
        self->line[length++] = (char)c;
    }
    self->length = length;
    if (length)
        self->line[length] = '\0';
    return ferror_unlocked(file) ? gem_fail(GEM_FAILED, "cannot read %s: %m", self->name) : GEM_OK;
}

/* Leaves out the blanks around a field, and returns its number, or GEM_NOWHERE for none. */
static inline long count_field(gem_csv *self, const char **field, size_t *length) {
    for (; *length && (**field == ' ' || **field == '\t'); --*length)
        ++*field;
    while (*length && ((*field)[*length - 1] == ' ' || (*field)[*length - 1] == '\t'))
        --*length;
    if (!*length && self->header.delimiter == ' ')
        return GEM_NOWHERE;
    self->filled_fields = *length ? self->fields + 1 : self->filled_fields;
    return self->fields++;
}

static void copy_field(const char *field, size_t length, char text[GEM_CELL_BYTES]) {
    const size_t kept = GEM_MIN(length, GEM_CELL_BYTES - 1);
    for (size_t i = 0; i < kept; i++)
        text[i] = field[i];
    text[kept] = '\0';
}

long gem_csv_take_field(gem_csv *self, const char *field, size_t length,
                        char text[GEM_CELL_BYTES]) {
    const long number = count_field(self, &field, &length);
    copy_field(field, length, text);
    return number;
}

/* Two stray quotes make one field of all the rows between them, delimiters and all. */
static bool looks_like_rows(const gem_csv *self, const char *field, size_t length) {
    long delimiters = 0;
    bool has_number = false;
    for (size_t i = 0; i + 1 < length; i++) {
        delimiters += field[i] == self->header.delimiter;
        has_number |= field[i] == self->header.delimiter && isdigit((unsigned char)field[i + 1]);
    }
    return has_number && delimiters >= self->header.columns - 1 && memchr(field, '\n', length);
}

void gem_csv_keep_field(void *field, size_t length, void *context) {
    gem_csv *self = context;
    if (self->row_line && self->row_line < self->line_number)
        self->holds_rows |= looks_like_rows(self, field, length);
    const char *start = field;
    const long number = count_field(self, &start, &length);
    for (size_t i = 0; number != GEM_NOWHERE && i < self->query->count; i++)
        if (self->header.position[i] == number)
            copy_field(start, length, self->text[i]);
}

gem_status gem_csv_start_parser(const gem_csv *self, unsigned char options,
                                struct csv_parser *parser) {
    if (csv_init(parser, options) != 0)
        return gem_fail_memory();
    csv_set_delim(parser, (unsigned char)self->header.delimiter);
    /* By default its buffer grows by 128 bytes, and a long field may be copied each time. */
    csv_set_blk_size(parser, GEM_MIB);
    return GEM_OK;
}

size_t gem_csv_bom_bytes(const gem_csv *self) {
    return strncmp(self->line, GEM_BOM, 3) ? 0 : 3;
}

gem_status gem_csv_split_line(gem_csv *self, size_t skipped, void (*take)(void *, size_t, void *)) {
    struct csv_parser parser;
    self->fields = self->filled_fields = 0;
    GEM_TRY(gem_csv_start_parser(self, 0, &parser));
    csv_parse(&parser, self->line + skipped, self->length - skipped, take, NULL, self);
    csv_fini(&parser, take, NULL, self);
    csv_free(&parser);
    return GEM_OK;
}

gem_status gem_csv_try_as_row(gem_csv *self, const gem_header *header, bool *is_row) {
    self->header = *header;
    GEM_TRY(gem_csv_split_line(self, gem_csv_bom_bytes(self), gem_csv_keep_field));
    size_t numbers = 0;
    for (size_t i = 0; self->fields >= header->columns && i < self->query->count; i++)
        numbers += header->position[i] != GEM_NOWHERE && isdigit((unsigned char)*self->text[i]);
    *is_row = numbers > 1;
    return GEM_OK;
}

gem_status gem_csv_note_comment(gem_csv *self, const gem_header *header) {
    bool is_row;
    GEM_TRY(gem_csv_try_as_row(self, header, &is_row));
    /* Where spaces part the fields, any sentence has many. */
    is_row &= header->delimiter != ' ' || self->fields == header->columns;
    if (is_row && !self->commented_rows++)
        self->first_commented_line = self->line_number;
    self->fields = self->filled_fields = 0;
    return GEM_OK;
}

/* A row may begin with # too: #DIV/0!, #NAME?, #N/A and ##### are how spreadsheets save errors. */
bool gem_csv_is_comment(const gem_csv *self) {
    const char *line = self->line + gem_csv_bom_bytes(self);
    if (*line != '#')
        return false;
    const size_t word = 1 + strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    const char after_hashes = line[strspn(line, "#")];
    return !(word > 1 && (line[word] == '!' || line[word] == '?')) &&
           strncmp(line, "#N/A", 4) != 0 &&
           !(line[1] == '#' && after_hashes && strchr(",;", after_hashes));
}
