#include "plasma/solver.h"

#include <gsl/gsl_eigen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* The smoothing is one of so many levels. Without the floor that the decades set, a mismatch
 * between the cameras would be fitted with wild patterns. */
enum { LEVELS = 46, LINES = GEM_MOST_SIGHT_LINES };
static const double decades = 4.5, core_radius = 0.3;

/* The share by which pixels and some pile-up may miss a channel, however many counts that has. */
static const double model_error = 0.02;

/* A pixel whose centre is in the plasma. */
typedef struct pixel {
    gem_plasma_point at;
    double envelope, surface; /* 1 - rho^2, and a measure of rho that is smooth at the axis */
    size_t index;             /* in the image */
} pixel;

struct gem_solver {
    gem_outline outline;
    gem_pixels grid;
    size_t lines, pixel_count;
    pixel *pixels;
    double etendue[LINES], scale[LINES]; /* how large a line's noise is against the others' */
    bool sees_plasma[LINES], is_used[LINES];

    /* From the prior: the covariance of each pixel with each line, of the core with each line, and
     * of the lines with each other. */
    float *pixel_with_line;
    double core_with_line[LINES], *line_with_line;

    /* Those of the lines in use, divided by their scales, and decomposed into modes. */
    double *work, *modes; /* a row for each mode */
    gsl_eigen_symmv_workspace *eigen;
    double strength[LINES], smoothing[LEVELS], penalty[LEVELS];
    double *kept_out; /* for each level, the share of each mode that is taken for noise */

    size_t level; /* of the last frame */
    gem_frame frame;
};

static double prior(const pixel *a, const pixel *b) {
    const double dx = a->at.x - b->at.x, dz = a->at.z - b->at.z, apart = dx * dx + dz * dz;
    const double across = a->surface - b->surface;
    return a->envelope * b->envelope *
           (exp(-across * across / 0.045 - apart / 4.5) +
            (apart < 0.5 ? 0.03 * exp(-apart / 0.02) : 0));
}

static bool is_in_core(const pixel *p) {
    return 1 - p->envelope < core_radius * core_radius;
}

static double r_of(const gem_pixels *grid, size_t index) {
    return grid->r + (double)(index % grid->columns) * grid->side;
}

static double z_of(const gem_pixels *grid, size_t index) {
    const size_t row = index / grid->columns;
    return grid->z + (double)row * grid->side;
}

static void list_pixels(gem_solver *self) {
    for (size_t i = 0; i < gem_pixels_count(&self->grid); i++) {
        const gem_plasma_point at =
            gem_outline_point(&self->outline, r_of(&self->grid, i), z_of(&self->grid, i));
        const double squared = at.x * at.x + at.z * at.z;
        if (squared < 1)
            self->pixels[self->pixel_count++] = (pixel){at, 1 - squared, sqrt(squared + 0.16), i};
    }
}

/* A line's length in one pixel. */
typedef struct chord {
    uint32_t line, pixel;
    double length;
} chord;

/* `lengths` is room for an image, and `chords` for all that the lines can have. */
static size_t list_chords(gem_solver *self, const gem_sight *sight, double *lengths,
                          chord *chords) {
    size_t count = 0;
    for (uint32_t l = 0; l < self->lines; l++) {
        double seen = 0;
        memset(lengths, 0, gem_pixels_count(&self->grid) * sizeof *lengths);
        gem_pixels_trace(&self->grid, &sight->of[l], lengths);
        for (uint32_t p = 0; p < self->pixel_count; p++)
            if (lengths[self->pixels[p].index] > 1e-9 * self->grid.side) {
                chords[count++] = (chord){l, p, lengths[self->pixels[p].index]};
                seen += lengths[self->pixels[p].index] * self->pixels[p].envelope;
            }
        self->etendue[l] = sight->of[l].etendue;
        self->sees_plasma[l] = seen > 0;
        self->scale[l] = sqrt(seen + self->outline.half_width / 45);
    }
    return count;
}

