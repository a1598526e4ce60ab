/* The time of a batch on each engine is modelled as a sum of costs, which says how time grows with
 * the work. A smooth correction is then fitted on top. It takes up what caches and the like add
 * near the measured rows, and fades away from them. */
#include "plan/speed.h"

#include <gsl/gsl_linalg.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

enum {
    BATCH,
    CARD,
    EVENT,
    MERGE,
    TILING,
    CROWDING,
    NEIGHBOUR,
    SORTING,
    HISTOGRAM,
    SHARING,
    DOWNLOAD,
    COSTS
};
enum { CARDS, PILEUP, SIZE, OUTPUT, CUTS, COORDINATES };

typedef struct place {
    double along[COORDINATES];
} place;

typedef struct anchor {
    const gem_timing *row;
    place place;
    double weight; /* in the correction */
} anchor;

typedef struct model {
    gem_engine engine;
    gem_work_kind kind;
    size_t count;
    anchor *anchors;
    double seconds[COSTS]; /* for one of each */
} model;

struct gem_speed {
    const gem_timings *timings;
    gem_serving serving;
    anchor *anchors; /* model after model */
    size_t count;
    model models[];
};

/* The usual size of each cost, in units of one event's, roughly as the sweeps of
 * docs/performance.md show them. On the CPU, the cost of a batch is paid for each thread. These
 * values only fill in for what the rows do not vary. */
static const double usual_costs[][COSTS] = {
    [GEM_ROUTE_CPU] = {1e4, 1e3, 1, 0.12, 0.01, 0.4, 3, 2e-3, 0.04, 0.04, 1e-3},
    [GEM_ROUTE_PINNED] = {1.5e5, 1e4, 1, 1e-3, 1e-5, 1e-3, 3e-3, 1e-5, 5e-3, 1e-3, 0.09},
    [GEM_ROUTE_RESIDENT] = {3e6, 1e4, 1, 0.2, 0.01, 0.2, 1, 0.015, 0.05, 1e-3, 1e-3}};

/* What the local rule pays of those costs: it merges nothing, and sorts no packs. */
static const double local_shares[COSTS] = {1, 1, 1, 0.1, 0.1, 0.1, 0.1, 0.5, 0.2, 0.2, 1};

static void count_costs(gem_engine engine, const gem_work *work, double amounts[COSTS]) {
    const double pack = work->events_per_pack, unsorted_pack = 500, pieces_a_thread = 6;
    amounts[BATCH] = 1;
    amounts[CARD] = work->cards;
    amounts[EVENT] = work->events;
    amounts[MERGE] = work->events * log2(work->cards);
    amounts[TILING] = work->events * work->cards; /* each tile visits each stream */
    /* The events, and the clusters, that share their pack with an earlier cluster. */
    amounts[CROWDING] = work->events * (1 - 1 / work->clusters_per_pack);
    amounts[NEIGHBOUR] = work->events / pack * (work->clusters_per_pack - 1);
    /* Sorting grows with the square of a pack's length, until packs are so long that they are
     * folded into the carry instead. */
    amounts[SORTING] = work->events * pack / (1 + pow(pack / unsorted_pack, 2));
    amounts[HISTOGRAM] = work->histogram_bytes;
    /* The slices in which the threads' pieces meet are counted in copies, and added up. */
    amounts[SHARING] =
        fmin(work->histogram_bytes, work->slice_bytes * pieces_a_thread * engine.threads);
    /* The link carries both directions at once, so only the excess takes longer. */
    amounts[DOWNLOAD] = fmax(work->histogram_bytes - gem_work_input_bytes(work), 0);
}

static double sum_costs(const model *self, const gem_work *work) {
    double amounts[COSTS], sum = 0;
    count_costs(self->engine, work, amounts);
    for (int c = 0; c < COSTS; c++)
        sum += self->seconds[c] * amounts[c];
    return sum;
}

/* Multiplicative updates, as in Richardson-Lucy, on relative errors: no cost becomes negative.
 * Costs that the rows cannot tell apart keep their usual proportions. */
