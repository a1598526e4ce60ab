#include "io/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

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
    const char *quote = take(at, "\"") ? "\"" : take(at, "'") ? "'" : NULL;
    if (!quote)
        return false;
    const size_t length = strcspn(*at, quote);
    snprintf(text, 64, "%.*s", (int)length, *at);
    *at += length;
    return take(at, quote);
}

/* "(2, 3)". It fails on more than `*count` numbers, and leaves how many there were. */
static bool take_shape(const char **at, uint64_t *shape, size_t *count) {
    const size_t most = *count;
    if (!take(at, "("))
        return false;
    for (*count = 0; !take(at, ")"); take(at, ",")) {
        char *end;
        if (*count == most)
            return false;
        shape[(*count)++] = strtoull(*at, &end, 10);
        if (end == *at)
            return false;
        *at = end;
    }
    return true;
}

/* The key includes its colon, which tells it from a field of the same name. */
static bool find_key(const char *header, const char *key, const char **at) {
    *at = strstr(header, key);
    return *at && take(at, key);
}

/* For a type that cannot be read, by NumPy's letter for it. */
static const char *name_type(char letter) {
    switch (letter) {
    case 'm':
        return "timedelta64";
    case 'M':
        return "datetime64";
    case 'S':
    case 'U':
        return "text";
    case 'c':
        return "complex";
    case 'f':
        return "a float of neither 32 nor 64 bits";
    default:
        return "raw bytes";
    }
}

/* A field that is no number, such as text or padding, gets 0 bits, and `name` says what it is. */
static bool take_type(const char **at, gem_field *field, uint64_t *bytes, const char **name) {
    char type[64];
    if (!take_string(at, type) || strlen(type) < 3)
        return false;
    const char *kind = strchr(kind_letters, type[1] == 'b' ? 'u' : type[1]);
    *bytes = strtoul(type + 2, NULL, 10) * (type[1] == 'U' ? 4 : 1);
    field->kind = (gem_field_kind)(kind ? kind - kind_letters : 0);
    field->is_big_endian = type[0] == '>';
    *name = name_type(type[1]);
    if (kind && *bytes <= 8 && (field->kind != GEM_FLOAT || *bytes % 4 == 0))
        field->bits = 8 * (unsigned)*bytes;
    return *bytes > 0 && *bytes <= UINT32_MAX;
}

/* A field that is not one number, such as a waveform, is only noted. One with no name is padding,
 * or its record would pass for a plain type. */
static bool add_field(gem_npy *npy, gem_field field, uint64_t bytes, gem_npy_unread described) {
    if (!*described.name)
        return true;
    if (field.bits && bytes == field.bits / 8)
        return gem_layout_add(&npy->item, described.name, field) == GEM_OK;
    if (field.bits)
        described.type = "an array";
    if (npy->unread_count < GEM_COUNT(npy->unread))
        npy->unread[npy->unread_count++] = described;
    return true;
}

/* Reads what follows "[", and adds up the fields' bytes. `npy` gets the fields; it is NULL for a
 * record within a record. */
// NOLINTNEXTLINE(misc-no-recursion): records nest, and the depth is bounded.
static bool take_fields(const char **at, unsigned depth, gem_npy *npy, uint64_t *total) {
    enum { MAX_DEPTH = 8 };
    for (*total = 0; take(at, "("); take(at, ",")) {
        gem_npy_unread described = {.type = "a record"};
        gem_field field = {.first_bit = 8 * *total};
        uint64_t bytes, shape[8];
        size_t axes = GEM_COUNT(shape);
        if (depth > MAX_DEPTH || !take_string(at, described.name) || !take(at, ",") ||
            !(take(at, "[") ? take_fields(at, depth + 1, NULL, &bytes)
                            : take_type(at, &field, &bytes, &described.type)))
            return false;
        if (!take(at, ","))
            axes = 0;
        else if (!take_shape(at, shape, &axes))
            return false;
        for (size_t axis = 0; axis < axes; axis++)
            if (__builtin_mul_overflow(bytes, shape[axis], &bytes))
                return false;
        if (!take(at, ")") || bytes > UINT32_MAX ||
            (npy && !add_field(npy, field, bytes, described)))
            return false;
        *total += bytes;
    }
    return take(at, "]");
}

static bool take_item(const char **at, gem_npy *npy) {
    gem_layout *item = &npy->item;
    const char *type;
    gem_field field = {0};
    uint64_t bytes = 0;
    const bool understood = take(at, "[") ? take_fields(at, 0, npy, &bytes)
                                          : take_type(at, &field, &bytes, &type) && field.bits &&
                                                gem_layout_add(item, "", field) == GEM_OK;
    item->record_bytes = bytes;
    return understood && item->count;
}

static bool parse_header(const char *header, gem_npy *npy) {
    const char *at;
    if (!find_key(header, "'descr':", &at) || !take_item(&at, npy) ||
        !find_key(header, "'fortran_order':", &at))
        return false;
    npy->is_fortran = take(&at, "True");
    npy->axes = GEM_COUNT(npy->shape);
    return find_key(header, "'shape':", &at) && take_shape(&at, npy->shape, &npy->axes);
}

bool gem_npy_begins(gem_mapping bytes) {
    return bytes.size >= sizeof magic + 6 && !memcmp(bytes.bytes, magic, sizeof magic);
}

gem_status gem_npy_parse(gem_mapping file, const char *name, gem_npy *npy) {
    *npy = (gem_npy){0};
    if (!gem_npy_begins(file))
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
                        "%s is not an array of numbers, or of records with up to %d of them, with "
                        "up to four axes; Python objects cannot be read",
                        name, GEM_MAX_FIELDS);
    npy->data = file.bytes + start + length;
    uint64_t bytes = npy->item.record_bytes;
    bool overflows = false;
    for (size_t axis = 0; axis < npy->axes; axis++)
        overflows |= __builtin_mul_overflow(bytes, npy->shape[axis], &bytes);
    if (overflows || bytes > file.size - start - length)
        return gem_fail(GEM_FAILED, "%s is shorter than its header says", name);
    npy->end = npy->data + bytes;
    return GEM_OK;
}

bool gem_npy_is_plain(const gem_npy *npy, gem_field_kind kind, unsigned bits) {
    const gem_field *field = npy->item.fields;
    return !*field->name && field->kind == kind && field->bits == bits && !field->is_big_endian;
}