/* `with_pixel` is room for a value for each pixel. */
static void find_covariances(gem_solver *self, const chord *chords, size_t count,
                             double *with_pixel) {
    const size_t lines = self->lines;
    for (size_t p = 0; p < self->pixel_count; p++) {
        double with_line[LINES] = {0};
        for (size_t q = 0; q < self->pixel_count; q++)
            with_pixel[q] = prior(&self->pixels[p], &self->pixels[q]);
        for (const chord *c = chords; c < chords + count; c++)
            with_line[c->line] += with_pixel[c->pixel] * c->length;
        for (size_t l = 0; l < lines; l++) {
            self->pixel_with_line[p * lines + l] = (float)with_line[l];
            if (is_in_core(&self->pixels[p]))
                self->core_with_line[l] += with_line[l] * self->grid.side * self->grid.side;
        }
        for (const chord *c = chords; c < chords + count; c++)
            for (size_t l = 0; c->pixel == p && l < lines; l++)
                self->line_with_line[c->line * lines + l] += c->length * with_line[l];
    }
}

static gem_status apply_prior(gem_solver *self, const gem_sight *sight, size_t pixels) {
    double *image = calloc(pixels, sizeof *image);
    chord *chords = calloc(self->lines * (self->grid.rows + self->grid.columns), sizeof *chords);
    const bool has_memory = image && chords;
    if (has_memory)
        find_covariances(self, chords, list_chords(self, sight, image, chords), image);
    free(image);
    free(chords);
    return has_memory ? GEM_OK : gem_fail_memory();
}

/* A line that is left out has only zeros here, and so takes no part in any mode. */
static void decompose(gem_solver *self) {
    const size_t n = self->lines;
    double factor[LINES], sum = 0;
    for (size_t l = 0; l < n; l++)
        factor[l] = self->is_used[l] / self->scale[l];
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            self->work[i * n + j] = self->line_with_line[i * n + j] * factor[i] * factor[j];
    gsl_matrix_view matrix = gsl_matrix_view_array(self->work, n, n);
    gsl_matrix_view modes = gsl_matrix_view_array(self->modes, n, n);
    gsl_vector_view strengths = gsl_vector_view_array(self->strength, n);
    gsl_eigen_symmv(&matrix.matrix, &strengths.vector, &modes.matrix, self->eigen);
    gsl_matrix_transpose(&modes.matrix);
    for (size_t m = 0; m < n; m++) {
        sum += self->strength[m] = fmax(self->strength[m], 0);
        for (size_t l = 0; l < n; l++)
            self->modes[m * n + l] *= factor[l];
    }
    for (size_t level = 0; level < LEVELS; level++) {
        const double smoothing = self->smoothing[level] =
            (sum > 0 ? sum : 1) * pow(10, -decades * (double)level / (LEVELS - 1));
        self->penalty[level] = 0;
        for (size_t m = 0; m < n; m++)
            self->penalty[level] -=
                log(self->kept_out[level * n + m] = smoothing / (self->strength[m] + smoothing));
    }
}

void gem_solver_use(gem_solver *self, const bool *is_used) {
    bool is_the_same = self->smoothing[0] > 0;
    for (size_t l = 0; l < self->lines; l++) {
        is_the_same &= self->is_used[l] == (is_used[l] && self->sees_plasma[l]);
        self->is_used[l] = is_used[l] && self->sees_plasma[l];
    }
    if (!is_the_same)
        decompose(self);
}

gem_status gem_solver_open(const gem_sight *sight, const gem_config *config, gem_solver **solver) {
    gem_solver *self = *solver = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    GEM_TRY(gem_pixels_of(config, &self->grid));
    const size_t n = self->lines = sight->count, pixels = gem_pixels_count(&self->grid);
    self->outline = gem_outline_of(config);
    if (!(self->pixels = calloc(pixels, sizeof *self->pixels)) ||
        !(self->frame.emissivity = calloc(pixels, sizeof(float))) ||
        !(self->pixel_with_line = calloc(pixels * n, sizeof(float))) ||
        !(self->line_with_line = calloc(n * n, sizeof(double))) ||
        !(self->work = calloc(n * n, sizeof(double))) ||
        !(self->modes = calloc(n * n, sizeof(double))) ||
        !(self->kept_out = calloc(LEVELS * n, sizeof(double))) ||
        !(self->eigen = gsl_eigen_symmv_alloc(n)))
        return gem_fail_memory();
    list_pixels(self);
    GEM_TRY(apply_prior(self, sight, pixels));
    gem_solver_use(self, self->sees_plasma);
    return GEM_OK;
}

