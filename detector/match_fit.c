#include "detector/match_fit.h"

#include <gsl/gsl_statistics_double.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "core/clusters.h"
#include "core/edge.h"

enum { MOST_EVENTS = 1 << 21, LEAST_PHOTONS = 50 };
enum { GAP, RATIO, TOLERANCE, LIMITS };

typedef struct fitter {
    gem_input input;
    gem_rows clusters[GEM_MOST_PLANES]; /* that passed the cuts, by time */
    /* For each lone coincidence: its strips, and what each limit would have to allow. */
    gem_strips_hit *hits;
    double *needs[LIMITS];
} fitter;

/* A pulse may begin and end with noise alone, so a long one is sampled in its middle. */
static bool keep_middle(gem_streams *streams) {
    const size_t events = gem_streams_events(streams);
    gem_streams rest = *streams;
    gem_edge edge;
    gem_edge_at_rank(&rest, (events - GEM_MIN(events, MOST_EVENTS)) / 2, &edge);
    if (!gem_streams_split(&rest, &edge, streams))
        return false;
    gem_edge_at_rank(&rest, MOST_EVENTS, &edge);
    return gem_streams_split(&rest, &edge, streams);
}

static gem_status keep_if_passed(void *context, const gem_listed_cluster *row) {
    fitter *self = context;
    return row->outcome == GEM_ACCEPTED && row->y < GEM_MOST_PLANES
               ? gem_rows_add(&self->clusters[(size_t)row->y], row)
               : GEM_OK;
}

