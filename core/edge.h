/* All work is divided at edges. An edge gives, for each stream, the number of events before it.
 *
 * Time order is not checked before these functions run, so on unsorted input they return some edge
 * within the streams, and end. */
#ifndef GEM_CORE_EDGE_H
#define GEM_CORE_EDGE_H

#include "core/rule.h"
#include "core/streams.h"

typedef struct gem_edge {
    size_t before[GEM_MAX_STREAMS];
} gem_edge;

/* Puts the edge after the first `events` events by (time, stream, index), or after all there are.
 */
void gem_edge_at_rank(const gem_streams *streams, size_t events, gem_edge *edge);

/* The same to within `tolerance` events, which is much faster if the streams keep their shares. */
void gem_edge_near_rank(const gem_streams *streams, size_t events, size_t tolerance,
                        gem_edge *edge);

/* Moves the edge back until only events earlier than `time` lie before it. */
void gem_edge_limit_time(const gem_streams *streams, uint64_t time, gem_edge *edge);

/* Moves the edge back to the start of the pack that it divides, if it divides one. Gives up, and
 * returns false, after passing more than `reach` events. */
bool gem_edge_to_pack_start(const gem_streams *streams, const gem_rule *rule, size_t reach,
                            gem_edge *edge);

/* The same, where an event may yet come at `clock`, which is not before any of these. */
void gem_edge_to_open_pack(const gem_streams *streams, const gem_rule *rule, uint64_t clock,
                           gem_edge *edge);

/* Puts the edge after all events up to and including this tick. */
void gem_edge_after_time(const gem_streams *streams, uint64_t time, gem_edge *edge);

/* Moves what lies before the edge from `streams` to `front`. Returns false if time goes backwards
 * across the edge, which neither part can see afterwards. */
bool gem_streams_split(gem_streams *streams, const gem_edge *edge, gem_streams *front);

/* Moves to `front` the packs whose first tick is nearest to the same slice as the earliest event's,
 * and gives that slice. The streams hold events. Returns false if it finds time going backwards. */
bool gem_streams_take_slice(gem_streams *streams, const gem_rule *rule, gem_streams *front,
                            uint64_t *slice);

#endif