const gem_pixels *gem_solver_pixels(const gem_solver *solver) {
    return &solver->grid;
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(8)
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void to_modes(const gem_solver *self, const double *of_lines, double *of_modes) {
    for (size_t m = 0; m < self->lines; m++)
        of_modes[m] = dot(self->modes + m * self->lines, of_lines, self->lines);
}

/* The way back, divided by each mode's variance. */
static void to_lines(const gem_solver *self, const double *of_modes, double *of_lines) {
    memset(of_lines, 0, self->lines * sizeof *of_lines);
    for (size_t m = 0; m < self->lines; m++) {
        const double *mode = self->modes + m * self->lines;
        const double weight = of_modes[m] / (self->strength[m] + self->smoothing[self->level]);
#pragma omp simd
        for (size_t l = 0; l < self->lines; l++)
            of_lines[l] += weight * mode[l];
    }
}

/* The level under which the counts are most likely, given their noise. */
static size_t choose_level(const gem_solver *self, const double *counts, const double *of_modes) {
    double noise = 0, used = 0, squares[LINES], least = INFINITY;
    size_t best = 0;
    for (size_t l = 0; l < self->lines; l++) {
        const double unit = self->etendue[l] * self->scale[l];
        noise += self->is_used[l] ? fmax(counts[l], 1) / (unit * unit) : 0;
        used += self->is_used[l];
        squares[l] = of_modes[l] * of_modes[l];
    }
    for (size_t level = 0; level < LEVELS && used > 0; level++) {
        const double cost =
            dot(self->kept_out + level * self->lines, squares, self->lines) * used / noise +
            self->penalty[level];
        best = cost < least ? level : best;
        least = fmin(cost, least);
    }
    return best;
}

static void draw(gem_solver *self, const double *weights) {
    float narrow[LINES];
    double sum = 0, r = 0, z = 0;
    for (size_t l = 0; l < self->lines; l++)
        narrow[l] = (float)weights[l];
    for (size_t p = 0; p < self->pixel_count; p++) {
        const float *with_line = self->pixel_with_line + p * self->lines;
        float value = 0;
#pragma omp simd reduction(+ : value) simdlen(16)
        for (size_t l = 0; l < self->lines; l++)
            value += with_line[l] * narrow[l];
        self->frame.emissivity[self->pixels[p].index] = value;
        sum += value;
        r += value * self->pixels[p].at.x;
        z += value * self->pixels[p].at.z;
    }
    self->frame.total = sum * self->grid.side * self->grid.side;
    self->frame.core = dot(self->core_with_line, weights, self->lines);
    self->frame.r = self->outline.r + (sum > 0 ? r / sum * self->outline.half_width : 0);
    self->frame.z = self->outline.z + (sum > 0 ? z / sum * self->outline.half_height : 0);
}

/* A fit is poor if chi^2 is five of its standard deviations above 1. */
static void judge(gem_solver *self, const double *counts, const double *weights) {
    double sum = 0, used = 0;
    for (size_t l = 0; l < self->lines; l++) {
        /* What the smoothing took for noise is just what the image leaves unexplained. */
        const double left = weights[l] * self->smoothing[self->level] * self->scale[l] *
                            self->scale[l] * self->etendue[l];
        const double size = fmax(fmax(counts[l] - left / 2, counts[l] / 2), 1);
        sum += left * left / (size + model_error * model_error * size * size);
        used += self->is_used[l];
    }
    self->frame.chi_squared = used > 0 ? sum / used : 0;
    self->frame.is_poor = used == 0 || self->frame.chi_squared > 1 + 5 * sqrt(2 / used);
}

const gem_frame *gem_solver_solve(gem_solver *self, const double *counts) {
    double integrals[LINES] = {0}, of_modes[LINES] = {0}, weights[LINES];
    for (size_t l = 0; l < self->lines; l++)
        integrals[l] = counts[l] / self->etendue[l];
    to_modes(self, integrals, of_modes);
    self->level = choose_level(self, counts, of_modes);
    to_lines(self, of_modes, weights);
    draw(self, weights);
    judge(self, counts, weights);
    return &self->frame;
}

void gem_solver_weigh_core(gem_solver *self, double *weights) {
    double of_modes[LINES] = {0};
    to_modes(self, self->core_with_line, of_modes);
    to_lines(self, of_modes, weights);
    for (size_t l = 0; l < self->lines; l++)
        weights[l] /= self->etendue[l];
}

void gem_solver_close(gem_solver *self) {
    if (!self)
        return;
    void *const arrays[] = {self->pixels,
                            self->frame.emissivity,
                            self->pixel_with_line,
                            self->line_with_line,
                            self->work,
                            self->modes,
                            self->kept_out};
    for (size_t i = 0; i < GEM_COUNT(arrays); i++)
        free(arrays[i]);
    gsl_eigen_symmv_free(self->eigen);
    free(self);
}