static void fit_costs(model *self) {
    enum { ROUNDS = 3000 };
    const double trust = 0.02; /* the weight of the usual proportions, as a number of rows */
    double usual[COSTS];
    memcpy(usual, usual_costs[self->engine.route], sizeof usual);
    usual[BATCH] *= GEM_MAX(self->engine.threads, 1);
    for (int c = 0; c < COSTS && self->kind.rule == GEM_LOCAL_RULE; c++)
        usual[c] *= local_shares[c];
    memcpy(self->seconds, usual, sizeof usual); /* the first round sets their scale */
    for (int round = 0; round < ROUNDS; round++) {
        double shares[COSTS] = {0}, rates[COSTS] = {0}, amounts[COSTS];
        for (const anchor *at = self->anchors; at < self->anchors + self->count; at++) {
            const double predicted = sum_costs(self, &at->row->work);
            count_costs(self->engine, &at->row->work, amounts);
            for (int c = 0; c < COSTS; c++) {
                shares[c] += self->seconds[c] * amounts[c] / predicted;
                rates[c] += amounts[c] / at->row->seconds;
            }
        }
        const double event = shares[EVENT] / rates[EVENT];
        for (int c = 0; c < COSTS; c++)
            self->seconds[c] = (shares[c] + trust) / (rates[c] + trust / (usual[c] * event));
    }
}

static place place_of(const gem_work *work) {
    const double input_bytes = gem_work_input_bytes(work);
    return (place){{[CARDS] = log2(work->cards) / 3,
                    [PILEUP] = log2(work->events_per_pack) / 2,
                    [SIZE] = log2(work->events) / 6,
                    [OUTPUT] = log2(1 + work->histogram_bytes / input_bytes) / 2,
                    [CUTS] = log2(work->max_size) / 3}};
}

static double distance(const place *a, const place *b) {
    double squares = 0;
    for (int c = 0; c < COORDINATES; c++)
        squares += pow(a->along[c] - b->along[c], 2);
    return sqrt(squares);
}

static double likeness(const place *a, const place *b) {
    const double reach = sqrt(3) * distance(a, b); /* Matern's kernel of order 3/2 */
    return (1 + reach) * exp(-reach);
}

/* A Gaussian process on the logarithm of what the costs leave over. */
static gem_status fit_correction(model *self) {
    const double noise = 0.05; /* a row's variance, beside that of the correction */
    const size_t n = self->count;
    double *cells = calloc(n * (n + 1), sizeof *cells);
    if (!cells)
        return gem_fail_memory();
    gsl_matrix_view matrix = gsl_matrix_view_array(cells, n, n);
    gsl_vector_view weights = gsl_vector_view_array(cells + n * n, n);
    for (size_t i = 0; i < n; i++) {
        const anchor *at = &self->anchors[i];
        for (size_t j = 0; j < n; j++)
            cells[i * n + j] = likeness(&at->place, &self->anchors[j].place) + (i == j ? noise : 0);
        cells[n * n + i] = log(at->row->seconds / sum_costs(self, &at->row->work));
    }
    gsl_set_error_handler_off();
    const bool failed = gsl_linalg_cholesky_decomp1(&matrix.matrix) ||
                        gsl_linalg_cholesky_svx(&matrix.matrix, &weights.vector);
    for (size_t i = 0; i < n; i++)
        self->anchors[i].weight = cells[n * n + i];
    free(cells);
    return failed
               ? gem_fail(GEM_FAILED, "the model of speed cannot be fitted to the measured times")
               : GEM_OK;
}

/* How badly one kind of work stands in for another; 0 if they are the same. The rules differ in
 * speed many times over, so neither stands in for the other. */
static double unlikeness(gem_work_kind a, gem_work_kind b) {
    const bool pads_differ = gem_layout_has_pads(a.layout) != gem_layout_has_pads(b.layout);
    const bool planes_differ = !gem_layout_planes(a.layout) != !gem_layout_planes(b.layout);
    return a.rule != b.rule ? INFINITY
                            : 4.0 * (pads_differ + planes_differ) + 2 * (a.layout != b.layout) +
                                  (a.record != b.record);
}

