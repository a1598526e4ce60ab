/* One pass over the input by a team of ranks. The events are divided into parts (divider.h), a rank
 * analyses each into a report (report.h), and rank 0 joins those (stitcher.h). The two splits
 * differ only in how a part reaches its rank, and in whether it is sifted on the way (sifter.h).
 *
 * All ranks make each call together, and get the same status. */
#ifndef GEM_MPI_PASS_H
#define GEM_MPI_PASS_H

#include "core/histogram.h"
#include "mpi/team.h"

typedef enum gem_split { GEM_SPLIT_TIME, GEM_SPLIT_CARDS } gem_split;
extern const char *const gem_split_names[];

/* Which events travel under GEM_SPLIT_CARDS and the local rule. Under the pack rule, all do. */
typedef enum gem_exchange { GEM_EXCHANGE_EDGES, GEM_EXCHANGE_ALL } gem_exchange;
extern const char *const gem_exchange_names[];

typedef struct gem_team_pass gem_team_pass;

/* The input must outlive the pass, which may change it: under GEM_SPLIT_CARDS a rank keeps only its
 * own streams (gem_stream_holder). Close the pass even after a failure. */
gem_status gem_team_pass_open(gem_team team, gem_split split, gem_exchange exchange,
                              gem_input *input, const gem_options *options, gem_team_pass **pass);

/* Holds slices in a rank's memory. Under the local rule, the clusters that cross a part's edge are
 * added to them when the pass ends. For that, `find` gives the bins of a slice that either sink
 * took on this rank, and NULL for any other. It gets the context of `sink`. */
typedef struct gem_keeper {
    gem_sink sink;
    uint32_t *(*find)(void *context, uint64_t slice);
} gem_keeper;

/* On rank 0, `sink` takes the slices in order. If there is a keeper, it takes those that a rank has
 * to itself, on that rank, and `sink` only the others. All ranks get the counters. After a failure
 * the pass can only be closed. */
gem_status gem_team_pass_run(gem_team_pass *pass, const gem_sink *sink, const gem_keeper *keeper,
                             uint64_t counters[GEM_COUNTERS]);

/* As gem_histogram_warn, of the last run. */
gem_status gem_team_pass_warn(const gem_team_pass *pass, const uint64_t counters[GEM_COUNTERS],
                              gem_warning *warning);

/* The options as this rank's back end settled them. */
const gem_options *gem_team_pass_options(const gem_team_pass *pass);

void gem_team_pass_close(gem_team_pass *pass);

#endif
