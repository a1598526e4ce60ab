#include "core/clusters.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/carry.h"

enum { RELEASED_EVENTS = 1 << 20 };

typedef struct finder {
    const gem_rule *rule;
    gem_streams rest, unreleased;
    size_t unreleased_events;
    gem_carry carry;
    gem_found_pack found;
} finder;

double gem_found_position(const gem_found_cluster *cluster) {
    return cluster->charge
               ? cluster->measures.channel + (double)cluster->moment / (double)cluster->charge
               : NAN;
}

size_t gem_found_cluster_at(const gem_found_pack *pack, uint32_t channel) {
    size_t low = 0, high = pack->count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (pack->clusters[middle].measures.channel <= channel)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static void keep_cluster(void *context, const gem_cluster *cluster) {
    finder *self = context;
    uint64_t bin;
    self->found.clusters[self->found.count++] = (gem_found_cluster){
        .measures = *cluster, .outcome = gem_rule_judge(self->rule, cluster, &bin)};
}

static void add_up(gem_found_pack *pack, const gem_span *span) {
    for (size_t i = 0; i < span->events; i++) {
        const gem_event event = gem_span_event(span, i);
        gem_found_cluster *cluster = &pack->clusters[gem_found_cluster_at(pack, event.channel)];
        cluster->size++;
        cluster->charge += event.charge;
        cluster->moment += (gem_u128)event.charge * (event.channel - cluster->measures.channel);
    }
}

/* A long pulse need not fit in memory, so the pages that have been read are given back. */
static void release_input(finder *self) {
    self->unreleased_events += gem_streams_events(&self->found.events);
    if (self->unreleased_events < RELEASED_EVENTS)
        return;
    for (size_t s = 0; s < self->rest.count; s++)
        self->unreleased.span[s].events -= self->rest.span[s].events;
    gem_streams_release(&self->unreleased);
    self->unreleased = self->rest;
    self->unreleased_events = 0;
}

static gem_status find_all(finder *self, gem_pack_handler *handle, void *context) {
    gem_found_pack *pack = &self->found;
    pack->events.count = self->rest.count;
    while (gem_streams_events(&self->rest)) {
        memcpy(pack->events.span, self->rest.span, self->rest.count * sizeof(gem_span));
        pack->count = 0;
        if (!gem_carry_extend(&self->carry, &self->rest, self->rule, SIZE_MAX))
            return gem_fail_disorder();
        gem_carry_close(&self->carry, self->rule, keep_cluster, self);
        for (size_t s = 0; s < self->rest.count; s++) {
            pack->events.span[s].events -= self->rest.span[s].events;
            add_up(pack, &pack->events.span[s]);
        }
        GEM_TRY(handle(context, pack));
        release_input(self);
    }
    return GEM_OK;
}

gem_status gem_clusters_find(const gem_streams *streams, const gem_rule *rule,
                             gem_pack_handler *handle, void *context) {
    finder *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->rule = rule;
    self->rest = self->unreleased = *streams;
    const gem_status status = find_all(self, handle, context);
    free(self);
    return status;
}
