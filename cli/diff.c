#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "io/histogram_file.h"

typedef struct side {
    const char *path;
    gem_histogram_file file;
    gem_shape shape;          /* it has units only if the file has settings */
    uint32_t *bins;           /* those being compared */
    uint64_t total, in_first; /* its counts in all, and in the first bin that differs */
} side;

typedef struct differ {
    side of[2];
    uint64_t compared, differing, first; /* in bins */
} differ;

static error_t parse(int key, char *argument, struct argp_state *state) {
    differ *self = state->input;
    if (key == ARGP_KEY_ARG && state->arg_num < 2)
        self->of[state->arg_num].path = argument;
    else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num < 2))
        argp_error(state, "name two histograms");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static bool has_units(const side *s) {
    return s->file.dataset;
}

static gem_status open_side(side *s, gem_settings *settings) {
    gem_config config;
    GEM_TRY(gem_histogram_file_open(&s->file, s->path, settings));
    GEM_TRY(gem_settings_resolve(settings, &config));
    gem_axes axes = gem_config_rule(&config).axes;
    axes.x_bins = s->file.is_image ? (uint32_t)s->file.shape[GEM_POSITION] : 0;
    s->shape = gem_shape_of(&config, &axes);
    const size_t last = s->shape.axes - 1;
    s->shape.of[0].bins = s->file.shape[GEM_TIME];
    if (s->file.is_image)
        s->shape.of[1].bins = s->file.y_bins;
    s->shape.of[last - 1].bins = s->file.shape[GEM_POSITION];
    s->shape.of[last].bins = s->file.shape[GEM_CHARGE];
    return GEM_OK;
}

static gem_status open_sides(differ *self) {
    gem_status status = GEM_OK;
    for (side *s = self->of; s < self->of + 2 && status == GEM_OK; s++) {
        gem_settings *settings;
        GEM_TRY(gem_settings_new(NULL, &settings));
        status = open_side(s, settings);
        gem_settings_free(settings);
    }
    return status;
}

typedef struct shape_text {
    char text[96];
} shape_text;

static shape_text spell_shape(const gem_shape *shape) {
    shape_text result = {""};
    for (size_t axis = 0, used = 0; axis < shape->axes; axis++, used = strlen(result.text))
        snprintf(result.text + used, sizeof result.text - used, "%s%" PRIu64, axis ? " x " : "",
                 shape->of[axis].bins);
    return result;
}

static gem_status compare_axes(const side *a, const side *b) {
    const shape_text one = spell_shape(&a->shape), other = spell_shape(&b->shape);
    if (strcmp(one.text, other.text) != 0)
        return gem_fail(GEM_FAILED, "the shapes differ: %s has %s bins, and %s has %s", a->path,
                        one.text, b->path, other.text);
    for (size_t axis = 0; axis < a->shape.axes && has_units(a) && has_units(b); axis++) {
        const gem_scale *x = &a->shape.of[axis], *y = &b->shape.of[axis];
        if (x->origin != y->origin || x->bin_width != y->bin_width || strcmp(x->unit, y->unit) != 0)
            cli_warn("the %s axes differ, so bins with one index do not mean the same", x->name);
    }
    return GEM_OK;
}

static void compare_bins(differ *self, size_t count) {
    side *a = &self->of[0], *b = &self->of[1];
    for (size_t i = 0; i < count; i++) {
        a->total += a->bins[i];
        b->total += b->bins[i];
        if (a->bins[i] != b->bins[i] && !self->differing++) {
            self->first = self->compared + i;
            a->in_first = a->bins[i];
            b->in_first = b->bins[i];
        }
    }
    self->compared += count;
}

/* It reads a part at a time, since a histogram may be larger than memory. */
static gem_status compare_files(differ *self) {
    const gem_histogram_file *file = &self->of->file;
    const uint64_t levels = file->shape[GEM_CHARGE], at_once = GEM_MIB / levels + 1;
    for (side *s = self->of; s < self->of + 2; s++)
        if (!(s->bins = calloc(at_once * levels, sizeof *s->bins)))
            return gem_fail_memory();
    for (uint64_t line = 0; line < file->shape[GEM_TIME] * file->y_bins; line++)
        for (uint64_t x = 0; x < file->shape[GEM_POSITION]; x += at_once) {
            const uint64_t positions = GEM_MIN(at_once, file->shape[GEM_POSITION] - x);
            for (const side *s = self->of; s < self->of + 2; s++)
                GEM_TRY(gem_histogram_file_read(&s->file, line / file->y_bins, line % file->y_bins,
                                                x, positions, s->bins));
            compare_bins(self, positions * levels);
        }
    return GEM_OK;
}

static void print_first(const differ *self) {
    const side *described = &self->of[!has_units(self->of)];
    printf("The first bin that differs:\n%s",
           gem_shape_spell_bin(&described->shape, self->first, has_units(described)).text);
    for (const side *s = self->of; s < self->of + 2; s++)
        printf("%s has %" PRIu64 " there, and %" PRIu64 " in all.\n", s->path, s->in_first,
               s->total);
}

static gem_status diff(differ *self) {
    GEM_TRY(open_sides(self));
    GEM_TRY(compare_axes(&self->of[0], &self->of[1]));
    GEM_TRY(compare_files(self));
    if (!self->differing) {
        printf("All %s bins are equal, and hold %" PRIu64 " counts.\n",
               spell_shape(&self->of->shape).text, self->of->total);
        return GEM_OK;
    }
    print_first(self);
    return gem_fail(GEM_FAILED, "%" PRIu64 " of %" PRIu64 " bins differ", self->differing,
                    self->compared);
}

gem_status cli_diff(int argc, char **argv) {
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "A.h5|.npy B.h5|.npy",
        .doc = "Compare two histograms bin by bin, and name the first bin that differs. The exit "
               "status is 0 if all are equal, and else 1."};
    differ self = {0};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? diff(&self) : gem_fail_memory();
    for (side *s = self.of; s < self.of + 2; s++) {
        gem_histogram_file_close(&s->file);
        free(s->bins);
    }
    return status;
}
