#include "io/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"

static const char magic[6] = "\x93NUMPY", kind_letters[] = "uif";

static void write_type(FILE *text, const gem_field *field) {
    fprintf(text, "'<%c%u'", kind_letters[field->kind], field->bits / 8);
}

void gem_npy_write_header(FILE *file, const gem_layout *item, size_t axes, const uint64_t *shape) {
    enum { PREFIX_BYTES = sizeof magic + 4, ALIGNMENT = 64, LONGEST_NUMBER = 20 };
    const long start = ftell(file);
    fwrite(magic, sizeof magic, 1, file);
    fwrite("\1\0\0", 4, 1, file); /* version 1.0, and room for the length */
    fputs("{'descr': ", file);
    if (*item->fields[0].name) {
        for (size_t i = 0; i < item->count; i++) {
            fprintf(file, "%s('%s', ", i ? ", " : "[", item->fields[i].name);
            write_type(file, &item->fields[i]);
            fputc(')', file);
        }
        fputc(']', file);
    } else {
        write_type(file, item->fields);
    }
    fputs(", 'fortran_order': False, 'shape': (", file);
    const int digits = fprintf(file, "%" PRIu64, shape[0]);
    for (size_t axis = 1; axis < axes; axis++)
        fprintf(file, ", %" PRIu64, shape[axis]);
    fputs(axes == 1 ? ",), }" : "), }", file);
    const long used = ftell(file) - start;
    const long end = (used - digits + LONGEST_NUMBER) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
    const uint16_t length = (uint16_t)(end - PREFIX_BYTES);
    fprintf(file, "%*s", (int)(end - used), "\n");
    fseek(file, start + PREFIX_BYTES - (long)sizeof length, SEEK_SET);
    fwrite(&length, sizeof length, 1, file);
    fseek(file, start + end, SEEK_SET);
}

/* The header is a Python literal. These take one token each, if it comes next. */
static bool take(const char **at, const char *token) {
    *at += strspn(*at, " ");
    const bool found = !strncmp(*at, token, strlen(token));
    *at += found ? strlen(token) : 0;
    return found;
}

static bool take_string(const char **at, char text[64]) {
    if (!take(at, "'"))
        return false;
    const size_t length = strcspn(*at, "'");
    snprintf(text, 64, "%.*s", (int)length, *at);
    *at += length;
    return take(at, "'");
}

static bool find_key(const char *header, const char *key, const char **at) {
    *at = strstr(header, key);
    return *at && take(at, key) && take(at, ":");
}

/* A field that is no number, such as text or padding, takes its room but gets no name. */
static bool add_typed(gem_layout *item, const char *name, const char *type) {
    if (strlen(type) < 3)
        return false;
    const char *kind = strchr(kind_letters, type[1] == 'b' ? 'u' : type[1]);
    const unsigned long bytes = strtoul(type + 2, NULL, 10) * (type[1] == 'U' ? 4 : 1);
    const gem_field field = {.kind = (gem_field_kind)(kind ? kind - kind_letters : 0),
                             .is_big_endian = type[0] == '>',
                             .bits = 8 * (unsigned)bytes,
                             .first_bit = 8 * item->record_bytes};
    item->record_bytes += bytes;
    const bool is_number = kind && bytes <= 8 && (field.kind != GEM_FLOAT || bytes >= 4);
    return bytes > 0 && bytes <= UINT16_MAX &&
           (!is_number || gem_layout_add(item, name, field) == GEM_OK);
}

static bool parse_item(const char *at, gem_layout *item) {
    char name[64], type[64];
    if (!take(&at, "["))
        return take_string(&at, type) && add_typed(item, "", type) && item->count;
    while (take(&at, "(")) {
        if (!take_string(&at, name) || !take(&at, ",") || !take_string(&at, type) ||
            !take(&at, ")") || !add_typed(item, name, type))
            return false;
        take(&at, ",");
    }
    return take(&at, "]") && item->count;
}

