/* A check as a table and as JSON. */
#include "plan/check_report.h"

#include <math.h>
#include <string.h>

#include "plan/report.h"

bool gem_finding_counts_with(const gem_finding *finding, const gem_finding *first) {
    return !finding->was_fitted && !strcmp(finding->what.text, first->what.text);
}

static bool is_within(const gem_finding *finding) {
    return fabs(gem_finding_error(finding)) <= finding->bound;
}

gem_check_total gem_check_total_from(const gem_check *check, const gem_finding *first) {
    gem_check_total sum = {0};
    for (const gem_finding *at = check->findings; at < check->findings + check->count; at++) {
        if (!gem_finding_counts_with(at, first))
            continue;
        if (!sum.count++ && at != first)
            return (gem_check_total){0};
        sum.within += is_within(at);
        if (fabs(gem_finding_error(at)) > fabs(sum.worst))
            sum.worst = gem_finding_error(at);
    }
    return sum;
}

bool gem_finding_starts_workload(const gem_check *check, const gem_finding *finding) {
    return finding == check->findings || finding->workload != finding[-1].workload;
}

void gem_check_print(const gem_check *check, FILE *file) {
    const gem_finding *end = check->findings + check->count;
    fprintf(file, "%-22s %12s %12s %9s\n", "events a second", "modelled", "measured", "error");
    for (const gem_finding *at = check->findings; at < end; at++) {
        if (gem_finding_starts_workload(check, at))
            fprintf(file, "\n%s\n", at->label.text);
        fprintf(file, "  %-20s %12s %12s %+7.1f %%%s%s%s\n", at->what.text,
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
        const gem_check_total sum = gem_check_total_from(check, at);
        if (sum.count)
            fprintf(file, "%-20s %zu of %zu within %.0f %%; the worst is %+.1f %%\n", at->what.text,
                    sum.within, sum.count, 100 * at->bound, 100 * sum.worst);
    }
}

json_t *gem_check_json(const gem_check *check) {
    json_t *findings = json_array(), *totals = json_object();
    for (const gem_finding *at = check->findings; at < check->findings + check->count; at++) {
        const gem_check_total sum = gem_check_total_from(check, at);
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
