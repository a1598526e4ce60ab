/* Finds a table in anybody's HDF5 file, and reads the columns that a query wants. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/hdf5_storage.h"
#include "io/hdf5_table.h"

enum { NAME_BYTES = 1024, LIST_BYTES = 512 };

/* A dataset that fills some bytes of each record: all of them, or one column's. */
typedef struct part {
    hid_t dataset, type;
    size_t offset;
} part;

typedef struct reader {
    gem_hdf5 file;
    const gem_query *query;
    char place[NAME_BYTES];
    gem_layout layout;
    hsize_t rows;
    size_t part_count;
    part parts[GEM_MAX_COLUMNS];
} reader;

/* The names of an object's fields or members, matched with a query's in any letter case. */
typedef struct contents {
    const gem_query *query;
    char spelling[GEM_MAX_COLUMNS][NAME_BYTES]; /* empty for a column that it lacks */
    char listed[LIST_BYTES];
} contents;

static void add_to_list(char list[LIST_BYTES], const char *prefix, const char *name) {
    const size_t used = strlen(list);
    snprintf(list + used, LIST_BYTES - used, "%s%s%s", used ? ", " : "", prefix, name);
}

static herr_t note_name(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    contents *found = context;
    (void)group, (void)link;
    add_to_list(found->listed, "", name);
    for (size_t c = 0; c < found->query->count; c++)
        if (!strcmp(name, found->query->names[c]) ||
            (!*found->spelling[c] && !strcasecmp(name, found->query->names[c])))
            snprintf(found->spelling[c], NAME_BYTES, "%s", name);
    return 0;
}

/* Returns a column that the query needs and the object lacks, or NULL. */
static const char *list_contents(hid_t object, const gem_query *query, contents *found) {
    *found = (contents){.query = query};
    if (H5Iget_type(object) == H5I_GROUP)
        H5Literate(object, H5_INDEX_NAME, H5_ITER_INC, NULL, note_name, found);
    if (H5Iget_type(object) == H5I_DATASET) {
        const hid_t type = H5Dget_type(object);
        for (int i = 0; H5Tget_class(type) == H5T_COMPOUND && i < H5Tget_nmembers(type); i++) {
            char *name = H5Tget_member_name(type, (unsigned)i);
            note_name(object, name ? name : "", NULL, found);
            H5free_memory(name);
        }
        H5Tclose(type);
    }
    for (size_t c = 0; c < query->count; c++)
        if (!*found->spelling[c] && !(query->optional >> c & 1))
            return query->names[c];
    return NULL;
}

typedef struct search {
    reader *reader;
    size_t tables;
    char table_list[LIST_BYTES], other_list[LIST_BYTES];
} search;

static herr_t consider(hid_t root, const char *name, const H5L_info_t *link, void *context) {
    search *self = context;
    contents found;
    /* Soft links are skipped, as each is only a second name for something that the search meets
     * anyway. */
    const hid_t object =
        link && link->type == H5L_TYPE_SOFT ? -1 : H5Oopen(root, *name ? name : "/", H5P_DEFAULT);
    if (object < 0)
        return 0;
    if (!list_contents(object, self->reader->query, &found)) {
        self->tables++;
        add_to_list(self->table_list, "/", name);
        snprintf(self->reader->place, NAME_BYTES, "/%s", name);
    } else if (H5Iget_type(object) == H5I_DATASET) {
        add_to_list(self->other_list, "/", name);
        const size_t used = strlen(self->other_list);
        if (*found.listed)
            snprintf(self->other_list + used, LIST_BYTES - used, " (%s)", found.listed);
    }
    H5Oclose(object);
    return 0;
}

static gem_status find_table(reader *self, const char *name) {
    const gem_hdf5 *file = &self->file;
    snprintf(self->place, sizeof self->place, "%s%s", *name == '/' ? "" : "/", name);
    if (*name == '/' || H5Lexists(file->file, name, H5P_DEFAULT) > 0)
        return GEM_OK;
    search seen = {.reader = self};
    consider(file->file, "", NULL, &seen);
    GEM_HDF5_TRY(file, H5Lvisit(file->file, H5_INDEX_NAME, H5_ITER_INC, consider, &seen));
    if (seen.tables > 1)
        return gem_fail(GEM_FAILED, "%s has several tables: %s; choose one with import's --table",
                        file->name, seen.table_list);
    if (seen.tables)
        return GEM_OK;
    char columns[LIST_BYTES] = "";
    for (size_t c = 0; c < self->query->count; c++)
        if (!(self->query->optional >> c & 1))
            add_to_list(columns, "", self->query->names[c]);
    return gem_fail(GEM_FAILED,
                    "%s has no dataset /%s, nor another table with the columns %s; it holds %s",
                    file->name, name, columns, *seen.other_list ? seen.other_list : "no dataset");
}

