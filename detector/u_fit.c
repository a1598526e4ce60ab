/* Three true hits fix the relation. So many triples are tried, and the one is kept that brings a
 * quarter of the hits nearest (Rousseeuw's least quantile of squares). Least squares on the hits
 * near it then refines it. */
#include "detector/u_fit.h"

#include <gsl/gsl_rng.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "base/error.h"
#include "core/matching.h"

enum { TRIALS = 500, JUDGES = 500, ROUNDS = 10 };

/* Of the hits near a relation: their means, and their covariances. */
typedef struct moments {
    double count, x, y, u, xx, xy, yy, xu, yu, uu;
} moments;

static moments moments_near(const gem_strips_hit *hits, size_t count, const gem_u_relation *near) {
    moments m = {0};
    for (const gem_strips_hit *hit = hits; hit < hits + count; hit++) {
        if (!(fabs(gem_u_offset(near, hit)) <= near->reach))
            continue;
        /* Welford's update, which needs no second pass. */
        const double x = hit->x - m.x, y = hit->y - m.y, u = hit->u - m.u;
        const double step = 1 / ++m.count, kept = 1 - step;
        m.x += step * x, m.y += step * y, m.u += step * u;
        m.xx = kept * (m.xx + step * x * x), m.xy = kept * (m.xy + step * x * y);
        m.yy = kept * (m.yy + step * y * y), m.xu = kept * (m.xu + step * x * u);
        m.yu = kept * (m.yu + step * y * u), m.uu = kept * (m.uu + step * u * u);
    }
    return m;
}

static double in_u_steps(double value) {
    return round(value * GEM_U_SCALE) / GEM_U_SCALE;
}

/* Least squares. Hits that lie on one line give no finite numbers. */
static gem_u_relation solve(const moments *m) {
    const double determinant = m->xx * m->yy - m->xy * m->xy;
    const double a = (m->xu * m->yy - m->yu * m->xy) / determinant,
                 b = (m->yu * m->xx - m->xu * m->xy) / determinant;
    gem_u_relation found = {.a = in_u_steps(a), .b = in_u_steps(b)};
    found.c = m->u - found.a * m->x - found.b * m->y;
    found.sigma = sqrt(fmax(m->uu - a * m->xu - b * m->yu, 0));
    found.reach = fmax(3 * found.sigma, 1); /* a cluster of one strip is up to half a strip off */
    return found;
}

/* How far off the nearest quarter of some evenly chosen hits are. */
static double quartile_offset(const gem_strips_hit *hits, size_t count,
                              const gem_u_relation *tried) {
    double offsets[JUDGES];
    const size_t judges = GEM_MIN(count, JUDGES);
    for (size_t i = 0; i < judges; i++)
        offsets[i] = fabs(gem_u_offset(tried, &hits[i * count / judges]));
    return gsl_stats_select(offsets, 1, judges, judges / 4);
}

static gem_u_relation guess(const gem_strips_hit *hits, size_t count, gsl_rng *random) {
    const double reach_a_quartile = 8; /* a Gaussian's nearest quarter lies within 0.32 sigma */
    gem_u_relation best = {.reach = INFINITY};
    for (int trial = 0; trial < TRIALS; trial++) {
        gem_strips_hit three[3];
        for (size_t i = 0; i < GEM_COUNT(three); i++)
            three[i] = hits[gsl_rng_uniform_int(random, count)];
        const moments m =
            moments_near(three, GEM_COUNT(three), &(gem_u_relation){.reach = INFINITY});
        gem_u_relation tried = solve(&m);
        if (!isfinite(tried.c))
            continue;
        tried.reach = reach_a_quartile * quartile_offset(hits, count, &tried);
        if (tried.reach < best.reach)
            best = tried;
    }
    best.reach = fmax(best.reach, 1);
    return best;
}

/* The sigma of the hits' places, in the direction in which that is least. */
static double narrowest_spread(const moments *m) {
    return sqrt(fmax((m->xx + m->yy) / 2 - hypot((m->xx - m->yy) / 2, m->xy), 0));
}

gem_status gem_u_relation_find(const gem_strips_hit *hits, size_t count, gem_u_relation *relation) {
    const double least_spread = 3, clear_factor = 5;
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    if (!random)
        return gem_fail_memory();
    gsl_rng_set(random, 1);
    *relation = guess(hits, count, random);
    gsl_rng_free(random);
    moments m = {0};
    for (int round = 0; round < ROUNDS && isfinite(relation->c); round++) {
        m = moments_near(hits, count, relation);
        *relation = solve(&m);
    }
    if (!isfinite(relation->c) || narrowest_spread(&m) < least_spread)
        return gem_fail(GEM_FAILED,
                        "the photons lie in a spot or along a line, with a sigma of %.2g strips "
                        "across it; light more of the detector",
                        narrowest_spread(&m));
    if (clear_factor * relation->sigma >= sqrt(m.uu))
        return gem_fail(GEM_FAILED,
                        "u does not follow from x and y: it has a sigma of %.3g strips, and still "
                        "%.3g about the best relation; check the strips' order on each plane",
                        sqrt(m.uu), relation->sigma);
    return GEM_OK;
}
