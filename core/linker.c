#include "core/linker.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "core/members.h"
#include "core/merge.h"

enum { LEAST_BLOCK = 4096, GHOST = 1 << 16 };
static const uint32_t none = UINT32_MAX;

/* An event whose charge is GHOST or more has gone into its cluster's fold, and stays only for its
 * links. Each fold has one event, whose charge is GHOST + 1 + the fold's index. */
typedef struct node {
    gem_event event;
    uint32_t parent;  /* never a later node, so a cluster's root is its first */
    uint32_t earlier; /* while settling: the node before it in its cluster */
} node;

typedef struct fold {
    uint64_t first_time;
    gem_cluster_sums sums;
} fold;

/* While settling, for each root. */
typedef struct root {
    uint32_t last, nodes;
    bool has_fold;
} root;

struct gem_linker {
    gem_rule rule, previous_rule;
    uint64_t rule_changed;
    gem_surroundings around;
    const bool *is_border;
    gem_linked_visitor *visit;
    void *context;
    bool measures_all, is_part;

    /* Node i has the serial number `base` + i. Numbers only rise, so a channel's last event is
     * recent enough for a link if its number is at least that of node `live`. */
    uint32_t channels, *last_serial;
    uint32_t base, live, count, limit, room;
    node *nodes;
    root *roots;
    uint64_t *labels; /* by node, if it measures all */
    uint32_t handed;  /* the root of the cluster that is being handed over */
    uint64_t latest, holds_from;

    fold *folds[2]; /* the present ones, and room for the next settling's */
    uint32_t fold_count;
    bool *is_seen; /* by channel; false between uses */
    gem_member members[GEM_MAX_CLUSTER_SIZE];
};

/* ---- Linking ---- */

GEM_INLINE uint32_t find_root(node *nodes, uint32_t i) {
    while (nodes[i].parent != i)
        i = nodes[i].parent = nodes[nodes[i].parent].parent;
    return i;
}

/* Returns the root of both. */
GEM_INLINE uint32_t unite(node *nodes, uint32_t own_root, uint32_t other) {
    const uint32_t other_root = find_root(nodes, other), first = GEM_MIN(own_root, other_root);
    nodes[own_root].parent = nodes[other_root].parent = first;
    return first;
}

/* A channel's earlier events are linked to its last one if they matter, so that one is enough. */
GEM_INLINE uint32_t link_channels(const gem_linker *self, uint32_t own, uint32_t from,
                                  uint32_t to) {
    const uint32_t live = self->base + self->live;
    for (uint32_t channel = from; channel <= GEM_MIN(to, self->channels - 1); channel++)
        if (self->last_serial[channel] >= live)
            own = unite(self->nodes, own, self->last_serial[channel] - self->base);
    return own;
}

/* The usual case, away from the detector's rim. Listing the recent neighbours first spares a branch
 * on each, which could not be foreseen. */
GEM_INLINE void link_inner_pad(const gem_linker *self, uint32_t own, gem_place at,
                               uint32_t channel) {
    const gem_readout *readout = &self->rule.readout;
    const uint32_t live = self->base + self->live, columns = readout->columns;
    uint32_t recent[9], count = 0;
#pragma GCC unroll 9
    for (uint32_t n = 0; n < 9; n++) {
        const uint32_t down = n / 3, across = n % 3;
        const bool is_corner = down != 1 && across == (at.y % 2 ? 0 : 2);
        recent[count] = self->last_serial[channel + (down - 1) * columns + across - 1];
        count += (recent[count] >= live) & !(is_corner & (readout->layout == GEM_HEXAGONAL));
    }
    for (uint32_t n = 0; n < count; n++)
        own = unite(self->nodes, own, recent[n] - self->base);
}