static bool is_model_of(const model *self, const gem_timing *row) {
    return gem_engines_agree(self->engine, row->engine) &&
           unlikeness(self->kind, row->work.kind) == 0;
}

static bool has_model_of(const gem_speed *speed, const gem_timing *row) {
    for (const model *at = speed->models; at < speed->models + speed->count; at++)
        if (is_model_of(at, row))
            return true;
    return false;
}

/* `serve` analyses a message of each card at a time, and the busiest card's is full. */
static gem_estimate time_offline(const gem_speed *speed, const gem_traffic *traffic) {
    gem_work batch = traffic->work;
    const double message = (double)gem_pace_batch_bytes(&(gem_pace){0}, (size_t)batch.cards);
    const double batches = fmax(traffic->busiest_bytes / message, 1);
    batch.events /= batches;
    batch.histogram_bytes /= batches;
    const gem_estimate time = gem_speed_predict(speed, traffic->engine, &batch);
    return (gem_estimate){time.value * batches, time.beyond};
}

static gem_status fit_serving(gem_speed *self) {
    const gem_timings *timings = self->timings;
    double *analysis = calloc(timings->served_count + 1, sizeof *analysis);
    if (!analysis)
        return gem_fail_memory();
    for (size_t i = 0; i < timings->served_count; i++)
        analysis[i] = time_offline(self, &timings->served[i].traffic).value;
    const gem_status status = gem_serving_fit(timings, analysis, &self->serving);
    free(analysis);
    return status;
}

gem_serving_time gem_speed_serve(const gem_speed *speed, const gem_traffic *traffic) {
    return gem_serving_predict(&speed->serving, traffic, time_offline(speed, traffic));
}

gem_status gem_speed_fit(const gem_timings *timings, gem_speed **speed) {
    *speed = NULL;
    if (!timings->count)
        return gem_fail(GEM_FAILED,
                        "the results have no offline rows of cpu or cuda, which the "
                        "model of serve builds on; add one of `gemsxr bench --sweep capacity`");
    const gem_timing *end = timings->rows + timings->count;
    gem_speed *self = *speed = calloc(1, sizeof *self + timings->count * sizeof(model));
    if (!self || !(self->anchors = calloc(timings->count, sizeof *self->anchors)))
        return gem_fail_memory();
    self->timings = timings;
    anchor *next = self->anchors;
    for (const gem_timing *first = timings->rows; first < end; first++) {
        if (has_model_of(self, first))
            continue;
        model *own = &self->models[self->count++];
        *own = (model){.engine = first->engine, .kind = first->work.kind, .anchors = next};
        for (const gem_timing *row = first; row < end; row++)
            if (is_model_of(own, row))
                own->anchors[own->count++] = (anchor){row, place_of(&row->work), 0};
        next += own->count;
        fit_costs(own);
        GEM_TRY(fit_correction(own));
    }
    return fit_serving(self);
}

void gem_speed_free(gem_speed *speed) {
    if (speed)
        free(speed->anchors);
    free(speed);
}

const gem_timings *gem_speed_timings(const gem_speed *speed) {
    return speed->timings;
}

static unsigned find_beyond(const model *self, const place *own) {
    static const gem_beyond flags[COORDINATES] = {GEM_BEYOND_CARDS, GEM_BEYOND_PILEUP,
                                                  GEM_BEYOND_BATCH, GEM_BEYOND_HISTOGRAM,
                                                  GEM_BEYOND_CUTS};
    const double slack = 0.05;
    unsigned beyond = 0;
    for (int c = 0; c < COORDINATES; c++) {
        bool has_below = false, has_above = false;
        for (const anchor *at = self->anchors; at < self->anchors + self->count; at++) {
            has_below |= at->place.along[c] <= own->along[c] + slack;
            has_above |= at->place.along[c] >= own->along[c] - slack;
        }
        beyond |= has_below && has_above ? 0 : flags[c];
    }
    return beyond;
}

