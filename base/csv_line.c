#include "base/csv_line.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

/* It leaves room for a long waveform in each row. */
enum { MAX_ROW_BYTES = 16 << 20 };

/* Whether a byte of the file is left, which is then block[next]. */
static bool has_byte(gem_csv *self) {
    if (self->next == self->held && !feof(self->file)) {
        self->next = 0;
        self->held = fread(self->block, 1, sizeof self->block - 1, self->file);
        self->block[self->held] = '\0';
    }
    return self->next < self->held;
}

static gem_status extend_line(gem_csv *self, const char *bytes, size_t count) {
    const size_t length = self->length + count;
    if (self->row_bytes + length > MAX_ROW_BYTES)
        return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": the row is longer than %d MiB%s", self->name,
                        self->row_line ? self->row_line : self->line_number, MAX_ROW_BYTES >> 20,
                        self->row_line ? "; is a quote not closed?" : "");
    char *line = gem_array_with_room(self->line, length, &self->capacity, 1);
    if (!line)
        return gem_fail_memory();
    memcpy(line + self->length, bytes, count);
    line[length] = '\0';
    self->line = line;
    self->length = length;
    return GEM_OK;
}

gem_status gem_csv_read_line(gem_csv *self) {
    self->length = 0;
    self->line_number++;
    while (has_byte(self)) {
        const char *start = self->block + self->next;
        const size_t plain = strcspn(start, "\r\n");
        const char end = start[plain];
        const size_t count = plain + (end != '\0');
        GEM_TRY(extend_line(self, start, count));
        self->next += count;
        if (end) {
            self->line[self->length - 1] = '\n';
            if (end == '\r' && has_byte(self) && self->block[self->next] == '\n')
                self->next++;
            return GEM_OK;
        }
        if (self->next < self->held)
            return gem_fail(GEM_FAILED, "%s is not text in UTF-8; it may be UTF-16, or binary",
                            self->name);
    }
    return ferror(self->file) ? gem_fail(GEM_FAILED, "cannot read %s: %m", self->name) : GEM_OK;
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
