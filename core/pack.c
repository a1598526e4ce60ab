#include "core/pack.h"

#include "core/merge.h"

bool gem_pack_extend(gem_pack *pack, gem_streams *streams, const gem_rule *rule, size_t limit,
                     uint64_t *last_time) {
    gem_merge merge;
    gem_merge_start(&merge, streams);
    for (; merge.heads; limit--) {
        const uint64_t time = gem_merge_next_time(&merge);
        if (gem_pack_is_open(pack) &&
            (!limit || time < *last_time || !gem_rule_joins(rule, *last_time, time)))
            return time >= *last_time;
        gem_pack_add(pack, gem_merge_take(&merge));
        *last_time = time;
    }
    return true;
}

bool gem_pack_take(gem_pack *pack, gem_streams *streams, const gem_rule *rule,
                   gem_cluster_visitor *visit, void *context) {
    uint64_t last_time = 0;
    const bool ordered = gem_pack_extend(pack, streams, rule, SIZE_MAX, &last_time);
    if (gem_pack_is_open(pack))
        gem_pack_close(pack, rule, visit, context);
    return ordered;
}
