#include "io/cluster_list.h"

static const char *name_outcome(uint64_t outcome) {
    return gem_counter_name((gem_counter)outcome);
}

gem_status gem_cluster_list_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config) {
    writer->format = gem_table_format_of(path);
    writer->name = "clusters";
    writer->spell_last = name_outcome;
    GEM_TRY(gem_layout_parse("time:u64le,position:f64le,charge:u64le,size:u64le,span:u64le,"
                             "first_channel:u16le,channels:u32le,valley:u32le,outcome:u8",
                             &writer->layout));
    return gem_table_writer_open(writer, path, config);
}

static gem_status write_pack(void *writer, const gem_found_pack *pack) {
    for (const gem_found_cluster *found = pack->clusters; found < pack->clusters + pack->count;
         found++) {
        const gem_cluster *measures = &found->measures;
        const uint64_t values[] = {measures->time,
                                   gem_bits_of(gem_found_position(found)),
                                   found->charge,
                                   found->size,
                                   measures->span,
                                   measures->channel,
                                   measures->fired_channels,
                                   found->size <= GEM_MAX_CLUSTER_SIZE ? measures->valley : 0,
                                   found->outcome};
        GEM_TRY(gem_table_writer_add(writer, values));
    }
    return GEM_OK;
}

gem_status gem_cluster_list_write(gem_table_writer *writer, const gem_streams *streams,
                                  const gem_rule *rule) {
    GEM_TRY(gem_clusters_find(streams, rule, write_pack, writer));
    return gem_table_writer_finish(writer);
}

gem_status gem_cluster_list_outcome(const gem_cell *cell, gem_counter *outcome) {
    *outcome = GEM_ACCEPTED;
    if (!cell->column)
        return GEM_OK;
    for (; gem_counter_name(*outcome); ++*outcome)
        if (cell->text ? gem_cell_equals(cell, gem_counter_name(*outcome))
                       : cell->whole == *outcome)
            return GEM_OK;
    gem_error_set("outcome is not one of %s", gem_counter_name(GEM_ACCEPTED));
    for (gem_counter other = GEM_ACCEPTED + 1; gem_counter_name(other); other++)
        gem_error_set("%s, %s", gem_error_message(), gem_counter_name(other));
    return GEM_FAILED;
}