static bool parse_header(const char *header, gem_npy *npy) {
    const char *at;
    if (!find_key(header, "'descr'", &at) || !parse_item(at, &npy->item) ||
        !find_key(header, "'fortran_order'", &at))
        return false;
    npy->is_fortran = take(&at, "True");
    if (!find_key(header, "'shape'", &at) || !take(&at, "("))
        return false;
    while (!take(&at, ")")) {
        char *end;
        if (npy->axes == GEM_COUNT(npy->shape))
            return false;
        npy->shape[npy->axes++] = strtoull(at, &end, 10);
        if (end == at)
            return false;
        at = end;
        take(&at, ",");
    }
    return true;
}

gem_status gem_npy_parse(gem_mapping file, const char *name, gem_npy *npy) {
    *npy = (gem_npy){0};
    if (file.size < sizeof magic + 6 || memcmp(file.bytes, magic, sizeof magic) != 0)
        return gem_fail(GEM_FAILED, "%s is not a .npy file", name);
    const size_t length_bytes = file.bytes[sizeof magic] == 1 ? 2 : 4,
                 start = sizeof magic + 2 + length_bytes;
    size_t length = 0;
    memcpy(&length, file.bytes + start - length_bytes, length_bytes);
    if (length > file.size - start)
        return gem_fail(GEM_FAILED, "%s is shorter than its header says", name);
    char *header = strndup((const char *)file.bytes + start, length);
    if (!header)
        return gem_fail_memory();
    const bool understood = parse_header(header, npy);
    free(header);
    if (!understood)
        return gem_fail(GEM_FAILED,
                        "%s is not an array of numbers, or of flat records, with up to three axes",
                        name);
    npy->data = file.bytes + start + length;
    uint64_t bytes = npy->item.record_bytes;
    bool overflows = false;
    for (size_t axis = 0; axis < npy->axes; axis++)
        overflows |= __builtin_mul_overflow(bytes, npy->shape[axis], &bytes);
    if (overflows || bytes > file.size - start - length)
        return gem_fail(GEM_FAILED, "%s is shorter than its header says", name);
    return GEM_OK;
}

bool gem_npy_is_plain(const gem_npy *npy, gem_field_kind kind, unsigned bits) {
    const gem_field *field = npy->item.fields;
    return !*field->name && field->kind == kind && field->bits == bits && !field->is_big_endian;
}

static gem_status name_columns(const gem_npy *npy, const char *const *plain_names,
                               gem_layout *row) {
    gem_field field = npy->item.fields[0];
    *row = (gem_layout){.record_bytes =
                            npy->item.record_bytes * (npy->is_fortran ? 1 : npy->shape[1])};
    for (uint64_t column = 0; column < npy->shape[1]; column++) {
        field.first_bit = column * field.bits * (npy->is_fortran ? npy->shape[0] : 1);
        GEM_TRY(gem_layout_add(row, gem_format_decimal((gem_decimal){column, 0}).text, field));
        if (*plain_names)
            GEM_TRY(gem_layout_add(row, *plain_names++, field));
    }
    return GEM_OK;
}

static gem_status read_mapped(gem_mapping file, const char *path, const char *const *plain_names,
                              const gem_query *query) {
    gem_npy npy;
    GEM_TRY(gem_npy_parse(file, path, &npy));
    gem_layout row = npy.item;
    const bool is_plain = !*row.fields[0].name;
    if (npy.axes != 1u + is_plain)
        return gem_fail(GEM_FAILED,
                        "%s is no table: it needs named fields and one axis, or else two axes",
                        path);
    if (is_plain && name_columns(&npy, plain_names, &row) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s has %" PRIu64 " columns; a row should be one event", path,
                        npy.shape[1]);
    return gem_layout_read(&row, path, npy.data, 0, npy.shape[0], query);
}

gem_status gem_npy_read_table(const char *path, const char *const *plain_names,
                              const gem_query *query) {
    gem_mapping file;
    GEM_TRY(gem_map_path(path, &file));
    const gem_status status = read_mapped(file, path, plain_names, query);
    gem_unmap(&file);
    return status;
}
