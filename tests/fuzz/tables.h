/* What must hold of any layout, and of the rows that are read with it. */
#ifndef GEM_TESTS_FUZZ_TABLES_H
#define GEM_TESTS_FUZZ_TABLES_H

#include "io/layout.h"
#include "tests/fuzz/fuzz.h"

static inline void check_layout(const gem_layout *layout) {
    uint64_t end = 0;
    require(layout->count && layout->count <= GEM_MAX_FIELDS);
    for (const gem_field *field = layout->fields; field < layout->fields + layout->count; field++) {
        require(field->bits >= 1 && field->bits <= 64 && field->first_bit >= end);
        require(field->kind != GEM_FLOAT || field->bits == 32 || field->bits == 64);
        /* A name is cut to fit, and may then look like another. */
        require(gem_layout_find(layout, field->name) == field ||
                strlen(field->name) == sizeof field->name - 1);
        end = field->first_bit + field->bits;
    }
    require(end <= 8 * layout->record_bytes);
}

typedef struct table {
    gem_query query;
    uint64_t rows;
} table;

static inline gem_status count_row(void *context, const gem_cell *cells) {
    table *self = context;
    for (const gem_cell *cell = cells; cell < cells + self->query.count; cell++) {
        gem_signed_decimal value;
        if (cell->column && gem_cell_exact(cell, &value) == GEM_OK && !cell->text)
            require(!value.is_negative && gem_decimal_to_double(value.size) == (double)cell->whole);
    }
    self->rows++;
    return GEM_OK;
}

/* A query for these columns, of which all but the first are optional. */
static inline void open_table(table *self, const char *const *names) {
    *self = (table){
        .query = {.optional = ~1u, .handle = count_row, .context = self, .warn = check_line}};
    for (; *names; names++)
        self->query.names[self->query.count++] = *names;
}

#endif
