#include "io/cluster_list.h"

static const char *name_outcome(uint64_t outcome) {
    return gem_counter_name((gem_counter)outcome);
}

/* Whether a channel needs more than 16 bits. Only a card that can reach so far is searched. */
static bool has_high_channels(const gem_streams *streams) {
    for (const gem_span *span = streams->span; span < streams->span + streams->count; span++) {
        const bool may = span->first_channel + gem_record_channels(span->record) > UINT16_MAX + 1;
        for (size_t i = 0; may && i < span->events; i++) {
            if (gem_span_event(span, i).channel > UINT16_MAX)
                return true;
            if (i % GEM_STRIDE_EVENTS == GEM_STRIDE_EVENTS - 1)
                gem_span_release(streams, span);
        }
        gem_span_release(streams, span);
    }
    return false;
}

gem_status gem_cluster_list_open(gem_table_writer *writer, const char *path,
                                 const gem_config *config, const gem_streams *streams) {
    const bool needs_wide_channels =
        config->packs.kind == GEM_LOCAL_RULE && has_high_channels(streams);
    char columns[160];
    snprintf(columns, sizeof columns,
             "time:u64le,position:f64le,%scharge:u64le,size:u64le,span:u64le,"
             "first_channel:u%dle,channels:u32le,valley:u32le,outcome:u8",
             config->readout.layout == GEM_ROW ? "" : "y:f64le,", needs_wide_channels ? 32 : 16);
    writer->format = gem_table_format_of(path);
    writer->name = "clusters";
    writer->spell_last = name_outcome;
    GEM_TRY(gem_layout_parse(columns, &writer->layout));
    return gem_table_writer_open(writer, path, config);
}

static gem_status write_cluster(void *writer, const gem_listed_cluster *cluster) {
    const uint64_t values[] = {
        cluster->time,   gem_bits_of(cluster->position), cluster->charge,   cluster->size,
        cluster->span,   cluster->first_channel,         cluster->channels, cluster->valley,
        cluster->outcome};
    return gem_table_writer_add(writer, values);
}

static gem_status write_cluster_of_pads(void *writer, const gem_listed_cluster *cluster) {
    const uint64_t values[] = {cluster->time,           gem_bits_of(cluster->position),
                               gem_bits_of(cluster->y), cluster->charge,
                               cluster->size,           cluster->span,
                               cluster->first_channel,  cluster->channels,
                               cluster->valley,         cluster->outcome};
    return gem_table_writer_add(writer, values);
}

gem_status gem_cluster_list_write(gem_table_writer *writer, const gem_analyser *analyser) {
    const bool has_y = gem_layout_find(&writer->layout, "y");
    GEM_TRY(gem_analyser_list_clusters(analyser, has_y ? write_cluster_of_pads : write_cluster,
                                       writer));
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