static int by_time(const void *left, const void *right) {
    const gem_listed_cluster *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

static gem_status list_clusters(fitter *self, const gem_streams *raw, const gem_config *config) {
    gem_input *input = &self->input;
    GEM_TRY(gem_input_open_unfitted(raw, config, input));
    if (!keep_middle(&input->streams))
        return gem_fail_disorder();
    input->rule = gem_config_rule(config); /* no axis is needed */
    GEM_TRY(gem_clusters_list(input, keep_if_passed, self));
    for (uint32_t plane = 0; plane < gem_layout_planes(config->readout.layout); plane++) {
        const gem_rows *rows = &self->clusters[plane];
        if (rows->count < LEAST_PHOTONS)
            return gem_fail(GEM_FAILED,
                            "only %zu clusters on plane %c pass the cuts, and %d are needed; check "
                            "readout.layout, readout.columns and [clusters], or take a longer run",
                            rows->count, gem_plane_letter(plane), LEAST_PHOTONS);
        qsort(rows->of, rows->count, sizeof *rows->of, by_time);
    }
    return GEM_OK;
}

/* The ticks from `x` to `other`, once that has its delay. */
static double ticks_after(const gem_listed_cluster *x, const gem_listed_cluster *other,
                          int32_t delay) {
    return (other->time < x->time ? -(double)(x->time - other->time)
                                  : (double)(other->time - x->time)) +
           delay;
}

/* The plane's one cluster in time with `x`, or NULL if it has none or several. `from` moves on. */
static const gem_listed_cluster *lone_partner(const gem_rows *rows, size_t *from,
                                              const gem_listed_cluster *x, int32_t delay,
                                              double window) {
    while (*from < rows->count && ticks_after(x, &rows->of[*from], delay) < -window)
        ++*from;
    size_t end = *from;
    while (end < GEM_MIN(rows->count, *from + 2) && ticks_after(x, &rows->of[end], delay) <= window)
        end++;
    return end == *from + 1 ? &rows->of[*from] : NULL;
}

/* X must be alone on its own plane too, or two photons that pile up on Y would pass for two whose
 * charges do not agree. */
static void find_lone_coincidences(fitter *self, gem_match_fit *fit) {
    size_t from[GEM_MOST_PLANES] = {0};
    double windows[GEM_MOST_PLANES] = {0};
    for (uint32_t plane = 1; plane < fit->planes; plane++) {
        windows[plane] = 3 * fit->lags[plane].sigma + 1;
        windows[0] = fmax(windows[0], windows[plane]);
    }
    for (size_t i = 0; i < self->clusters[0].count; i++) {
        const gem_listed_cluster *x = &self->clusters[0].of[i];
        double strips[GEM_MOST_PLANES] = {0}, earliest = 0, latest = 0;
        double least = (double)x->charge, most = least;
        uint32_t plane = 0;
        for (; plane < fit->planes; plane++) {
            const gem_listed_cluster *own = lone_partner(&self->clusters[plane], &from[plane], x,
                                                         fit->delays[plane], windows[plane]);
            if (!own)
                break;
            const double ticks = ticks_after(x, own, fit->delays[plane]);
            strips[plane] = own->position;
            earliest = fmin(earliest, ticks), latest = fmax(latest, ticks);
            least = fmin(least, (double)own->charge), most = fmax(most, (double)own->charge);
        }
        if (plane < fit->planes)
            continue;
        self->hits[fit->lone] = (gem_strips_hit){strips[0], strips[1], strips[2]};
        self->needs[GAP][fit->lone] = latest - earliest;
        self->needs[RATIO][fit->lone++] = ceil(100 * most / least);
    }
}

/* Drops the coincidences that are far from the relation, since they met by chance. */
static void keep_photons(fitter *self, gem_match_fit *fit) {
    fit->photons = 0;
    for (size_t i = 0; i < fit->lone; i++) {
        const double offset = fabs(gem_u_offset(&fit->relation, &self->hits[i]));
        if (offset > fit->relation.reach)
            continue;
        self->needs[GAP][fit->photons] = self->needs[GAP][i];
        self->needs[RATIO][fit->photons] = self->needs[RATIO][i];
        self->needs[TOLERANCE][fit->photons++] = ceil(100 * offset) / 100;
    }
}

static gem_match_limit weigh_limit(const char *key, double set, double *needs, size_t photons) {
    size_t kept = 0;
    for (size_t i = 0; i < photons; i++)
        kept += needs[i] <= set;
    return (gem_match_limit){key, set, (double)kept / (double)photons,
                             gsl_stats_select(needs, 1, photons, photons * 98 / 100)};
}

static gem_status fit_photons(fitter *self, const gem_config *config, gem_match_fit *fit) {
    bool has_room = (self->hits = calloc(self->clusters[0].count, sizeof *self->hits));
    for (int limit = 0; limit < LIMITS; limit++)
        has_room &= !!(self->needs[limit] = calloc(self->clusters[0].count, sizeof(double)));
    if (!has_room)
        return gem_fail_memory();
    find_lone_coincidences(self, fit);
    fit->photons = fit->lone;
    if (fit->planes == GEM_MOST_PLANES && fit->lone >= LEAST_PHOTONS) {
        GEM_TRY(gem_u_relation_find(self->hits, fit->lone, &fit->relation));
        keep_photons(self, fit);
    }
    if (fit->photons < LEAST_PHOTONS)
        return gem_fail(GEM_FAILED,
                        "only %zu photons are alone in their time, and %d are needed; take a "
                        "longer run, or one at a lower rate",
                        fit->photons, LEAST_PHOTONS);
    fit->limits[GAP] =
        weigh_limit("match.max_gap", config->match.max_gap, self->needs[GAP], fit->photons);
    fit->limits[RATIO] =
        weigh_limit("match.max_ratio", config->match.max_ratio, self->needs[RATIO], fit->photons);
    if (fit->planes == GEM_MOST_PLANES)
        fit->limits[TOLERANCE] =
            weigh_limit("match.tolerance", gem_decimal_to_double(config->match.tolerance),
                        self->needs[TOLERANCE], fit->photons);
    return GEM_OK;
}

static gem_status fit_planes(fitter *self, const gem_streams *raw, const gem_config *config,
                             gem_match_fit *fit) {
    GEM_TRY(list_clusters(self, raw, config));
    for (uint32_t plane = 1; plane < fit->planes; plane++) {
        gem_lag *lag = &fit->lags[plane];
        if (gem_lag_find(&self->clusters[0], &self->clusters[plane], lag) != GEM_OK)
            return gem_fail(GEM_FAILED, "plane %c has no clear delay after X: %s",
                            gem_plane_letter(plane), gem_error_message());
        fit->delays[plane] =
            (int32_t)-lround(fmax(fmin(lag->ticks, GEM_MOST_DELAY), -GEM_MOST_DELAY));
    }
    return fit_photons(self, config, fit);
}

gem_status gem_match_fit_make(const gem_streams *raw, const gem_config *config,
                              gem_match_fit *fit) {
    *fit = (gem_match_fit){.planes = gem_layout_planes(config->readout.layout)};
    if (!fit->planes)
        return gem_fail(GEM_INVALID, "--match is for strip planes, and readout.layout is neither "
                                     "xy nor xyu");
    fitter self = {0};
    const gem_status status = fit_planes(&self, raw, config, fit);
    gem_input_close(&self.input);
    for (int plane = 0; plane < GEM_MOST_PLANES; plane++)
        free(self.clusters[plane].of);
    for (int limit = 0; limit < LIMITS; limit++)
        free(self.needs[limit]);
    free(self.hits);
    return status;
}

/* Four decimals are enough for a 4096th to be read back exactly. Adding 0 turns -0 into 0. */
void gem_match_fit_write(FILE *file, const gem_match_fit *fit) {
    fprintf(file, "[match]\ndelays = %" PRId32 " %" PRId32 " %" PRId32 "\n", fit->delays[0],
            fit->delays[1], fit->delays[2]);
    if (fit->planes == GEM_MOST_PLANES)
        fprintf(file, "u = %.4f %.4f %.3f\n", fit->relation.a + 0.0, fit->relation.b + 0.0,
                round(1000 * fit->relation.c) / 1000 + 0.0);
}
