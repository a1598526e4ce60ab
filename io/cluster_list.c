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

static gem_status write_cluster(void *writer, const gem_listed_cluster *cluster) {
    const uint64_t values[] = {
        cluster->time,   gem_bits_of(cluster->position), cluster->charge,   cluster->size,
        cluster->span,   cluster->first_channel,         cluster->channels, cluster->valley,
        cluster->outcome};
    return gem_table_writer_add(writer, values);
}

gem_status gem_cluster_list_write(gem_table_writer *writer, const gem_analyser *analyser) {
    GEM_TRY(gem_analyser_list_clusters(analyser, write_cluster, writer));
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
