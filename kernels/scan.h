/* The fused scalar loop: events come in time order, and each pack is clustered and binned as soon
 * as it ends. This is all of `seq`, and whatever the vector code of `cpu` leaves over. */
#ifndef GEM_KERNELS_SCAN_H
#define GEM_KERNELS_SCAN_H

#include "core/backend.h"
#include "core/carry.h"

/* One thread's share of the window of bins. That thread alone counts in bins [begin, end), and
 * zeroes them just ahead of use, which leaves them in the cache. Any other bin may be shared with
 * another thread. */
typedef struct gem_share {
    uint32_t *bins;
    size_t begin, cleared, end;
} gem_share;

/* Lends a thread a private copy of the slice that holds a shared bin, and returns that bin's place
 * in the copy. The copy is good until the next call. */
typedef uint32_t *gem_lender(void *context, size_t bin);

/* A thread's counts for one shared slice, as a list of bins within that slice. */
typedef struct gem_notes {
    size_t first_bin; /* of the slice */
    uint32_t *bins;
    size_t count;
} gem_notes;

/* A thread shares the slice before its own bins, and the one after them. */
enum { GEM_FIRST_SLICE, GEM_LAST_SLICE, GEM_SHARED_SLICES };

typedef struct gem_scan {
    gem_rule rule;
    gem_share share;
    /* If both of these are NULL, shared bins are counted atomically. */
    gem_notes *notes; /* one for each shared slice */
    gem_lender *lend;
    void *lend_context;
    uint64_t counters[GEM_COUNTERS];
    gem_carry carry; /* the open pack */
} gem_scan;

/* `scan` is zeroed memory, or has been through gem_scan_finish. */
void gem_scan_start(gem_scan *scan, const gem_rule *rule, gem_share share);

/* Takes up to `limit` events off the streams. Returns false if time goes backwards among them, or
 * from them to what is left. */
bool gem_scan_streams(gem_scan *scan, gem_streams *streams, size_t limit);

/* Judges the clusters of the open pack, if there is one. */
void gem_scan_close_pack(gem_scan *scan);

/* Closes the last pack, and zeroes what is left of the share. */
void gem_scan_finish(gem_scan *scan);

/* Zeroes the share from where it got to, up to bin `end`. */
void gem_share_clear(gem_share *share, size_t end);

/* Returns memory in which the thread may count freely in `slices` slices from `first_bin` on. If it
 * returns NULL, each bin has to go through gem_scan_count instead. */
uint32_t *gem_scan_claim(gem_scan *scan, size_t first_bin, size_t slices);

/* The notes in which this bin is to be counted, or NULL. */
gem_notes *gem_scan_notes_for(const gem_scan *scan, size_t bin);

void gem_scan_count_slowly(gem_scan *scan, size_t bin);

/* For the counters of a slice, to which several threads add. */
GEM_INLINE void gem_add_atomically(uint64_t *counter, uint64_t amount) {
    if (amount)
        __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

GEM_INLINE void gem_scan_count(gem_scan *scan, size_t bin) {
    const gem_share *share = &scan->share;
    if (bin - share->begin < share->cleared - share->begin)
        share->bins[bin]++;
    else
        gem_scan_count_slowly(scan, bin);
}

#endif