GEM_INLINE void link_by_place(const gem_linker *self, uint32_t own, gem_place at) {
    const gem_readout *readout = &self->rule.readout;
    const uint32_t gap = readout->channel_gap;
    if (readout->layout == GEM_ROW) {
        link_channels(self, own, at.x - GEM_MIN(at.x, gap), at.x + gap);
        return;
    }
    const uint32_t channel = at.y * readout->columns + at.x;
    if (gem_layout_planes(readout->layout)) {
        link_channels(self, own, channel - GEM_MIN(at.x, gap),
                      channel + GEM_MIN(readout->columns - 1 - at.x, gap));
        return;
    }
    if (gap == 1 && at.x && at.x + 1 < readout->columns && at.y &&
        channel + readout->columns + 1 < self->channels) {
        link_inner_pad(self, own, at, channel);
        return;
    }
    for (uint32_t y = at.y - GEM_MIN(at.y, gap); y <= at.y + gap; y++) {
        uint32_t left = gap, right = gap;
        if (readout->layout == GEM_HEXAGONAL) { /* each row further off is a pad shorter */
            const uint32_t down = gem_difference(y, at.y);
            left -= (down + at.y % 2) / 2;
            right -= (down + 1 - at.y % 2) / 2;
        }
        const uint32_t row = y * readout->columns;
        own = link_channels(self, own, row + at.x - GEM_MIN(at.x, left),
                            row + GEM_MIN(at.x + right, readout->columns - 1));
    }
}

static void link_by_time(const gem_linker *self, uint32_t own, gem_place at) {
    const gem_readout *readout = &self->rule.readout;
    for (uint32_t i = self->live; i < self->count; i++)
        if (gem_readout_are_neighbours(readout, at,
                                       gem_readout_place(readout, self->nodes[i].event.channel)))
            own = unite(self->nodes, own, i);
}

GEM_INLINE void pass_time(gem_linker *self, uint64_t time) {
    while (self->live < self->count &&
           !gem_linking_joins(&self->rule.linking, self->nodes[self->live].event.time, time))
        self->live++;
}

GEM_INLINE gem_status add_event(gem_linker *self, gem_event event) {
    if (event.time < self->latest)
        return gem_fail_disorder();
    if (self->count == self->limit)
        GEM_TRY(gem_linker_settle(self, event.time));
    self->latest = event.time;
    pass_time(self, event.time);
    const gem_readout *readout = &self->rule.readout;
    const uint32_t own = self->count, gap = readout->channel_gap;
    const gem_place at = gem_readout_place(readout, event.channel);
    self->nodes[own] = (node){event, own, none};
    /* With a wide gap, the recent events are often fewer than the neighbouring channels. */
    if (gap > 1 && own - self->live < (gem_layout_has_pads(readout->layout) ? gap * gap : gap))
        link_by_time(self, own, at);
    else
        link_by_place(self, own, at);
    self->last_serial[event.channel] = self->base + self->count++;
    return GEM_OK;
}

gem_status gem_linker_add(gem_linker *linker, const gem_event *events, size_t count) {
    for (size_t i = 0; i < count; i++)
        GEM_TRY(add_event(linker, events[i]));
    return GEM_OK;
}

gem_status gem_linker_add_labelled(gem_linker *linker, gem_labelled_event labelled) {
    GEM_TRY(add_event(linker, labelled.event));
    linker->labels[linker->count - 1] = labelled.label;
    return GEM_OK;
}

gem_status gem_linker_add_streams(gem_linker *linker, gem_streams *streams, size_t limit) {
    gem_merge merge;
    for (gem_merge_start(&merge, streams); merge.heads && limit; limit--)
        GEM_TRY(add_event(linker, gem_merge_take(&merge)));
    return merge.heads && gem_merge_next_time(&merge) < linker->latest ? gem_fail_disorder()
                                                                       : GEM_OK;
}

/* ---- Measuring ---- */

static const gem_rule *rule_at(const gem_linker *self, uint64_t time) {
    return time < self->rule_changed ? &self->previous_rule : &self->rule;
}

