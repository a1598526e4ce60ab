#include "plots/trend.h"

gem_status gem_trend_figure_draw(const gem_trend_point *first, gem_figure *figure) {
    size_t count = 0, index = 0;
    for (const gem_trend_point *point = first; point; point = point->later)
        count++;
    gem_figure_array(figure, "commit", count);
    for (const gem_trend_point *point = first; point; point = point->later) {
        const gem_quartiles ns = point->entry->time;
        const gem_verdict verdict = point->earlier ? point->comparison.verdict : GEM_SAME;
        gem_figure_element(figure, "commit", index++, point->run->build.text);
        fprintf(gem_figure_data(figure), "%zu %.9g %.9g %.9g %d %d\n", index, ns.median * 1e-6,
                ns.lower * 1e-6, ns.upper * 1e-6, (verdict == GEM_SLOWER) - (verdict == GEM_FASTER),
                point->has_other_answer);
    }
    return gem_figure_draw(figure, "trend", 960, 250);
}
