/* The state of a CSV file that is being read, and the splitting of its lines. libcsv parses; it is
 * fed by lines, so that they can be numbered. Only csv_header.c and table.c use this. */
#ifndef GEM_BASE_CSV_LINE_H
#define GEM_BASE_CSV_LINE_H

#include <csv.h>

#include "base/error.h"
#include "base/table.h"

#define GEM_BOM "\xEF\xBB\xBF"

enum { GEM_CELL_BYTES = 256, GEM_NOWHERE = -1, GEM_RECALLED_ROWS = 64 };

typedef struct gem_csv {
    const char *name;
    const gem_query *query;
    FILE *file;
    char block[BUFSIZ + 1]; /* read ahead, and ended with a NUL */
    size_t next, held;
    char *line;
    size_t length, capacity;
    uint64_t line_number, row_line;
    gem_header header;
    /* As the file spells it, with no line end; NULL if the header is an earlier file's. */
    char *header_line;
    size_t header_length;
    char other[GEM_CELL_BYTES]; /* a name in it that the query lacks, if there is one */

    /* While no header is found: what to say of the line that is most like one. */
    char complaint[GEM_MESSAGE_BYTES / 2];
    size_t likeness;

    /* Of the row being parsed. */
    long fields, filled_fields; /* the second counts up to the last that is not empty */
    char text[GEM_MAX_COLUMNS][GEM_CELL_BYTES];
    gem_cell cells[GEM_MAX_COLUMNS]; /* those of missing columns stay zeroed */
    const char *twice;
    char listed[GEM_MESSAGE_BYTES / 4];

    size_t row_bytes;
    bool holds_rows; /* in one of its quoted fields */

    uint64_t commented_rows, first_commented_line; /* of comments that look like rows */
    uint64_t rows;
    uint8_t last_lengths[GEM_RECALLED_ROWS]; /* of the latest rows' last cells */
    bool warned_of_fields, warned_of_quote, warned_of_header;
    gem_status status;
} gem_csv;

/* Reads up to and with LF, CR or CRLF. Leaves no line at the file's end. */
gem_status gem_csv_read_line(gem_csv *self);

size_t gem_csv_bom_bytes(const gem_csv *self);
bool gem_csv_is_comment(const gem_csv *self);

gem_status gem_csv_start_parser(const gem_csv *self, unsigned char options,
                                struct csv_parser *parser);

/* Hands the line's fields, from byte `skipped` on, to `take`, which gets the gem_csv as context. */
gem_status gem_csv_split_line(gem_csv *self, size_t skipped, void (*take)(void *, size_t, void *));

/* Copies a field without the blanks around it, and returns its number, or GEM_NOWHERE for none. */
long gem_csv_take_field(gem_csv *self, const char *field, size_t length, char text[GEM_CELL_BYTES]);

/* Takes a field from libcsv, and keeps its text if the query wants its column. */
void gem_csv_keep_field(void *field, size_t length, void *context);

/* Splits the line as a row under `header`, which becomes the file's. Tells whether it has the
 * fields of a row, with numbers in at least two of the columns wanted. */
gem_status gem_csv_try_as_row(gem_csv *self, const gem_header *header, bool *is_row);

/* Counts the line, which is a comment, if it would be a row under `header`. */
gem_status gem_csv_note_comment(gem_csv *self, const gem_header *header);

/* Sets the header, and leaves the first row as the line. */
gem_status gem_csv_find_header(gem_csv *self);

#endif
