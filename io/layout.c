#include "io/layout.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/file.h"
#include "base/util.h"

enum { MAX_RECORD_BYTES = 1 << 16 };

uint64_t gem_bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

double gem_double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

const gem_field *gem_layout_find(const gem_layout *layout, const char *name) {
    for (size_t i = 0; i < layout->count; i++)
        if (!strcasecmp(layout->fields[i].name, name))
            return &layout->fields[i];
    return NULL;
}

gem_status gem_layout_add(gem_layout *layout, const char *name, gem_field field) {
    if (layout->count == GEM_MAX_FIELDS)
        return gem_fail(GEM_INVALID, "more than %d fields", GEM_MAX_FIELDS);
    if (gem_layout_find(layout, name))
        return gem_fail(GEM_INVALID, "two fields are named '%s'", name);
    snprintf(field.name, sizeof field.name, "%s", name);
    layout->fields[layout->count++] = field;
    return GEM_OK;
}

static gem_status parse_type(const char *text, gem_field *field) {
    const char *kind = *text ? strchr("uifUIF", *text) : NULL;
    char *order = NULL;
    const unsigned long bits = kind ? strtoul(text + 1, &order, 10) : 0;
    if (bits < 1 || bits > 64 ||
        (strcasecmp(order, "le") != 0 && strcasecmp(order, "be") != 0 && *order))
        return gem_fail(GEM_INVALID, "'%s' is not a type such as u8, u48be, i16le or f64le", text);
    field->kind = *kind == 'u' || *kind == 'U'   ? GEM_UNSIGNED
                  : *kind == 'i' || *kind == 'I' ? GEM_SIGNED
                                                 : GEM_FLOAT;
    field->bits = (unsigned)bits;
    field->is_big_endian = !strcasecmp(order, "be");
    if (field->kind == GEM_FLOAT && bits != 32 && bits != 64)
        return gem_fail(GEM_INVALID, "a float has 32 or 64 bits");
    if (!*order && (bits != 8 || field->first_bit % 8))
        return gem_fail(GEM_INVALID, "'%s' needs its order: le or be", text);
    return GEM_OK;
}

static char *trimmed(char *text) {
    text += strspn(text, " ");
    for (char *end = text + strlen(text); end > text && end[-1] == ' ';)
        *--end = '\0';
    return text;
}

/* `last` is the field before, skipped or not, and says where this one starts. */
static gem_status parse_item(char *item, gem_field *last, gem_layout *layout) {
    const char *name = trimmed(strsep(&item, ":"));
    if (!item || !*name)
        return gem_fail(GEM_INVALID, "'%s' is not NAME:TYPE", name);
    const char *type = trimmed(item);
    const bool skips = !strcasecmp(name, "skip");
    gem_field field = {.first_bit = last->first_bit + last->bits};
    uint64_t bytes = 0;
    if (!strcasecmp(name, "header")) {
        GEM_TRY(gem_parse_bytes(type, &bytes));
        layout->header_bytes = bytes;
        return GEM_OK;
    }
    if (skips && *type >= '0' && *type <= '9') {
        GEM_TRY(gem_parse_whole(type, 0, MAX_RECORD_BYTES, &bytes));
        field.bits = 8 * (unsigned)bytes;
        field.is_big_endian = last->is_big_endian;
    } else {
        GEM_TRY(parse_type(type, &field));
    }
    if (field.first_bit % 8 && field.is_big_endian != last->is_big_endian)
        return gem_fail(GEM_INVALID, "'%s' shares a byte with a field of the other order", name);
    *last = field;
    return skips ? GEM_OK : gem_layout_add(layout, name, field);
}

gem_status gem_layout_parse(const char *text, gem_layout *layout) {
    char *copy = strdup(text), *rest = copy;
    if (!copy)
        return gem_fail_memory();
    *layout = (gem_layout){0};
    gem_field last = {0};
    gem_status status = GEM_OK;
    while (status == GEM_OK && rest)
        status = parse_item(strsep(&rest, ","), &last, layout);
    free(copy);
    GEM_TRY(status);
    const uint64_t bits = last.first_bit + last.bits;
    if (bits % 8 || !layout->count)
        return gem_fail(GEM_INVALID,
                        "a record needs a field, and whole bytes; this has %" PRIu64 " bits", bits);
    layout->record_bytes = bits / 8;
    return GEM_OK;
}

/* The bytes that a field touches, read as one number, hold it at `shift`. */
typedef struct extent {
    size_t first, bytes;
    unsigned shift;
} extent;

static extent extent_of(const gem_field *field) {
    const unsigned lead = field->first_bit % 8, bytes = (lead + field->bits + 7) / 8;
    return (extent){field->first_bit / 8, bytes,
                    field->is_big_endian ? 8 * bytes - lead - field->bits : lead};
}

static uint64_t extend(const gem_field *field, uint64_t value) {
    const unsigned unused = 64 - field->bits;
    return field->kind == GEM_SIGNED ? (uint64_t)((int64_t)(value << unused) >> unused)
                                     : value << unused >> unused;
}

/* Nearly all fields are little-endian and of a usual size, and take one load. */
static uint64_t load_bits(const gem_field *field, const uint8_t *record) {
    const extent at = extent_of(field);
    if (!field->is_big_endian && (at.bytes == 2 || at.bytes == 8)) {
        uint64_t loaded = 0;
        if (at.bytes == 2)
            memcpy(&loaded, record + at.first, 2);
        else
            memcpy(&loaded, record + at.first, 8);
        return loaded >> at.shift;
    }
    gem_u128 word = 0;
    for (size_t i = 0; i < at.bytes; i++)
        word = word << 8 | record[at.first + (field->is_big_endian ? i : at.bytes - 1 - i)];
    return (uint64_t)(word >> at.shift);
}

