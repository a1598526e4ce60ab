/* What pass.c shares with the two splits. */
#ifndef GEM_MPI_SPLITS_H
#define GEM_MPI_SPLITS_H

#include "mpi/pass.h"
#include "mpi/stitcher.h"

typedef struct gem_splitter {
    /* Opens the driver and the reports. Every rank calls it, and may fail alone. `close` follows
     * even a failure. */
    gem_status (*open)(gem_team_pass *pass, const gem_options *options);
    /* Brings every part's report to the stitcher. If a rank fails, all come back, and at least that
     * one with its failure. */
    gem_status (*run)(gem_team_pass *pass);
    void (*close)(gem_team_pass *pass);
} gem_splitter;

extern const gem_splitter gem_splitter_time, gem_splitter_cards;

struct gem_team_pass {
    gem_team team;
    const gem_splitter *splitter;
    void *state; /* the splitter's */
    gem_input *input;
    bool sifts; /* only what lies at the cards' edges travels */

    gem_reporter reporter;
    int report_words; /* at most */
    uint32_t *reports;
    gem_stitcher *stitcher; /* on rank 0 */

    gem_edge released, passed; /* the last two places where memory was given back */
    gem_streams sample;        /* events that show which axis the clusters miss, */
    uint64_t sample_misses;    /* and how many do, which picks one rank's sample */
    bool sample_is_calibrated;
};

gem_status gem_team_pass_allocate_reports(gem_team_pass *pass, size_t count);

static inline gem_report *gem_team_pass_report(const gem_team_pass *pass, size_t index) {
    return (gem_report *)(pass->reports + index * (size_t)pass->report_words);
}

/* Now and then, gives back the memory of the streams before these events, which lie in them. */
void gem_team_pass_reach(gem_team_pass *pass, const gem_streams *events);

#endif
