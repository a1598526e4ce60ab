#include "plots/roofline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "bench/ncu.h"
#include "bench/summary.h"
#include "plots/palette.h"

/* An amount of work, and the time that it would have taken at the card's peak rate. */
typedef struct work {
    double amount, ns_at_peak;
} work;

typedef struct point {
    gem_label name;
    double ns;
    work bytes, instructions;
} point;

static void add_work(work *sum, double amount, double ns_at_peak) {
    sum->amount += amount;
    sum->ns_at_peak += ns_at_peak;
}

static double peak_of(work done) {
    return done.amount / done.ns_at_peak;
}

static gem_label name_of(const char *path) {
    static const char *const endings[] = {".csv", ".ncu"};
    gem_label name;
    snprintf(name.text, sizeof name.text, "%s", basename(path));
    for (size_t i = 0; i < GEM_COUNT(endings); i++)
        if (gem_path_has_extension(name.text, endings[i]))
            *strrchr(name.text, '.') = '\0';
    return name;
}

static gem_status read_point(const char *path, point *sum) {
    gem_ncu_capture capture;
    const gem_status status = gem_ncu_read(path, GEM_NCU_INSTRUCTIONS_PERCENT, &capture);
    for (size_t i = 0; status == GEM_OK && i < capture.count; i++) {
        const double *metric = capture.launches[i].metric, ns = metric[GEM_NCU_NS];
        sum->ns += ns;
        add_work(&sum->bytes, metric[GEM_NCU_BYTES], ns * metric[GEM_NCU_BYTES_PERCENT] / 100);
        add_work(&sum->instructions, metric[GEM_NCU_INSTRUCTIONS],
                 ns * metric[GEM_NCU_INSTRUCTIONS_PERCENT] / 100);
    }
    gem_ncu_release(&capture);
    GEM_TRY(status);
    sum->name = name_of(path);
    return isnormal(peak_of(sum->bytes)) && isnormal(peak_of(sum->instructions))
               ? GEM_OK
               : gem_fail(GEM_FAILED, "%s counts too little work for a roofline; use more input",
                          path);
}

/* Clocks drift by a few per cent between captures, while cards differ by more. */
static bool has_same_peak(work a, work b) {
    return fabs(log(peak_of(a) / peak_of(b))) < log(1.15);
}

static gem_status draw_points(const point *points, size_t count, gem_warner *warn,
                              gem_figure *figure) {
    gem_palette palette = gem_backend_palette;
    work bytes = {0}, instructions = {0};
    gem_figure_array(figure, "name", count);
    for (size_t i = 0; i < count; i++) {
        const point *at = &points[i];
        if (!has_same_peak(at->bytes, points->bytes) ||
            !has_same_peak(at->instructions, points->instructions))
            gem_warn(warn,
                     "%s has other roofs than %s, and their mean is drawn; if the cards or their "
                     "clocks differ, draw them apart",
                     at->name.text, points->name.text);
        add_work(&bytes, at->bytes.amount, at->bytes.ns_at_peak);
        add_work(&instructions, at->instructions.amount, at->instructions.ns_at_peak);
        gem_label label;
        snprintf(label.text, sizeof label.text, "%.255s: %s ms", at->name.text,
                 gem_format_rounded(at->ns * 1e-6).text);
        gem_figure_element(figure, "name", i, label.text);
        fprintf(gem_figure_data(figure), "%zu %.9g %.9g %zu\n", i + 1,
                at->instructions.amount / at->bytes.amount, at->instructions.amount / at->ns,
                gem_palette_number(&palette, at->name.text));
    }
    gem_figure_number(figure, "memory_roof", peak_of(bytes));
    gem_figure_number(figure, "issue_roof", peak_of(instructions));
    return gem_figure_draw(figure, "roofline", 960, 560);
}

gem_status gem_roofline_draw(const char *const *paths, size_t count, gem_warner *warn,
                             gem_figure *figure) {
    point *points = calloc(count, sizeof *points);
    gem_status status = points ? GEM_OK : gem_fail_memory();
    for (size_t i = 0; i < count && status == GEM_OK; i++)
        status = read_point(paths[i], &points[i]);
    if (status == GEM_OK)
        status = draw_points(points, count, warn, figure);
    free(points);
    return status;
}
