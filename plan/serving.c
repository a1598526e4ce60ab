#include "plan/serving.h"

#include <gsl/gsl_errno.h>
#include <gsl/gsl_multifit_nlinear.h>
#include <math.h>

#include "base/error.h"
#include "live/recording.h"

enum {
    START,        /* seconds for connecting and for finishing */
    RECEIVED,     /* for a byte of any card */
    CONNECTION,   /* more for a byte of the busiest card, since one thread reads them all */
    LIVE_CPU,     /* the analysis's time, as a multiple of its time offline */
    LIVE_GPU,     /* the same */
    SLICE,        /* seconds for handing a slice on */
    LAUNCH,       /* the same on the GPU, which is started for each */
    PUBLISHED,    /* for a byte of a slice */
    MESSAGE,      /* more for each slice */
    COMPRESSED,   /* for a byte of a slice */
    FILLED_BIN,   /* more for a bin that is not 0 */
    INDEPENDENCE, /* see `overlap` */
    TERMS
};
_Static_assert((int)TERMS == (int)GEM_SERVING_TERMS, "the header must count the terms");

/* Rough sizes, which fill in for what the rows do not tell. */
static double usual_term(int term, double cores) {
    static const double usual[TERMS] = {
        [START] = 2e-3,   [RECEIVED] = 1.5e-10, [CONNECTION] = 3e-10, [LIVE_CPU] = 1.2,
        [LIVE_GPU] = 1.2, [SLICE] = 5e-6,       [LAUNCH] = 3e-5,      [PUBLISHED] = 2.5e-10,
        [MESSAGE] = 2e-5, [COMPRESSED] = 3e-9,  [FILLED_BIN] = 2e-8};
    return term == INDEPENDENCE ? sqrt(cores) : usual[term];
}

/* Parts that run side by side take the sum of their times on one core, and the longest of them on
 * many. A norm of this order passes smoothly from the one to the other. */
static double overlap(const double *seconds, int parts, double order) {
    double longest = 0, sum = 0;
    order = fmax(order, 1);
    for (int part = 0; part < parts; part++)
        longest = fmax(longest, seconds[part]);
    for (int part = 0; part < parts; part++)
        sum += seconds[part] > 0 ? pow(seconds[part] / longest, order) : 0;
    return longest * pow(sum, 1 / order);
}

static bool on_gpu(const gem_traffic *traffic) {
    return traffic->engine.route != GEM_ROUTE_CPU;
}

/* With resident input the cards write into the GPU, so nothing receives. */
static bool has_part(const gem_traffic *traffic, int part) {
    return part == GEM_RECEIVING    ? traffic->engine.route != GEM_ROUTE_RESIDENT
           : part == GEM_PUBLISHING ? traffic->outputs & GEM_PUBLISHED
           : part == GEM_RECORDING  ? traffic->outputs & GEM_RECORDED
                                    : true;
}

static double time_parts(const double *terms, const gem_traffic *traffic, double analysis,
                         double alone[GEM_SERVING_PARTS]) {
    const gem_work *work = &traffic->work;
    const double slices = work->histogram_bytes / work->slice_bytes;
    const double bins = work->histogram_bytes / sizeof(uint32_t);
    const double filled = -bins * expm1(-gem_work_clusters(work) / bins);
    alone[GEM_RECEIVING] =
        terms[RECEIVED] * gem_work_input_bytes(work) + terms[CONNECTION] * traffic->busiest_bytes;
    alone[GEM_ANALYSING] = on_gpu(traffic) ? terms[LIVE_GPU] * analysis + terms[LAUNCH] * slices
                                           : terms[LIVE_CPU] * analysis + terms[SLICE] * slices;
    alone[GEM_PUBLISHING] = terms[PUBLISHED] * work->histogram_bytes + terms[MESSAGE] * slices;
    alone[GEM_RECORDING] = terms[COMPRESSED] * work->histogram_bytes + terms[FILLED_BIN] * filled;
    for (int part = 0; part < GEM_SERVING_PARTS; part++)
        alone[part] = has_part(traffic, part) ? alone[part] : NAN;
    /* The recorder waits for a whole chunk of slices, so one chunk's worth overlaps with nothing.
     * That is much of a short measurement, and nothing of a pulse. */
    const double waiting =
        fmin((double)gem_recording_chunk_slices(slices / traffic->seconds) / slices, 1);
    const double in_turn =
        overlap(alone, GEM_RECORDING, terms[INDEPENDENCE]) + fmax(alone[GEM_RECORDING], 0);
    return terms[START] + waiting * in_turn +
           (1 - waiting) * overlap(alone, GEM_SERVING_PARTS, terms[INDEPENDENCE]);
}

typedef struct fitting {
    const gem_timings *timings;
    const double *analysis;
    gem_serving *serving;
} fitting;

