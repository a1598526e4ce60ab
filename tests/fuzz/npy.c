/* The input is a .npy file. */
#include "io/npy.h"
#include "io/npy_reader.h"
#include "tests/fuzz/tables.h"

/* Only names that the project could give are written, as the writer quotes nothing. */
static bool can_be_written(const gem_npy *npy) {
    for (const gem_field *field = npy->item.fields; field < npy->item.fields + npy->item.count;
         field++)
        if (field->name[strspn(field->name, "abcdefghijklmnopqrstuvwxyz_")])
            return false;
    return npy->axes;
}

static void check_round_trip(const gem_npy *npy) {
    static char bytes[1 << 16]; /* more than any input, so there is room for the data */
    FILE *file = fmemopen(bytes, sizeof bytes, "w");
    require(file);
    gem_npy_write_header(file, &npy->item, npy->axes, npy->shape);
    require(!ferror(file) && fclose(file) == 0);
    gem_npy back;
    require_ok(gem_npy_parse((gem_mapping){(uint8_t *)bytes, sizeof bytes}, "copy", &back));
    require(back.axes == npy->axes && !memcmp(back.shape, npy->shape, sizeof back.shape));
    require(back.item.count == npy->item.count);
    for (size_t i = 0; i < back.item.count; i++) {
        const gem_field *a = &back.item.fields[i], *b = &npy->item.fields[i];
        require(!strcmp(a->name, b->name) && a->kind == b->kind && a->bits == b->bits);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const names[] = {"channel", "charge", "time", NULL};
    gem_npy npy;
    the_file = (gem_mapping){bytes, size};
    if (gem_npy_parse(the_file, "file", &npy) != GEM_OK)
        return 0;
    require(bytes < npy.data && npy.data <= npy.end && npy.end <= bytes + size);
    check_layout(&npy.item);
    if (!*npy.item.fields->name)
        require(npy.item.count == 1 && 8 * npy.item.record_bytes == npy.item.fields->bits);
    if (can_be_written(&npy))
        check_round_trip(&npy);
    table by_order, by_name;
    open_table(&by_order, names);
    open_table(&by_name, (const char *[]){*npy.item.fields->name ? npy.item.fields->name : "0", "1",
                                          "time", NULL});
    gem_npy_read_table("file", names, &by_order.query);
    gem_npy_read_table("file", names, &by_name.query);
    require(by_order.rows <= size && by_name.rows <= size);
    return 0;
}
