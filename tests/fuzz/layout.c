/* The input is a --layout, a zero byte, and a file of such records. */
#include "tests/fuzz/tables.h"

/* A record that is put together from another's values gives the same values. */
static void check_round_trip(const gem_layout *layout, const uint8_t *record) {
    const gem_field *end = layout->fields + layout->count;
    uint8_t *copy = calloc(layout->record_bytes, 1);
    require(copy);
    for (const gem_field *field = layout->fields; field < end; field++)
        require(gem_field_put(field, gem_field_get(field, record), copy));
    for (const gem_field *field = layout->fields; field < end; field++)
        require(gem_field_get(field, copy) == gem_field_get(field, record));
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    gem_layout layout;
    the_file = (gem_mapping){bytes, size};
    char *text = take_text(&the_file);
    const gem_status status = gem_layout_parse(text, &layout);
    free(text);
    if (status != GEM_OK)
        return 0;
    check_layout(&layout);
    if (layout.record_bytes <= size)
        check_round_trip(&layout, bytes + size - layout.record_bytes);
    table found;
    open_table(&found,
               (const char *[]){layout.fields[layout.count - 1].name, "channel", "time", NULL});
    if (gem_layout_read_file(&layout, "file", &found.query) == GEM_OK)
        require(layout.header_bytes + found.rows * layout.record_bytes == the_file.size);
    return 0;
}
