/* Binary records with named fields: other people's cards, .npy rows, HDF5 rows. */
#ifndef GEM_IO_LAYOUT_H
#define GEM_IO_LAYOUT_H

#include "base/table.h"

enum { GEM_MAX_FIELDS = 64 };

typedef enum gem_field_kind { GEM_UNSIGNED, GEM_SIGNED, GEM_FLOAT } gem_field_kind;

/* Bits are counted through the record from each byte's highest if the field is big-endian, and from
 * its lowest if not. For whole bytes that is plain byte order. */
typedef struct gem_field {
    char name[64];
    gem_field_kind kind;
    bool is_big_endian;
    unsigned bits;
    uint64_t first_bit;
} gem_field;

typedef struct gem_layout {
    size_t count;
    gem_field fields[GEM_MAX_FIELDS];
    size_t header_bytes, record_bytes;
} gem_layout;

#define GEM_OWN_LAYOUT "channel:u8,charge:u16le,time:u64le"
#define GEM_OWN_WIDE_LAYOUT "channel:u16le,charge:u16le,time:u64le"

/* "header:16,time:u48be,charge:u16le,channel:u16be,skip:1"; see docs/import.md. */
gem_status gem_layout_parse(const char *text, gem_layout *layout);

/* The field of this name, in any letter case, or NULL. */
const gem_field *gem_layout_find(const gem_layout *layout, const char *name);

gem_status gem_layout_add(gem_layout *layout, const char *name, gem_field field);

/* Values are 64 bits: a signed one extended, and a float as the bits of a double. */
uint64_t gem_field_get(const gem_field *field, const uint8_t *record);

/* Into bits that are zero. Returns false if the value does not fit. */
bool gem_field_put(const gem_field *field, uint64_t value, uint8_t *record);

uint64_t gem_bits_of(double value);
double gem_double_of(uint64_t bits);

/* Answers a query from `count` records, of which the first has the number `first` in messages. */
gem_status gem_layout_read(const gem_layout *layout, const char *name, const uint8_t *records,
                           uint64_t first, size_t count, const gem_query *query);

/* The same from a file of nothing but a header and records. */
gem_status gem_layout_read_file(const gem_layout *layout, const char *path, const gem_query *query);

#endif
