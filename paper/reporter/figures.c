/* The report's figures: a part of a result, with the study's values as further rows of it. */
#include <limits.h>

#include "base/error.h"
#include "paper/reporter/study.h"
#include "plots/result.h"

/* Takes `axes` over. */
static json_t *published_row(const study *s, const char *name, double ms, json_t *axes) {
    const double fraction = gem_json_number_at(axes, "fraction");
    return json_pack("{ss so sf ss s{sf} sb}", "backend", name, "axes", axes, "real_time", ms * 1e6,
                     "time_unit", "ns", "counters", "events",
                     study_published(s, NULL, "events") * (fraction > 0 ? fraction : 1),
                     "published", true);
}

static json_t *published_time(const study *s, const char *name, const char *backend) {
    return published_row(s, name, study_published(s, "table1_ms", backend), json_object());
}

static json_t *published_phases(const study *s) {
    json_t *row = published_row(s, "the study's CUDA", study_published(s, "table2_ms", "total"),
                                json_object());
    json_t *phases = json_object(), *ms;
    const char *phase;
    json_object_foreach(json_object_get(s->published, "table2_ms"), phase, ms) {
        gem_json_put(&phases, phase, json_real(json_number_value(ms) * 1e6));
    }
    json_object_del(phases, "total");
    gem_json_put(&row, "phases", phases);
    return row;
}

static json_t *published_rate(const study *s, double fraction, const char *key) {
    const double gib = fraction * study_published(s, NULL, "input_mib") / 1024;
    return published_row(s, "the study", 1e3 * gib / study_published(s, NULL, key),
                         json_pack("{sf}", "fraction", fraction));
}

/* Adds the measured rows that match to `rows`, which it takes over. */
static gem_status draw(const gem_summary *measured, gem_label wanted, json_t *rows,
                       gem_figure_kind kind, const char *folder, const char *name) {
    const json_t *all = json_object_get(measured->result, "benchmarks");
    for (size_t i = 0; i < json_array_size(all); i++)
        if (study_row_matches(json_array_get(all, i), wanted))
            gem_json_append(&rows, json_incref(json_array_get(all, i)));
    json_t *result = json_pack("{sO so}", "context", measured->context, "benchmarks", rows);
    if (!result)
        return gem_fail_memory();
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.svg", folder, name);
    gem_summary shown;
    gem_figure *figure = NULL;
    gem_status status = gem_summary_make(result, name, &shown);
    if (status == GEM_OK)
        status = gem_figure_open(path, false, &figure);
    if (status == GEM_OK)
        status = gem_result_figure_draw(&shown, kind, figure);
    gem_figure_close(figure);
    gem_summary_release(&shown);
    json_decref(result);
    return status;
}

gem_status draw_figures(const study *s, const char *folder) {
    const gem_summary *result = s->result;
    const gem_label every_row = {""};
    gem_label wanted;
    GEM_TRY(draw(&result[TABLES], (gem_label){"transfer=pinned"},
                 json_pack("[oo]", published_time(s, "the study's sequential", "seq"),
                           published_time(s, "the study's CUDA", "cuda-paper")),
                 GEM_FIGURE_BARS, folder, "table1"));
    if (result[OCTAVE].count)
        GEM_TRY(draw(&result[OCTAVE], every_row,
                     json_pack("[oo]", published_time(s, "the study's MATLAB", "octave"),
                               published_time(s, "the study's sequential", "seq")),
                     GEM_FIGURE_BARS, folder, "octave"));
    snprintf(wanted.text, sizeof wanted.text, "backend=cuda-paper sms=%g", s->few_sms);
    if (study_cuda(s, s->few_sms))
        GEM_TRY(draw(&result[TABLES], wanted, json_pack("[o]", published_phases(s)),
                     GEM_FIGURE_PHASES, folder, "table2"));
    if (result[FIGURE9].count)
        GEM_TRY(draw(
            &result[FIGURE9], every_row,
            json_pack("[o]",
                      published_row(
                          s, "the study, no transfers", study_published(s, NULL, "kernels_ms"),
                          json_pack("{sO}", "block", json_object_get(s->published, "best_block")))),
            GEM_FIGURE_LINES, folder, "figure9"));
    if (result[FIGURE10].count)
        GEM_TRY(draw(&result[FIGURE10], every_row,
                     json_pack("[oo]",
                               published_rate(s, study_published(s, NULL, "peak_fraction"),
                                              "peak_gib_a_second"),
                               published_rate(s, 1, "full_gib_a_second")),
                     GEM_FIGURE_LINES, folder, "figure10"));
    snprintf(wanted.text, sizeof wanted.text, "transfer=pinned,resident buffers=reused sms=%g",
             s->all_sms);
    return draw(&result[TABLES], wanted, json_array(), GEM_FIGURE_BARS, folder, "designs");
}