/* The type in which to read a stored one, or -1 if that is no number. It is never narrower, since
 * the library's conversions clamp. Booleans are stored as enums by h5py, and as bits by PyTables.
 */
static hid_t number_type(hid_t stored) {
    const hid_t base = H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    const H5T_class_t class = H5Tget_class(base);
    const bool is_number = (class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD) &&
                           H5Tget_size(base) <= sizeof(uint64_t);
    const hid_t type = is_number ? H5Tget_native_type(base, H5T_DIR_ASCEND) : -1;
    H5Tclose(base);
    return type;
}

/* Appends a field to the layout. It closes `stored`, and the caller closes `type`. */
static gem_status add_field(reader *self, const char *name, hid_t stored, hid_t *type) {
    *type = number_type(stored);
    H5Tclose(stored);
    if (*type < 0)
        return gem_fail(GEM_FAILED, "%s: '%s' of %s is not one number of up to 64 bits in a row",
                        self->file.name, name, self->place);
    const H5T_class_t class = H5Tget_class(*type);
    const bool is_signed = class == H5T_INTEGER && H5Tget_sign(*type) == H5T_SGN_2;
    const gem_field field = {.kind = class == H5T_FLOAT ? GEM_FLOAT
                                     : is_signed        ? GEM_SIGNED
                                                        : GEM_UNSIGNED,
                             .bits = 8 * (unsigned)H5Tget_size(*type),
                             .first_bit = 8 * self->layout.record_bytes};
    self->layout.record_bytes += field.bits / 8;
    return gem_layout_add(&self->layout, name, field);
}

static gem_status add_part(reader *self, hid_t parent, const char *name, part **added) {
    const gem_hdf5 *file = &self->file;
    *added = &self->parts[self->part_count++];
    **added = (part){H5Dopen2(parent, name, H5P_DEFAULT), -1, self->layout.record_bytes};
    GEM_HDF5_TRY(file, (*added)->dataset);
    const hid_t space = H5Dget_space((*added)->dataset);
    const int axes = H5Sget_simple_extent_ndims(space);
    const hsize_t rows = (hsize_t)H5Sget_simple_extent_npoints(space);
    H5Sclose(space);
    if (axes != 1)
        return gem_fail(GEM_FAILED, "%s: %s has %d axes, and a table or column has one", file->name,
                        name, axes);
    if (self->part_count > 1 && rows != self->rows)
        return gem_fail(GEM_FAILED, "%s: in %s, '%s' has %llu rows but '%s' has %llu", file->name,
                        self->place, name, (unsigned long long)rows, self->layout.fields[0].name,
                        (unsigned long long)self->rows);
    self->rows = rows;
    return gem_hdf5_check_sources(file, (*added)->dataset);
}

/* --where may name a column that is read anyway. */
static bool is_new_column(const reader *self, const char *name) {
    return *name && !gem_layout_find(&self->layout, name);
}

/* Whether a dispensable column is to be left out, being no number in each row. Closes `stored`. */
static bool is_left_out(const reader *self, size_t column, hid_t stored, bool has_all_rows) {
    const hid_t type = number_type(stored);
    H5Tclose(stored);
    if (type >= 0)
        H5Tclose(type);
    return self->query->dispensable >> column & 1 && (type < 0 || !has_all_rows);
}

static bool is_left_out_of_group(const reader *self, size_t column, hid_t group, const char *name) {
    const hid_t dataset = H5Dopen2(group, name, H5P_DEFAULT), space = H5Dget_space(dataset);
    const bool result = is_left_out(self, column, H5Dget_type(dataset),
                                    H5Sget_simple_extent_ndims(space) == 1 &&
                                        (hsize_t)H5Sget_simple_extent_npoints(space) == self->rows);
    H5Sclose(space);
    H5Dclose(dataset);
    return result;
}