uint64_t gem_field_get(const gem_field *field, const uint8_t *record) {
    const uint64_t value = extend(field, load_bits(field, record));
    if (field->kind != GEM_FLOAT || field->bits == 64)
        return value;
    float narrow;
    memcpy(&narrow, &value, sizeof narrow);
    return gem_bits_of(narrow);
}

bool gem_field_put(const gem_field *field, uint64_t value, uint8_t *record) {
    if (field->kind == GEM_FLOAT && field->bits == 32) {
        const float narrow = (float)gem_double_of(value);
        if (gem_bits_of(narrow) != value)
            return false;
        value = 0;
        memcpy(&value, &narrow, sizeof narrow);
    }
    if (extend(field, value) != value)
        return false;
    const extent at = extent_of(field);
    gem_u128 word = (gem_u128)(value & UINT64_MAX >> (64 - field->bits)) << at.shift;
    for (size_t i = 0; i < at.bytes; i++, word >>= 8)
        record[at.first + (field->is_big_endian ? at.bytes - 1 - i : i)] |= (uint8_t)word;
    return true;
}

/* With no more digits than tell it apart: 1e-6 s, spelt as 9.9999999999999995e-07, loses a tick. */
static void spell_float(double value, unsigned bits, gem_short_text *text) {
    for (int digits = bits == 64 ? DBL_DIG : FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text->text, sizeof text->text, "%.*g", digits, value);
        if ((bits == 64 ? strtod(text->text, NULL) : strtof(text->text, NULL)) == value)
            break;
    }
}

/* What is not a plain whole number becomes text, as it would be in a CSV file. */
static gem_status read_cell(const gem_field *field, const uint8_t *record, gem_short_text *text,
                            gem_cell *cell) {
    cell->text = NULL;
    cell->whole = gem_field_get(field, record);
    if (field->kind == GEM_SIGNED && (int64_t)cell->whole < 0) {
        snprintf(text->text, sizeof text->text, "%" PRId64, (int64_t)cell->whole);
        cell->text = text->text;
    } else if (field->kind == GEM_FLOAT) {
        const double value = gem_double_of(cell->whole);
        if (value > (field->bits == 64 ? 0x1p53 : 0x1p24))
            return gem_fail(GEM_FAILED,
                            "%s: a float cannot hold %.17g exactly; save it as an integer",
                            field->name, value);
        if (value >= 0 && value == floor(value)) {
            cell->whole = (uint64_t)value;
        } else {
            spell_float(value, field->bits, text);
            cell->text = text->text;
        }
    }
    return GEM_OK;
}

static gem_status refuse_missing(const gem_layout *layout, const char *name, const char *column) {
    gem_error_set("%s has no field '%s'; its fields are", name, column);
    for (size_t i = 0; i < layout->count; i++)
        gem_error_set("%s%s %s", gem_error_message(), i ? "," : "", layout->fields[i].name);
    return GEM_FAILED;
}

gem_status gem_layout_read(const gem_layout *layout, const char *name, const uint8_t *records,
                           uint64_t first, size_t count, const gem_query *query) {
    const gem_field *fields[GEM_MAX_COLUMNS];
    gem_cell cells[GEM_MAX_COLUMNS] = {{0}};
    gem_short_text texts[GEM_MAX_COLUMNS];
    const size_t columns = query->count;
    for (size_t c = 0; c < columns; c++) {
        fields[c] = gem_layout_find(layout, query->names[c]);
        if (!fields[c] && !(query->optional >> c & 1))
            return refuse_missing(layout, name, query->names[c]);
        cells[c].column = fields[c] ? query->names[c] : NULL;
    }
    for (size_t i = 0; i < count; i++) {
        gem_status status = GEM_OK;
        for (size_t c = 0; c < columns && status == GEM_OK; c++)
            if (fields[c])
                status =
                    read_cell(fields[c], records + i * layout->record_bytes, &texts[c], &cells[c]);
        if (status == GEM_OK)
            status = query->handle(query->context, cells);
        if (status != GEM_OK)
            return gem_fail(status, "%s: record %" PRIu64 ": %s", name, first + i,
                            gem_error_message());
    }
    return GEM_OK;
}

static gem_status read_mapped(const gem_layout *layout, const char *path, gem_mapping file,
                              const gem_query *query) {
    if (file.size < layout->header_bytes)
        return gem_fail(GEM_FAILED, "%s is shorter than its header of %zu bytes", path,
                        layout->header_bytes);
    const size_t bytes = file.size - layout->header_bytes, count = bytes / layout->record_bytes;
    if (bytes % layout->record_bytes)
        return gem_fail(GEM_FAILED,
                        "%s holds %zu records of %zu bytes, and %zu stray bytes; is the layout "
                        "right? --layout gives it",
                        path, count, layout->record_bytes, bytes % layout->record_bytes);
    return gem_layout_read(layout, path, count ? file.bytes + layout->header_bytes : NULL, 0, count,
                           query);
}

gem_status gem_layout_read_file(const gem_layout *layout, const char *path,
                                const gem_query *query) {
    gem_mapping file;
    if (!strcmp(path, "-"))
        return gem_fail(GEM_INVALID, "only CSV can come from standard input; give a file");
    GEM_TRY(gem_map_path(path, &file));
    const gem_status status = read_mapped(layout, path, file, query);
    gem_unmap(&file);
    return status;
}
