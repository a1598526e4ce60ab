#include "io/npy_reader.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "io/npy.h"

/* An array with more columns than this, and a row for each plain name, lies on its side. */
enum { MOST_LIKELY_COLUMNS = 16, FEWEST_INDEXED_ROWS = 3 };

typedef struct reader {
    const char *path;
    const char *const *plain_names;
    size_t plain_count;
    const gem_query *query;
    uint64_t rows; /* in the arrays before this one */
} reader;

static gem_status name_columns(const reader *self, const gem_npy *npy, gem_layout *row) {
    gem_field field = npy->item.fields[0];
    *row = (gem_layout){.record_bytes =
                            npy->item.record_bytes * (npy->is_fortran ? 1 : npy->shape[1])};
    for (uint64_t column = 0; column < npy->shape[1]; column++) {
        field.first_bit = column * field.bits * (npy->is_fortran ? npy->shape[0] : 1);
        GEM_TRY(gem_layout_add(row, gem_format_decimal((gem_decimal){column, 0}).text, field));
        if (column < self->plain_count)
            GEM_TRY(gem_layout_add(row, self->plain_names[column], field));
    }
    return GEM_OK;
}

/* Whether the first column counts the rows, from 0 or from 1. */
static bool has_index(const gem_npy *npy, const gem_layout *row) {
    double first = 0;
    for (uint64_t i = 0; i < npy->shape[0]; i++) {
        const uint64_t bits = gem_field_get(row->fields, npy->data + i * row->record_bytes);
        const double value = row->fields->kind == GEM_FLOAT ? gem_double_of(bits) : (double)bits;
        first = i == 0 && value == 1 ? 1 : first;
        if (value != first + (double)i)
            return false;
    }
    return npy->shape[0] >= FEWEST_INDEXED_ROWS;
}

static gem_status refuse_shape(const reader *self, const gem_npy *npy) {
    return gem_fail(GEM_FAILED,
                    "%s has %" PRIu64 " rows of %" PRIu64
                    " columns, and a row should be one event; "
                    "transpose it, as array.T does, or choose columns by number, as in --columns "
                    "channel=0,charge=1,time=2",
                    self->path, npy->shape[0], npy->shape[1]);
}

/* With more columns than plain names, it is a guess that the first ones are meant. */
static gem_status check_guess(const reader *self, const gem_npy *npy, const gem_layout *row) {
    if (npy->shape[0] >= self->plain_count && npy->shape[0] < npy->shape[1])
        return refuse_shape(self, npy);
    if (has_index(npy, row))
        return gem_fail(GEM_FAILED,
                        "%s: column 0 counts the rows, like an index; choose columns by number, as "
                        "in --columns channel=1,charge=2,time=3",
                        self->path);
    if (!self->rows)
        gem_warn(self->query->warn,
                 "%s has %" PRIu64 " columns with no names, and the first %zu are used; choose "
                 "them by number, as in --columns channel=0,charge=1,time=2",
                 self->path, npy->shape[1], self->plain_count);
    return GEM_OK;
}

/* Whether the user has left the choice of columns to their order. */
static bool goes_by_order(const reader *self) {
    for (size_t c = 0; c < self->plain_count; c++)
        if (strcmp(self->query->names[c], self->plain_names[c]) != 0)
            return false;
    return self->plain_count > 0;
}

static gem_status lay_out_plain(const reader *self, gem_npy *npy, gem_layout *row) {
    if (goes_by_order(self) && npy->shape[0] == self->plain_count &&
        npy->shape[1] > MOST_LIKELY_COLUMNS) {
        npy->shape[0] = npy->shape[1];
        npy->shape[1] = self->plain_count;
        npy->is_fortran = !npy->is_fortran;
    }
    if (name_columns(self, npy, row) != GEM_OK)
        return refuse_shape(self, npy);
    const bool is_guess = goes_by_order(self) && npy->shape[1] > self->plain_count;
    return is_guess && self->query->warn ? check_guess(self, npy, row) : GEM_OK;
}

static gem_status check_types(const reader *self, const gem_npy *npy) {
    const gem_query *query = self->query;
    for (const gem_npy_unread *field = npy->unread; field < npy->unread + npy->unread_count;
         field++)
        for (size_t c = 0; c < query->count; c++)
            if (!strcasecmp(field->name, query->names[c]) && !(query->optional >> c & 1) &&
                !gem_layout_find(&npy->item, field->name))
                return gem_fail(GEM_FAILED,
                                "%s: the field '%s' is %s, and must be one integer or float; "
                                "convert it, as astype('int64') does",
                                self->path, field->name, field->type);
    return GEM_OK;
}

/* Takes one array off the front of `rest`. */
static gem_status read_array(reader *self, gem_mapping *rest) {
    gem_npy npy;
    GEM_TRY(gem_npy_parse(*rest, self->path, &npy));
    gem_layout row = npy.item;
    const bool is_plain = !*row.fields[0].name;
    if (npy.axes != 1u + is_plain)
        return gem_fail(GEM_FAILED,
                        "%s is no table: it needs named fields and one axis, or else two axes",
                        self->path);
    if (is_plain)
        GEM_TRY(lay_out_plain(self, &npy, &row));
    GEM_TRY(check_types(self, &npy));
    GEM_TRY(gem_layout_read(&row, self->path, npy.data, self->rows, npy.shape[0], self->query));
    self->rows += npy.shape[0];
    *rest = (gem_mapping){npy.end, rest->size - (size_t)(npy.end - rest->bytes)};
    return GEM_OK;
}

gem_status gem_npy_read_table(const char *path, const char *const *plain_names,
                              const gem_query *query) {
    reader self = {.path = path, .plain_names = plain_names, .query = query};
    while (plain_names[self.plain_count])
        self.plain_count++;
    gem_mapping file;
    GEM_TRY(gem_map_path(path, &file));
    gem_mapping rest = file;
    gem_status status = read_array(&self, &rest);
    while (status == GEM_OK && gem_npy_begins(rest))
        status = read_array(&self, &rest);
    if (status == GEM_OK && rest.size && query->warn)
        gem_warn(query->warn,
                 "%s: %zu bytes after the %" PRIu64 " rows that its header gives are left out; "
                 "did its writer stop early?",
                 path, rest.size, self.rows);
    gem_unmap(&file);
    return status;
}
