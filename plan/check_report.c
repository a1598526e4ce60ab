/* A check as a table, as JSON and as a figure. */
#include <math.h>
#include <string.h>

#include "plan/check.h"
#include "plan/report.h"

/* The findings of one kind that were not fitted. */
typedef struct total {
    size_t count, within;
    double worst;
} total;

static bool counts_with(const gem_finding *finding, const gem_finding *first) {
    return !finding->was_fitted && !strcmp(finding->what.text, first->what.text);
}

static bool is_within(const gem_finding *finding) {
    return fabs(gem_finding_error(finding)) <= finding->bound;
}

/* Its count is 0 unless `first` is the first of its kind. */
static total total_from(const gem_check *check, const gem_finding *first) {
    total sum = {0};
    for (const gem_finding *at = check->findings; at < check->findings + check->count; at++) {
        if (!counts_with(at, first))
            continue;
        if (!sum.count++ && at != first)
            return (total){0};
        sum.within += is_within(at);
        if (fabs(gem_finding_error(at)) > fabs(sum.worst))
            sum.worst = gem_finding_error(at);
    }
    return sum;
}

static bool starts_workload(const gem_check *check, const gem_finding *finding) {
    return finding == check->findings || finding->workload != finding[-1].workload;
}

void gem_check_print(const gem_check *check, FILE *file) {
    const gem_finding *end = check->findings + check->count;
    fprintf(file, "%-20s %12s %12s %9s\n", "events a second", "modelled", "measured", "error");
    for (const gem_finding *at = check->findings; at < end; at++) {
        if (starts_workload(check, at))
            fprintf(file, "\n%s\n", at->label.text);
        fprintf(file, "  %-18s %12s %12s %+7.1f %%%s%s%s\n", at->what.text,
                gem_format_in(GEM_UNIT_EVENT_RATE, at->predicted.value).text,
                gem_format_in(GEM_UNIT_EVENT_RATE, at->measured).text, 100 * gem_finding_error(at),
                at->was_fitted  ? "  fitted, so not counted"
                : is_within(at) ? ""
                                : "  MISS",
                at->predicted.beyond ? "  extrapolated: " : "",
                gem_beyond_text(at->predicted.beyond).text);
    }
    fputc('\n', file);
    for (const gem_finding *at = check->findings; at < end; at++) {
        const total sum = total_from(check, at);
        if (sum.count)
            fprintf(file, "%-20s %zu of %zu within %.0f %%; the worst is %+.1f %%\n", at->what.text,
                    sum.within, sum.count, 100 * at->bound, 100 * sum.worst);
    }
}

json_t *gem_check_json(const gem_check *check) {
    json_t *findings = json_array(), *totals = json_object();
    for (const gem_finding *at = check->findings; at < check->findings + check->count; at++) {
        const total sum = total_from(check, at);
        gem_json_append(
            &findings,
            json_pack(
                "{so ss so so sf sb sb}", "workload", gem_json_text(at->label.text), "what",
                at->what.text, "predicted",
                gem_estimate_json(at->predicted, GEM_UNIT_EVENT_RATE, "modelled"), "measured",
                gem_estimate_json((gem_estimate){at->measured, 0}, GEM_UNIT_EVENT_RATE, "measured"),
                "error", gem_finding_error(at), "within", is_within(at), "fitted", at->was_fitted));
        if (sum.count)
            gem_json_put(&totals, at->what.text,
                         json_pack("{sI sI sf sf}", "count", (json_int_t)sum.count, "within",
                                   (json_int_t)sum.within, "bound", at->bound, "worst", sum.worst));
    }
    return json_pack("{so so}", "totals", totals, "findings", findings);
}

gem_status gem_check_draw(const gem_check *check, const char *host, gem_figure *figure) {
    enum { MARGINS = 170, ROW_HEIGHT = 44 };
    const gem_finding *end = check->findings + check->count;
    size_t kinds = 0;
    double reach = GEM_THROUGHPUT_BOUND;
    gem_figure_array(figure, "workload", check->workloads);
    for (const gem_finding *at = check->findings; at < end; at++) {
        const total sum = total_from(check, at);
        kinds += sum.count > 0;
        reach = fmax(reach, fabs(sum.worst));
        if (starts_workload(check, at))
            gem_figure_element(figure, "workload", at->workload, at->label.text);
    }
    gem_figure_array(figure, "name", kinds);
    kinds = 0;
    for (const gem_finding *first = check->findings; first < end; first++) {
        if (!total_from(check, first).count)
            continue;
        gem_figure_element(figure, "name", kinds++, first->what.text);
        for (const gem_finding *at = first; at < end; at++)
            if (counts_with(at, first))
                fprintf(gem_figure_data(figure), "%zu %.6g %d\n", at->workload + 1,
                        100 * gem_finding_error(at), at->predicted.beyond != 0);
        fputs("\n\n", gem_figure_data(figure));
    }
    gem_label caption;
    snprintf(caption.text, sizeof caption.text, "Open points are extrapolated; on %.400s", host);
    gem_figure_text(figure, "heading", "Predictions for workloads that were not fitted");
    gem_figure_text(figure, "caption", caption.text);
    gem_figure_number(figure, "rate_bound", 100 * GEM_RATE_BOUND);
    gem_figure_number(figure, "throughput_bound", 100 * GEM_THROUGHPUT_BOUND);
    gem_figure_number(figure, "reach", 120 * reach);
    return gem_figure_draw(figure, "validation", 1280,
                           MARGINS + ROW_HEIGHT * (unsigned)check->workloads);
}
