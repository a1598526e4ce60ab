/* The local rule for any events, however they cluster: union-find over each channel's last event.
 * It is all of `seq`, and takes what the tuned back ends leave over.
 *
 * Events are linked as they come. Every few thousand, the clusters that have ended are handed over
 * and the others' events move to the front. A cluster that is too large to pass keeps only the
 * events that a later one could be linked to, so memory is bounded by the channels. */
#ifndef GEM_CORE_LINKER_H
#define GEM_CORE_LINKER_H

#include "core/events.h"
#include "core/rule.h"
#include "core/streams.h"
#include "gemsxr.h"

/* Sums that are exact for any size, which a gem_cluster's are not. The moments are those of pads
 * (core/cluster.h), also on a row. */
typedef struct gem_cluster_sums {
    uint64_t size, charge;
    gem_u128 moment, moment_y;
} gem_cluster_sums;

/* `sums` is NULL unless the linker measures all. */
typedef void gem_linked_visitor(void *context, const gem_cluster *cluster,
                                const gem_cluster_sums *sums);

typedef struct gem_linker gem_linker;

/* For events on channels below `channels`. One that `measures_all` gives the channels and the sums
 * of large clusters too, and so keeps an event for each channel of each that has not ended. */
gem_status gem_linker_open(uint32_t channels, bool measures_all, gem_linker **linker);

/* From the next beginning, clusters with an event on a flagged channel are kept whole too, for
 * gem_linker_leave. The flags are those of gem_inflow, and must outlive the linker. */
void gem_linker_set_border(gem_linker *linker, const bool *is_border);

/* Begins anew, on a part of the events or on all. Clusters that may go on before the part are kept
 * whole, for gem_linker_leave, and so are those that may go on after it. */
void gem_linker_begin(gem_linker *linker, const gem_rule *rule, const gem_surroundings *around,
                      gem_linked_visitor *visit, void *context);

/* Later events are linked under this rule. Clusters that began before `time` keep the cuts of the
 * last one. */
void gem_linker_change_rule(gem_linker *linker, const gem_rule *rule, uint64_t time);

/* For a visitor: the rule that its cluster is to be judged by. */
const gem_rule *gem_linker_rule_for(const gem_linker *linker, const gem_cluster *cluster);

/* These two take events in time order, and fail if it is not. The second takes up to `limit` events
 * off the streams. */
gem_status gem_linker_add(gem_linker *linker, const gem_event *events, size_t count);
gem_status gem_linker_add_streams(gem_linker *linker, gem_streams *streams, size_t limit);

/* The label is any number by which the caller knows the event. */
typedef struct gem_labelled_event {
    gem_event event;
    uint64_t label;
} gem_labelled_event;

/* These two are for a linker that measures all. The second is for a visitor whose cluster has at
 * most GEM_MAX_CLUSTER_SIZE events, and writes those. */
gem_status gem_linker_add_labelled(gem_linker *linker, gem_labelled_event labelled);
void gem_linker_members(const gem_linker *linker, gem_labelled_event *events);

/* No more events will come before `clock`: hands over the clusters that have ended by then, in the
 * order of their last events. */
gem_status gem_linker_settle(gem_linker *linker, uint64_t clock);

/* Whether clusters were left open by the last settling, and if so the earliest tick at which one of
 * them may count (gem_rule_counting_time). */
bool gem_linker_holds(const gem_linker *linker, uint64_t *time);

/* Ends the part. The events of the clusters that may go on outside it are merged into `leftovers`.
 */
gem_status gem_linker_leave(gem_linker *linker, gem_events *leftovers);

void gem_linker_close(gem_linker *linker);

#endif