const gem_rule *gem_linker_rule_for(const gem_linker *linker, const gem_cluster *cluster) {
    return rule_at(linker, cluster->time);
}

static bool is_large(const gem_linker *self, uint32_t first) {
    const uint32_t most = self->measures_all
                              ? GEM_MAX_CLUSTER_SIZE
                              : rule_at(self, self->nodes[first].event.time)->cuts.max_size;
    return self->roots[first].has_fold || self->roots[first].nodes > most;
}

static void add_sums(gem_cluster_sums *sums, const gem_cluster_sums *more) {
    sums->size += more->size;
    sums->charge += more->charge;
    sums->moment += more->moment;
    sums->moment_y += more->moment_y;
}

static fold sum_up(const gem_linker *self, uint32_t first) {
    const gem_readout *readout = &self->rule.readout;
    fold total = {self->nodes[first].event.time, {0}};
    for (uint32_t i = self->roots[first].last; i != none; i = self->nodes[i].earlier) {
        const gem_event event = self->nodes[i].event;
        if (event.charge > GHOST) {
            const fold *part = &self->folds[0][event.charge - GHOST - 1];
            total.first_time = GEM_MIN(total.first_time, part->first_time);
            add_sums(&total.sums, &part->sums);
        } else if (event.charge < GHOST) {
            const gem_place at = gem_readout_place(readout, event.channel);
            const uint64_t charge = event.charge;
            const uint32_t x = 4 * at.x + (readout->layout == GEM_HEXAGONAL ? 1 + at.y % 2 * 2 : 2);
            add_sums(&total.sums, &(gem_cluster_sums){1, charge, (gem_u128)charge * x,
                                                      (gem_u128)charge * (4 * at.y + 2)});
        }
    }
    return total;
}

/* Gives each channel's last node of the cluster to `take`, from the latest back. */
static void each_channel(gem_linker *self, uint32_t last, void (*take)(void *, node *),
                         void *context) {
    for (uint32_t i = last; i != none; i = self->nodes[i].earlier)
        if (!self->is_seen[self->nodes[i].event.channel]) {
            self->is_seen[self->nodes[i].event.channel] = true;
            take(context, &self->nodes[i]);
        }
    for (uint32_t i = last; i != none; i = self->nodes[i].earlier)
        self->is_seen[self->nodes[i].event.channel] = false;
}

static void count_channel(void *context, node *fired) {
    gem_cluster *cluster = context;
    cluster->channel = GEM_MIN(cluster->channel, fired->event.channel);
    cluster->fired_channels++;
}

static void hand_over(gem_linker *self, uint32_t first) {
    const gem_readout *readout = &self->rule.readout;
    const uint32_t last = self->roots[first].last;
    const bool large = is_large(self, first);
    fold total = {self->nodes[first].event.time, {0}};
    if (large || self->measures_all)
        total = sum_up(self, first);
    gem_cluster cluster = gem_cluster_at(UINT32_MAX);
    if (large) {
        cluster.size = GEM_MAX_CLUSTER_SIZE + 1;
        if (self->measures_all)
            each_channel(self, last, count_channel, &cluster);
    } else {
        uint16_t count = 0;
        for (uint32_t i = last; i != none; i = self->nodes[i].earlier, count++) {
            const gem_event event = self->nodes[i].event;
            self->members[count] =
                (gem_member){0,
                             gem_member_pack(gem_readout_place(readout, event.channel),
                                             gem_member_x_bits(readout)),
                             (uint16_t)event.charge, (uint16_t)(count - 1)};
        }
        cluster = gem_members_measure(self->members, count - 1u, readout, count);
    }
    cluster.time = total.first_time;
    cluster.span = self->nodes[last].event.time - total.first_time;
    self->handed = first;
    self->visit(self->context, &cluster, self->measures_all ? &total.sums : NULL);
}

