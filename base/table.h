/* Tables with named columns, and the reading of CSV as people save it (docs/import.md). */
#ifndef GEM_BASE_TABLE_H
#define GEM_BASE_TABLE_H

#include <stdio.h>

#include "base/number.h"

enum { GEM_MAX_COLUMNS = 17 };

typedef struct gem_cell {
    const char *column; /* NULL if the table has no such column */
    const char *text;   /* NULL if the value is `whole` */
    uint64_t whole;
    char delimiter; /* of the text's file, which tells what a comma or a point may mean */
} gem_cell;

/* Gets a row's cells, in the order of the query's names. Its failure gains the row's place. */
typedef gem_status gem_row_handler(void *context, const gem_cell *cells);

typedef void gem_warner(const char *text);

#define gem_warn(warner, ...) (gem_error_set(__VA_ARGS__), (warner)(gem_error_message()))

/* Where a CSV file has a query's columns. */
typedef struct gem_header {
    char delimiter; /* 0 while there is no header */
    long position[GEM_MAX_COLUMNS], columns;
} gem_header;

typedef struct gem_query {
    size_t count;
    const char *names[GEM_MAX_COLUMNS]; /* in any letter case */
    unsigned optional;                  /* a bit for each name */
    unsigned dispensable; /* the optional columns for whose sake no table is refused */
    gem_row_handler *handle;
    void *context;
    gem_warner *warn;       /* if NULL, what would be a warning is a failure */
    bool fears_misspelling; /* refuses a table that lacks an optional column and has another */
    /* If given, it keeps each CSV file's header, for a later file that begins with a row. */
    gem_header *last_header;
} gem_query;

/* The path "-" is standard input. */
gem_status gem_table_read(const char *path, const gem_query *query);

/* The same from an open file. `name` is for messages. */
gem_status gem_table_read_stream(FILE *file, const char *name, const gem_query *query);

/* These fail with GEM_FAILED, naming the column, on all but a number from 0 to `max`. */
gem_status gem_cell_whole(const gem_cell *cell, uint64_t max, uint64_t *value);
gem_status gem_cell_decimal(const gem_cell *cell, double max, gem_decimal *value);
gem_status gem_cell_real(const gem_cell *cell, double max, double *value);

/* The same, from -max on. */
gem_status gem_cell_signed(const gem_cell *cell, double max, double *value);

typedef struct gem_signed_decimal {
    bool is_negative; /* never with a size of 0 */
    gem_decimal size;
} gem_signed_decimal;

/* Any number, with all its digits. */
gem_status gem_cell_exact(const gem_cell *cell, gem_signed_decimal *value);

/* Whether the column is missing, or has nothing in this row. */
bool gem_cell_is_empty(const gem_cell *cell);

/* As numbers if both are, and otherwise as text in any letter case. */
bool gem_cell_equals(const gem_cell *cell, const char *value);

#endif