/* The unknowns are the logarithms of the terms' ratios to their usual values. */
static void set_terms(gem_serving *serving, const gsl_vector *unknowns) {
    for (int term = 0; term < TERMS; term++)
        serving->terms[term] =
            usual_term(term, serving->cores) * exp(gsl_vector_get(unknowns, (size_t)term));
}

static int find_residuals(const gsl_vector *unknowns, void *context, gsl_vector *residuals) {
    const double trust = 0.07; /* a term that is e times off weighs as a row that is 7 % off */
    const fitting *self = context;
    double alone[GEM_SERVING_PARTS];
    set_terms(self->serving, unknowns);
    for (size_t term = 0; term < TERMS; term++)
        gsl_vector_set(residuals, term, trust * gsl_vector_get(unknowns, term));
    for (size_t i = 0; i < self->timings->served_count; i++) {
        const gem_served *row = &self->timings->served[i];
        const double time =
            time_parts(self->serving->terms, &row->traffic, self->analysis[i], alone);
        gsl_vector_set(residuals, TERMS + i,
                       isnan(self->analysis[i]) ? 0 : log(time / row->timing.seconds));
    }
    return GSL_SUCCESS;
}

static double output_ratio(const gem_traffic *traffic) {
    return traffic->work.histogram_bytes / gem_work_input_bytes(&traffic->work);
}

static void note_measured(gem_serving *serving, const gem_traffic *traffic) {
    *(on_gpu(traffic) ? &serving->has_gpu : &serving->has_cpu) = true;
    for (int part = 0; part < GEM_SERVING_PARTS; part++)
        if (has_part(traffic, part))
            serving->most_output[part] = fmax(serving->most_output[part], output_ratio(traffic));
}

gem_status gem_serving_fit(const gem_timings *timings, const double *analysis,
                           gem_serving *serving) {
    enum { ROUNDS = 200 };
    *serving = (gem_serving){.cores = gem_timings_cores(timings)};
    for (size_t i = 0; i < timings->served_count; i++)
        if (!isnan(analysis[i]))
            note_measured(serving, &timings->served[i].traffic);
    fitting self = {timings, analysis, serving};
    gsl_multifit_nlinear_fdf problem = {
        .f = find_residuals, .n = TERMS + timings->served_count, .p = TERMS, .params = &self};
    const gsl_multifit_nlinear_parameters method = gsl_multifit_nlinear_default_parameters();
    gsl_set_error_handler_off();
    gsl_multifit_nlinear_workspace *solver =
        gsl_multifit_nlinear_alloc(gsl_multifit_nlinear_trust, &method, problem.n, TERMS);
    if (!solver)
        return gem_fail_memory();
    double zeros[TERMS] = {0};
    const gsl_vector_view start = gsl_vector_view_array(zeros, TERMS);
    int reason;
    /* It takes only steps that fit better, so wherever it stops is the best that it found. */
    const bool began = gsl_multifit_nlinear_init(&start.vector, &problem, solver) == GSL_SUCCESS;
    if (began && (serving->has_cpu || serving->has_gpu))
        gsl_multifit_nlinear_driver(ROUNDS, 1e-6, 1e-8, 0, NULL, NULL, &reason, solver);
    set_terms(serving, gsl_multifit_nlinear_position(solver));
    gsl_multifit_nlinear_free(solver);
    return began
               ? GEM_OK
               : gem_fail(GEM_FAILED, "the model of serve cannot be fitted to the measured times");
}

static unsigned find_beyond(const gem_serving *serving, const gem_traffic *traffic, int part) {
    const double slack = 1.1;
    if (serving->most_output[part] == 0 ||
        (part == GEM_ANALYSING && !(on_gpu(traffic) ? serving->has_gpu : serving->has_cpu)))
        return GEM_BEYOND_SERVING;
    return part > GEM_ANALYSING && output_ratio(traffic) > slack * serving->most_output[part]
               ? GEM_BEYOND_HISTOGRAM
               : 0;
}

gem_serving_time gem_serving_predict(const gem_serving *serving, const gem_traffic *traffic,
                                     gem_estimate analysis) {
    double alone[GEM_SERVING_PARTS];
    const double whole = time_parts(serving->terms, traffic, analysis.value, alone);
    gem_serving_time time = {.whole = {isnan(analysis.value) ? NAN : whole, analysis.beyond}};
    for (int part = 0; part < GEM_SERVING_PARTS; part++) {
        time.alone[part] = (gem_estimate){
            alone[part], has_part(traffic, part) ? find_beyond(serving, traffic, part) : 0};
        time.whole.beyond |= time.alone[part].beyond;
    }
    time.alone[GEM_ANALYSING].beyond |= analysis.beyond;
    return time;
}