static gem_status describe_group(reader *self, hid_t group, const contents *found) {
    for (size_t c = 0; c < self->query->count; c++) {
        const char *name = found->spelling[c];
        part *column;
        if (!is_new_column(self, name) || is_left_out_of_group(self, c, group, name))
            continue;
        GEM_TRY(add_part(self, group, name, &column));
        GEM_TRY(add_field(self, name, H5Dget_type(column->dataset), &column->type));
    }
    return GEM_OK;
}

/* Only the fields that are wanted are read, so waveforms and text take no memory. */
static gem_status describe_dataset(reader *self, const contents *found) {
    part *whole;
    hid_t stored;
    GEM_TRY(add_part(self, self->file.file, self->place, &whole));
    GEM_TRY(gem_hdf5_hold(&self->file, H5Dget_type(whole->dataset), &stored));
    whole->type = H5Tcreate(H5T_COMPOUND, GEM_MAX_COLUMNS * sizeof(uint64_t));
    for (size_t c = 0; c < self->query->count; c++) {
        const char *name = found->spelling[c];
        if (!is_new_column(self, name))
            continue;
        const size_t offset = self->layout.record_bytes;
        const unsigned member = (unsigned)H5Tget_member_index(stored, name);
        if (is_left_out(self, c, H5Tget_member_type(stored, member), true))
            continue;
        hid_t type;
        gem_status status = add_field(self, name, H5Tget_member_type(stored, member), &type);
        if (status == GEM_OK)
            status = gem_hdf5_check(&self->file, H5Tinsert(whole->type, name, offset, type));
        H5Tclose(type);
        GEM_TRY(status);
    }
    return gem_hdf5_check(&self->file, H5Tset_size(whole->type, self->layout.record_bytes));
}

static gem_status describe(reader *self) {
    gem_hdf5 *file = &self->file;
    contents found;
    hid_t object;
    if (gem_hdf5_hold(file, H5Oopen(file->file, self->place, H5P_DEFAULT), &object) != GEM_OK)
        return gem_fail(GEM_FAILED, "%s: %s", self->place, gem_error_message());
    const char *missing = list_contents(object, self->query, &found);
    if (!*found.listed)
        return gem_fail(GEM_FAILED,
                        "%s: %s is no table: it needs named fields, or a dataset for each column",
                        file->name, self->place);
    if (missing)
        return gem_fail(GEM_FAILED, "%s has no field '%s' in %s; its fields are %s", file->name,
                        missing, self->place, found.listed);
    return H5Iget_type(object) == H5I_GROUP ? describe_group(self, object, &found)
                                            : describe_dataset(self, &found);
}

static gem_status read_block(const reader *self, hsize_t first, uint8_t *records, uint8_t *column) {
    const hsize_t count = GEM_MIN(self->rows - first, GEM_HDF5_CHUNK_ROWS);
    const bool interleaves = self->part_count > 1;
    for (const part *source = self->parts; source < self->parts + self->part_count; source++) {
        if (gem_hdf5_transfer(&self->file, source->dataset, source->type, 1, &first, &count,
                              interleaves ? column : records) != GEM_OK)
            return gem_hdf5_blame_filter(&self->file, source->dataset);
        const size_t bytes = H5Tget_size(source->type);
        for (size_t i = 0; interleaves && i < count; i++)
            memcpy(records + i * self->layout.record_bytes + source->offset, column + i * bytes,
                   bytes);
    }
    return gem_layout_read(&self->layout, self->file.name, records, first, count, self->query);
}

static gem_status read_table(reader *self, const char *path, const char *name) {
    GEM_TRY(gem_hdf5_open(&self->file, path, NULL));
    GEM_TRY(find_table(self, name));
    GEM_TRY(describe(self));
    const size_t bytes = self->layout.record_bytes;
    uint8_t *records = calloc(GEM_HDF5_CHUNK_ROWS, bytes + sizeof(uint64_t));
    gem_status status = records ? GEM_OK : gem_fail_memory();
    for (hsize_t first = 0; first < self->rows && status == GEM_OK; first += GEM_HDF5_CHUNK_ROWS)
        status = read_block(self, first, records, records + GEM_HDF5_CHUNK_ROWS * bytes);
    free(records);
    return status;
}

gem_status gem_hdf5_table_read(const char *path, const char *name, const gem_query *query) {
    reader self = {.query = query};
    const gem_status status = read_table(&self, path, name);
    for (size_t i = 0; i < self.part_count; i++) {
        H5Tclose(self.parts[i].type);
        H5Dclose(self.parts[i].dataset);
    }
    return gem_hdf5_close(&self.file, status);
}
