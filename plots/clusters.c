#include "plots/clusters.h"

#include <stdlib.h>
#include <string.h>

#include "io/table_file.h"

enum { SIZES = 8, CHARGES = 1 << 20, BINS = 80, BINS_A_PEAK = 40 };

/* The last size and the last charge stand for all above. */
typedef struct tally {
    double clusters, sizes[SIZES + 1], charges[CHARGES];
} tally;

static gem_status count_cluster(void *context, const gem_cell *cells) {
    tally *self = context;
    uint64_t size;
    double charge;
    GEM_TRY(gem_cell_whole(&cells[0], UINT64_MAX, &size));
    GEM_TRY(gem_cell_real(&cells[1], 0x1p64, &charge));
    self->clusters++;
    self->sizes[GEM_MIN(size, SIZES)]++;
    self->charges[(size_t)GEM_MIN(charge, CHARGES - 1)]++;
    return GEM_OK;
}

/* From the median, towards the mean of what lies near, until that stays. */
static double find_peak(const tally *self) {
    double peak = 0;
    for (double below = self->charges[0]; below < self->clusters / 2;)
        below += self->charges[(size_t)++peak];
    for (int round = 0; round < 50; round++) {
        double count = 0, sum = 0;
        for (size_t q = (size_t)(0.8 * peak); q <= (size_t)(1.2 * peak) && q < CHARGES; q++) {
            count += self->charges[q];
            sum += self->charges[q] * (double)q;
        }
        peak = count > 0 ? sum / count : peak;
    }
    return GEM_MAX(peak, 1);
}

static void write_blocks(const tally *self, FILE *data) {
    for (int size = 1; size <= SIZES; size++)
        fprintf(data, "%d %.6g\n", size, 100 * self->sizes[size] / self->clusters);
    fputs("\n\n", data);
    const double peak = find_peak(self);
    double bins[BINS + 1] = {0};
    for (size_t q = 0; q < CHARGES; q++)
        bins[(size_t)GEM_MIN(((double)q + 0.5) / peak * BINS_A_PEAK, BINS)] += self->charges[q];
    for (int bin = 0; bin < BINS; bin++)
        fprintf(data, "%.6g %.6g\n", (bin + 0.5) / BINS_A_PEAK, 100 * bins[bin] / self->clusters);
    fputs("\n\n", data);
}

static gem_status add_list(const char *path, tally *self, FILE *data) {
    memset(self, 0, sizeof *self);
    const gem_query query = {
        .count = 2, .names = {"size", "charge"}, .handle = count_cluster, .context = self};
    GEM_TRY(gem_table_file_read(path, "clusters", (const char *[]){NULL}, &query));
    if (self->clusters == 0)
        return gem_fail(GEM_FAILED, "%s lists no cluster", path);
    write_blocks(self, data);
    return GEM_OK;
}

gem_status gem_cluster_figure_draw(const char *const *paths, size_t count, gem_figure *figure) {
    tally *self = malloc(sizeof *self);
    gem_status status = self ? GEM_OK : gem_fail_memory();
    gem_figure_array(figure, "name", count);
    for (size_t i = 0; i < count && status == GEM_OK; i++) {
        gem_figure_element(figure, "name", i, basename(paths[i]));
        status = add_list(paths[i], self, gem_figure_data(figure));
    }
    free(self);
    GEM_TRY(status);
    return gem_figure_draw(figure, "clusters", 960, 400);
}