void gem_linker_members(const gem_linker *linker, gem_labelled_event *events) {
    for (uint32_t i = linker->roots[linker->handed].last; i != none; i = linker->nodes[i].earlier)
        *events++ = (gem_labelled_event){linker->nodes[i].event, linker->labels[i]};
}

/* ---- Settling ---- */

static void gather_clusters(gem_linker *self) {
    node *nodes = self->nodes;
    for (uint32_t i = 0; i < self->count; i++) {
        const uint32_t first = nodes[i].parent = nodes[nodes[i].parent].parent;
        root *own = &self->roots[first];
        const root before = first == i ? (root){none, 0, false} : *own;
        nodes[i].earlier = before.last;
        *own = (root){i, before.nodes + 1, before.has_fold | (nodes[i].event.charge >= GHOST)};
    }
}

/* A node is dropped by making it nobody's child. */
static void keep_node(void *context, node *kept) {
    kept->parent = *(const uint32_t *)context;
}

/* Returns the cluster's first tick. */
static uint64_t fold_up(gem_linker *self, uint32_t first) {
    const uint32_t last = self->roots[first].last;
    const fold total = self->folds[1][self->fold_count++] = sum_up(self, first);
    for (uint32_t i = last; i != none; i = self->nodes[i].earlier) {
        self->nodes[i].event.charge = GHOST;
        const bool is_needed =
            i >= self->live && self->last_serial[self->nodes[i].event.channel] == self->base + i;
        self->nodes[i].parent = is_needed || i == last ? first : none;
    }
    if (self->measures_all)
        each_channel(self, last, keep_node, &first);
    self->nodes[last].event.charge = GHOST + self->fold_count;
    return total.first_time;
}

static void keep_open(gem_linker *self, uint32_t first) {
    const uint64_t end = self->nodes[self->roots[first].last].event.time;
    const uint64_t start = !self->is_part && is_large(self, first) ? fold_up(self, first)
                                                                   : self->nodes[first].event.time;
    const uint64_t counts = end - start > rule_at(self, start)->cuts.max_span ? end : start;
    self->holds_from = GEM_MIN(self->holds_from, counts);
    self->roots[first].nodes = none; /* as the root's new index, which is not known yet */
}

static void renumber(gem_linker *self, uint32_t count) {
    if (self->base + self->count < INT32_MAX) {
        self->base += self->count;
    } else {
        memset(self->last_serial, 0, self->channels * sizeof *self->last_serial);
        self->base = 1;
    }
    self->count = count;
    for (uint32_t i = 0; i < count; i++)
        self->last_serial[self->nodes[i].event.channel] = self->base + i;
}

/* Moves the nodes of the open clusters to the front. */
static void compact(gem_linker *self) {
    uint32_t kept = 0, dead = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const uint32_t first = self->nodes[i].parent;
        if (first == none || self->roots[first].last == none)
            continue;
        uint32_t *new_root = &self->roots[first].nodes;
        *new_root = GEM_MIN(*new_root, kept);
        if (self->measures_all)
            self->labels[kept] = self->labels[i];
        self->nodes[kept++] = (node){self->nodes[i].event, *new_root, none};
        dead += i < self->live;
    }
    self->live = dead;
    renumber(self, kept);
    fold *const used = self->folds[0];
    self->folds[0] = self->folds[1];
    self->folds[1] = used;
}

/* The next settling comes when the nodes have doubled, so that time stays linear. */
static gem_status make_room(gem_linker *self) {
    const size_t limit = 2 * (size_t)self->count + LEAST_BLOCK, room = 2 * limit;
    if (limit > self->room) {
        if (room > INT32_MAX || !gem_array_resize(&self->nodes, room, sizeof(node)) ||
            !gem_array_resize(&self->roots, room, sizeof(root)) ||
            !gem_array_resize(&self->folds[0], room, sizeof(fold)) ||
            !gem_array_resize(&self->folds[1], room, sizeof(fold)))
            return gem_fail_memory();
        if (self->measures_all && !gem_array_resize(&self->labels, room, sizeof *self->labels))
            return gem_fail_memory();
        self->room = (uint32_t)room;
    }
    self->limit = (uint32_t)limit;
    return GEM_OK;
}

