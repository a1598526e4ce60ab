#include "plots/validation.h"

#include <math.h>

#include "plan/check_report.h"

gem_status gem_check_draw(const gem_check *check, const char *host, gem_figure *figure) {
    enum { MARGINS = 170, ROW_HEIGHT = 44 };
    const gem_finding *end = check->findings + check->count;
    size_t kinds = 0;
    double reach = GEM_THROUGHPUT_BOUND;
    gem_figure_array(figure, "workload", check->workloads);
    for (const gem_finding *at = check->findings; at < end; at++) {
        const gem_check_total sum = gem_check_total_from(check, at);
        kinds += sum.count > 0;
        reach = fmax(reach, fabs(sum.worst));
        if (gem_finding_starts_workload(check, at))
            gem_figure_element(figure, "workload", at->workload, at->label.text);
    }
    gem_figure_array(figure, "name", kinds);
    kinds = 0;
    for (const gem_finding *first = check->findings; first < end; first++) {
        if (!gem_check_total_from(check, first).count)
            continue;
        gem_figure_element(figure, "name", kinds++, first->what.text);
        for (const gem_finding *at = first; at < end; at++)
            if (gem_finding_counts_with(at, first))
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
