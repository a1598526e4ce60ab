#include "kernels/scan.h"

#include "core/merge.h"

void gem_share_clear(gem_share *share, size_t end) {
    memset(share->bins + share->cleared, 0, (end - share->cleared) * sizeof *share->bins);
    share->cleared = end;
}

uint32_t *gem_scan_claim(gem_scan *scan, size_t first_bin, size_t slices) {
    enum { CACHED_BINS = 1 << 16 }; /* more would leave the cache between zeroing and use */
    gem_share *share = &scan->share;
    const size_t end = first_bin + slices * gem_axes_slice_bins(&scan->rule.axes);
    if (first_bin < share->begin || end > share->end)
        return slices == 1 && scan->lend ? scan->lend(scan->lend_context, first_bin) : NULL;
    if (end > share->cleared + CACHED_BINS)
        return NULL;
    if (end > share->cleared)
        gem_share_clear(share, end);
    return share->bins + first_bin;
}

gem_notes *gem_scan_notes_for(const gem_scan *scan, size_t bin) {
    const size_t slice_bins = gem_axes_slice_bins(&scan->rule.axes);
    for (int side = 0; scan->notes && side < GEM_SHARED_SLICES; side++)
        if (bin >= scan->notes[side].first_bin && bin - scan->notes[side].first_bin < slice_bins)
            return &scan->notes[side];
    return NULL;
}

void gem_scan_count_slowly(gem_scan *scan, size_t bin) {
    enum { BINS_AHEAD = 4096 };
    gem_share *share = &scan->share;
    if (bin >= share->begin && bin < share->end) {
        gem_share_clear(share, GEM_MIN(bin + BINS_AHEAD, share->end));
        share->bins[bin]++;
        return;
    }
    gem_notes *notes = gem_scan_notes_for(scan, bin);
    if (notes)
        notes->bins[notes->count++] = (uint32_t)(bin - notes->first_bin);
    else if (scan->lend)
        ++*scan->lend(scan->lend_context, bin);
    else
        __atomic_fetch_add(&share->bins[bin], 1, __ATOMIC_RELAXED);
}

void gem_scan_start(gem_scan *scan, const gem_rule *rule, gem_share share) {
    scan->rule = *rule;
    scan->share = share;
    memset(scan->counters, 0, sizeof scan->counters);
}

GEM_INLINE void count_cluster(void *context, const gem_cluster *cluster) {
    gem_scan *scan = context;
    uint64_t bin;
    const gem_counter outcome = gem_rule_judge(&scan->rule, cluster, &bin);
    scan->counters[outcome]++;
    if (outcome == GEM_ACCEPTED)
        gem_scan_count(scan, bin);
}

void gem_scan_close_pack(gem_scan *scan) {
    gem_carry_close(&scan->carry, &scan->rule, count_cluster, scan);
}

GEM_INLINE void add_event(gem_scan *scan, gem_event event) {
    if (!gem_carry_goes_on(&scan->carry, &scan->rule, event.time)) {
        gem_scan_close_pack(scan);
        scan->counters[GEM_PACKS]++;
    }
    gem_carry_add(&scan->carry, event);
}

GEM_INLINE bool scan_records(gem_scan *scan, gem_streams *streams, size_t limit,
                             gem_record record) {
    gem_merge merge;
    gem_merge_start(&merge, streams);
    for (; merge.heads && limit; limit--) {
        const gem_event event = gem_merge_take_as(&merge, record);
        add_event(scan, event);
        if (merge.heads && gem_merge_next_time(&merge) < event.time)
            return false;
    }
    return true;
}

bool gem_scan_streams(gem_scan *scan, gem_streams *streams, size_t limit) {
    return gem_streams_record(streams) == GEM_NARROW
               ? scan_records(scan, streams, limit, GEM_NARROW)
               : scan_records(scan, streams, limit, GEM_WIDE);
}

void gem_scan_finish(gem_scan *scan) {
    gem_scan_close_pack(scan);
    gem_share_clear(&scan->share, scan->share.end);
}
