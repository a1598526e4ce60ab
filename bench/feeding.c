#include "bench/feeding.h"

#include <stdio.h>

#include "base/error.h"

enum { LINK, BATCH, SPEED, GBITS, OUTPUTS };
const char *const gem_feeding_axes[] = {"link", "batch", "speed", "gbits", "outputs", NULL};
const char *const gem_outputs_names[] = {"none", "publish", "record", "both", NULL};

static gem_status set_link(gem_feeding *feeding, gem_short_text *value) {
    static const char *const names[] = {"memory", "tcp", NULL};
    unsigned index;
    GEM_TRY(gem_parse_choice(value->text, names, &index));
    feeding->link = index ? GEM_LINK_TCP : GEM_LINK_MEMORY;
    snprintf(value->text, sizeof value->text, "%s", names[index]);
    return GEM_OK;
}

static gem_status set_outputs(gem_feeding *feeding, gem_short_text *value) {
    unsigned bits;
    GEM_TRY(gem_parse_choice(value->text, gem_outputs_names, &bits));
    feeding->outputs = (gem_optional){true, bits};
    snprintf(value->text, sizeof value->text, "%s", gem_outputs_names[bits]);
    return GEM_OK;
}

static gem_status set_batch(gem_feeding *feeding, gem_short_text *value) {
    uint64_t bytes;
    GEM_TRY(gem_parse_bytes(value->text, &bytes));
    if (bytes < GEM_NARROW_BYTES || bytes > GEM_GIB)
        return gem_fail(GEM_INVALID, "'%s' is not a size from one record to 1GiB", value->text);
    feeding->pace.batch_bytes = bytes;
    *value = gem_format_decimal((gem_decimal){bytes, 0});
    return GEM_OK;
}

static gem_status set_rate(double *rate, double unit, gem_short_text *value) {
    gem_decimal number;
    GEM_TRY(gem_parse_decimal(value->text, &number));
    *rate = gem_decimal_to_double(number) * unit;
    *value = gem_format_decimal(number);
    return GEM_OK;
}

gem_status gem_feeding_set(gem_feeding *feeding, const char *axis, gem_short_text *value) {
    unsigned index;
    GEM_TRY(gem_parse_choice(axis, gem_feeding_axes, &index));
    feeding->link = GEM_MAX(feeding->link, GEM_LINK_MEMORY);
    GEM_TRY(index == LINK      ? set_link(feeding, value)
            : index == BATCH   ? set_batch(feeding, value)
            : index == OUTPUTS ? set_outputs(feeding, value)
            : index == SPEED   ? set_rate(&feeding->pace.speed, 1, value)
                               : set_rate(&feeding->pace.bits_per_second, 1e9, value));
    if (feeding->pace.speed > 0 && feeding->pace.bits_per_second > 0)
        return gem_fail(GEM_INVALID, "the axes speed and gbits exclude each other");
    return GEM_OK;
}
