#include "base/csv_line.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

/* It leaves room for a long waveform in each row. */
enum { MAX_ROW_BYTES = 16 << 20 };

gem_status gem_csv_read_line(gem_csv *self) {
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
        if (self->row_bytes + self->length >= MAX_ROW_BYTES)
            return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": the row is longer than %d MiB%s",
                            self->name, self->row_line ? self->row_line : self->line_number,
                            MAX_ROW_BYTES >> 20, self->row_line ? "; is a quote not closed?" : "");
        char *line = gem_array_with_room(self->line, self->length + 1, &self->capacity, 1);
        if (!line)
            return gem_fail_memory();
        self->line = line;
        self->line[self->length++] = (char)c;
        self->line[self->length] = '\0';
    }
    return ferror(self->file) ? gem_fail(GEM_FAILED, "cannot read %s: %m", self->name) : GEM_OK;
}

long gem_csv_take_field(gem_csv *self, const char *field, size_t length,
                        char text[GEM_CELL_BYTES]) {
    for (; length && (*field == ' ' || *field == '\t'); length--)
        field++;
    while (length && (field[length - 1] == ' ' || field[length - 1] == '\t'))
        length--;
    if (!length && self->header.delimiter == ' ')
        return GEM_NOWHERE;
    const size_t kept = length < GEM_CELL_BYTES ? length : GEM_CELL_BYTES - 1;
    if (kept)
        memcpy(text, field, kept);
    text[kept] = '\0';
    self->filled_fields = length ? self->fields + 1 : self->filled_fields;
    return self->fields++;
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
    char text[GEM_CELL_BYTES];
    const long number = gem_csv_take_field(self, field, length, text);
    for (size_t i = 0; i < self->query->count; i++)
        if (number != GEM_NOWHERE && self->header.position[i] == number)
            memcpy(self->text[i], text, strlen(text) + 1);
    if (self->row_line && self->row_line < self->line_number)
        self->holds_rows |= looks_like_rows(self, field, length);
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