static gem_estimate predict(const model *self, const gem_work *work) {
    const place own = place_of(work);
    double correction = 0;
    for (const anchor *at = self->anchors; at < self->anchors + self->count; at++)
        correction += at->weight * likeness(&at->place, &own);
    return (gem_estimate){sum_costs(self, work) * exp(correction),
                          find_beyond(self, &own) |
                              (self->kind.layout != work->kind.layout ? GEM_BEYOND_LAYOUT : 0) |
                              (self->kind.record != work->kind.record ? GEM_BEYOND_RECORD : 0)};
}

typedef struct neighbours {
    const model *below, *above; /* by threads; both are the engine's own if it was measured */
} neighbours;

/* A model of the kind that is most like this one, on the route if that is not NULL; or NULL. */
static const model *most_alike(const gem_speed *speed, const gem_route *route, gem_work_kind kind) {
    const model *best = NULL;
    for (const model *at = speed->models; at < speed->models + speed->count; at++)
        if ((!route || at->engine.route == *route) &&
            unlikeness(at->kind, kind) < (best ? unlikeness(best->kind, kind) : INFINITY))
            best = at;
    return best;
}

double gem_speed_largest_batch(const gem_speed *speed, gem_work_kind kind) {
    const model *alike = most_alike(speed, NULL, kind);
    double most = 0;
    for (const gem_timing *row = speed->timings->rows;
         alike && row < speed->timings->rows + speed->timings->count; row++)
        if (unlikeness(row->work.kind, alike->kind) == 0)
            most = fmax(most, row->work.events);
    return most;
}

static neighbours find_neighbours(const gem_speed *speed, gem_engine engine, gem_work_kind kind) {
    const model *alike = most_alike(speed, &engine.route, kind);
    neighbours found = {NULL, NULL};
    for (const model *at = speed->models; alike && at < speed->models + speed->count; at++) {
        const unsigned threads = at->engine.threads;
        if (at->engine.route != engine.route || unlikeness(at->kind, alike->kind) > 0)
            continue;
        if (threads <= engine.threads && (!found.below || threads > found.below->engine.threads))
            found.below = at;
        if (threads >= engine.threads && (!found.above || threads < found.above->engine.threads))
            found.above = at;
    }
    return found;
}

/* Between two measured numbers of threads, time follows a power of them. Beyond, the fixed costs
 * stay and the others are shared evenly. */
gem_estimate gem_speed_predict(const gem_speed *speed, gem_engine engine, const gem_work *work) {
    const neighbours near = find_neighbours(speed, engine, work->kind);
    const model *nearest = near.below ? near.below : near.above;
    if (!nearest)
        return (gem_estimate){NAN, 0};
    const gem_estimate time = predict(nearest, work);
    if (near.below == near.above)
        return time;
    const double more = (double)engine.threads / nearest->engine.threads;
    if (!near.below || !near.above) {
        const double fixed = (nearest->seconds[BATCH] + nearest->seconds[CARD] * work->cards) /
                             sum_costs(nearest, work);
        return (gem_estimate){time.value * (fixed + (1 - fixed) / more),
                              time.beyond | GEM_BEYOND_THREADS};
    }
    const gem_estimate upper = predict(near.above, work);
    const double part =
        log(more) / log((double)near.above->engine.threads / nearest->engine.threads);
    return (gem_estimate){time.value * pow(upper.value / time.value, part),
                          time.beyond | upper.beyond};
}

const gem_timing *gem_speed_nearest(const gem_speed *speed, gem_engine engine,
                                    const gem_work *work) {
    const neighbours near = find_neighbours(speed, engine, work->kind);
    const model *own = near.above ? near.above : near.below;
    if (!own)
        return NULL;
    const place wanted = place_of(work);
    const anchor *best = own->anchors;
    for (const anchor *at = own->anchors; at < own->anchors + own->count; at++)
        best = distance(&at->place, &wanted) < distance(&best->place, &wanted) ? at : best;
    return best->row;
}
