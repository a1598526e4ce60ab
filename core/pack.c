#include "core/pack.h"

#include "core/merge.h"

bool gem_pack_take(gem_pack *pack, gem_streams *streams, const gem_rule *rule,
                   gem_cluster_visitor *visit, void *context) {
    gem_merge merge;
    gem_merge_start(&merge, streams);
    bool ordered = true;
    while (merge.heads) {
        const gem_event event = gem_merge_take(&merge);
        gem_pack_add(pack, event);
        ordered = !merge.heads || gem_merge_next_time(&merge) >= event.time;
        if (!ordered || !gem_rule_joins(rule, event.time, gem_merge_next_time(&merge)))
            break;
    }
    if (gem_pack_is_open(pack))
        gem_pack_close(pack, rule, visit, context);
    return ordered;
}