static bool touches_border(const gem_linker *self, uint32_t last) {
    for (uint32_t i = last; i != none; i = self->nodes[i].earlier)
        if (self->is_border[self->nodes[i].event.channel])
            return true;
    return false;
}

/* The clusters that have no live node have ended. */
static gem_status settle(gem_linker *self) {
    gather_clusters(self);
    self->holds_from = UINT64_MAX;
    self->fold_count = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const uint32_t first = self->nodes[i].parent;
        if (self->roots[first].last != i)
            continue;
        if (i >= self->live || (self->is_border && touches_border(self, i)) ||
            (self->around.has_before && gem_linking_joins(&self->rule.linking, self->around.before,
                                                          self->nodes[first].event.time))) {
            keep_open(self, first);
        } else {
            hand_over(self, first);
            self->roots[first].last = none;
        }
    }
    compact(self);
    return make_room(self);
}

gem_status gem_linker_settle(gem_linker *linker, uint64_t clock) {
    if (clock < linker->latest)
        return gem_fail_disorder();
    pass_time(linker, clock);
    return settle(linker);
}

bool gem_linker_holds(const gem_linker *linker, uint64_t *time) {
    *time = linker->holds_from;
    return linker->count;
}

gem_status gem_linker_leave(gem_linker *linker, gem_events *leftovers) {
    if (!linker->around.has_after)
        linker->live = linker->count;
    GEM_TRY(linker->around.has_after ? gem_linker_settle(linker, linker->around.after)
                                     : settle(linker));
    if (!linker->count)
        return GEM_OK;
    size_t earlier = leftovers->count;
    if (!gem_events_extend(leftovers, linker->count))
        return gem_fail_memory();
    gem_event *of = leftovers->of;
    for (uint32_t i = linker->count; i-- > 0;) {
        const gem_event event = linker->nodes[i].event;
        for (; earlier && of[earlier - 1].time > event.time; earlier--)
            of[earlier + i] = of[earlier - 1];
        of[earlier + i] = event;
    }
    return GEM_OK;
}

void gem_linker_set_border(gem_linker *linker, const bool *is_border) {
    linker->is_border = is_border;
}

void gem_linker_begin(gem_linker *linker, const gem_rule *rule, const gem_surroundings *around,
                      gem_linked_visitor *visit, void *context) {
    renumber(linker, 0);
    linker->rule = *rule;
    linker->around = *around;
    linker->is_part = around->has_before || around->has_after || linker->is_border;
    linker->visit = visit;
    linker->context = context;
    linker->rule_changed = linker->live = 0;
    linker->latest = around->has_before ? around->before : 0;
    linker->limit = LEAST_BLOCK;
}

void gem_linker_change_rule(gem_linker *linker, const gem_rule *rule, uint64_t time) {
    linker->previous_rule = linker->rule;
    linker->rule = *rule;
    linker->rule_changed = time;
}

gem_status gem_linker_open(uint32_t channels, bool measures_all, gem_linker **linker) {
    gem_linker *self = *linker = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->channels = channels;
    self->measures_all = measures_all;
    self->base = 1;
    self->last_serial = calloc(channels, sizeof *self->last_serial);
    self->is_seen = calloc(channels, sizeof *self->is_seen);
    return self->last_serial && self->is_seen ? make_room(self) : gem_fail_memory();
}

void gem_linker_close(gem_linker *linker) {
    if (!linker)
        return;
    free(linker->last_serial);
    free(linker->is_seen);
    free(linker->nodes);
    free(linker->roots);
    free(linker->labels);
    free(linker->folds[0]);
    free(linker->folds[1]);
    free(linker);
}
