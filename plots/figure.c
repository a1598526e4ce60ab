#include "plots/figure.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "io/json.h"

typedef struct format {
    const char *extension, *terminal;
    double units_a_pixel;
} format;

static const format formats[] = {
    {".svg", "svg noenhanced font 'sans-serif,13' background 'white'", 1},
    {".png", "pngcairo noenhanced font 'sans,10' fontscale 1.5 linewidth 1.5 pointscale 1.5", 1.5},
    {".pdf", "pdfcairo noenhanced font 'sans,14' linewidth 0.7 pointscale 0.7", 1.0 / 100}};

enum { PICTURE, KEPT_SCRIPT, KEPT_DATA, OUTPUTS };

/* The parts are files in memory. gnuplot draws into one too, as it would not notice a full disk. */
struct gem_figure {
    const format *format;
    gem_output *outputs[OUTPUTS];
    FILE *variables, *data, *script, *picture;
    bool lacks_memory;
};

static gem_status open_part(FILE **part) {
    const int descriptor = memfd_create("figure", MFD_CLOEXEC);
    *part = descriptor < 0 ? NULL : fdopen(descriptor, "w+");
    if (!*part && descriptor >= 0)
        close(descriptor);
    return *part ? GEM_OK : gem_fail(GEM_FAILED, "cannot create a file in memory: %m");
}

static gem_status copy_part(FILE *part, FILE *to) {
    char buffer[BUFSIZ];
    if (fseek(part, 0, SEEK_SET) == 0)
        for (size_t bytes; (bytes = fread(buffer, 1, sizeof buffer, part)) > 0;)
            fwrite(buffer, 1, bytes, to);
    return ferror(part) ? gem_fail_memory() : GEM_OK;
}

static gem_status open_beside(const char *path, const char *extension, gem_output **output) {
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%s%s", path, extension);
    return gem_output_open(beside, output);
}

static gem_status open_outputs(gem_figure *figure, const char *path, bool keep) {
    for (size_t i = 0; i < GEM_COUNT(formats); i++)
        if (gem_path_has_extension(path, formats[i].extension))
            figure->format = &formats[i];
    if (!figure->format)
        return gem_fail(GEM_INVALID, "%s: a figure's name ends in .svg, .png or .pdf", path);
    GEM_TRY(gem_output_open(path, &figure->outputs[PICTURE]));
    if (keep) {
        GEM_TRY(open_beside(path, ".gp", &figure->outputs[KEPT_SCRIPT]));
        GEM_TRY(open_beside(path, ".dat", &figure->outputs[KEPT_DATA]));
    }
    return GEM_OK;
}

static gem_status open_parts(gem_figure *figure, const char *path, bool keep) {
    if (path)
        GEM_TRY(open_outputs(figure, path, keep));
    else
        figure->format = &formats[0];
    GEM_TRY(open_part(&figure->variables));
    GEM_TRY(open_part(&figure->data));
    GEM_TRY(open_part(&figure->script));
    return open_part(&figure->picture);
}

gem_status gem_figure_open(const char *path, bool keep, gem_figure **figure) {
    *figure = calloc(1, sizeof **figure);
    const gem_status status = *figure ? open_parts(*figure, path, keep) : gem_fail_memory();
    if (status != GEM_OK) {
        gem_figure_close(*figure);
        *figure = NULL;
    }
    return status;
}

void gem_figure_close(gem_figure *figure) {
    if (!figure)
        return;
    for (int i = 0; i < OUTPUTS; i++)
        gem_output_close(figure->outputs[i]);
    FILE *const parts[] = {figure->variables, figure->data, figure->script, figure->picture};
    for (size_t i = 0; i < GEM_COUNT(parts); i++)
        if (parts[i])
            fclose(parts[i]);
    free(figure);
}

/* gnuplot would turn these into text that XML forbids, or reads as markup. It passes on whatever
 * begins with "&#x", which is both one of the dangers and the way to spell them all. */
static const char *const svg_spellings[][2] = {{"]]>", "]]&#x3E;"},
                                               {"&#x", "&#x26;#x"},
                                               {"\\U+", "&#x5C;U+"},
                                               {"\xEF\xBF\xBE", "&#xFFFD;"},
                                               {"\xEF\xBF\xBF", "&#xFFFD;"}};

/* Returns how many bytes it has dealt with. */
static size_t spell_for_svg(FILE *file, const char *text) {
    for (size_t i = 0; i < GEM_COUNT(svg_spellings); i++) {
        const size_t length = strlen(svg_spellings[i][0]);
        if (!strncmp(text, svg_spellings[i][0], length)) {
            fputs(svg_spellings[i][1], file);
            return length;
        }
    }
    return 0;
}

/* A quote goes between double quotes: gnuplot's scanners disagree about a doubled one. */
static void write_text(FILE *file, const char *text, bool is_for_svg) {
    fputc('\'', file);
    for (size_t spelt; *text; text += GEM_MAX(spelt, 1)) {
        spelt = is_for_svg ? spell_for_svg(file, text) : 0;
        if (*text == '\'')
            fputs("'.\"\\047\".'", file);
        else if (!spelt)
            fputc(iscntrl((unsigned char)*text) ? ' ' : *text, file);
    }
    fputs("'\n", file);
}

/* Every format wants UTF-8, so other bytes are shown as they are in JSON. */
static void write_shown_text(gem_figure *figure, const char *text) {
    json_t *valid = gem_json_text(text);
    figure->lacks_memory |= !valid;
    write_text(figure->variables, valid ? json_string_value(valid) : "",
               !strcmp(figure->format->extension, ".svg"));
    json_decref(valid);
}

void gem_figure_number(gem_figure *figure, const char *name, double value) {
    fprintf(figure->variables, "%s = %#.12g\n", name, value);
}

void gem_figure_text(gem_figure *figure, const char *name, const char *text) {
    fprintf(figure->variables, "%s = ", name);
    write_shown_text(figure, text);
}

void gem_figure_array(gem_figure *figure, const char *name, size_t count) {
    fprintf(figure->variables, "array %s[%zu]\n", name, count);
}

void gem_figure_element(gem_figure *figure, const char *name, size_t index, const char *text) {
    fprintf(figure->variables, "%s[%zu] = ", name, index + 1);
    write_shown_text(figure, text);
}

FILE *gem_figure_data(gem_figure *figure) {
    return figure->data;
}

static gem_status write_script(gem_figure *figure, const char *script, unsigned width,
                               unsigned height, FILE *file) {
    const double scale = figure->format->units_a_pixel;
    fprintf(file, "set encoding utf8\nset terminal %s size %g,%g\n", figure->format->terminal,
            width * scale, height * scale);
    fputs("if (exists('figure')) { set output figure }\n", file);
    GEM_TRY(copy_part(figure->variables, file));
    fprintf(file, "\n%s\n%s", gem_embedded_find(gem_plots, "style")->text,
            gem_embedded_find(gem_plots, script)->text);
    return GEM_OK;
}

static gem_status write_kept_files(gem_figure *figure, const char *script, unsigned width,
                                   unsigned height) {
    FILE *file = gem_output_file(figure->outputs[KEPT_SCRIPT]);
    fputs(
        "# Run gnuplot on this file, in its own folder, to draw the figure again.\nfigure = './'.",
        file);
    write_text(file, basename(gem_output_path(figure->outputs[PICTURE])), false);
    fputs("data = './'.", file);
    write_text(file, basename(gem_output_path(figure->outputs[KEPT_DATA])), false);
    GEM_TRY(write_script(figure, script, width, height, file));
    return copy_part(figure->data, gem_output_file(figure->outputs[KEPT_DATA]));
}

static gem_status run_gnuplot(gem_figure *figure) {
    if (fseek(figure->script, 0, SEEK_SET) != 0 || ferror(figure->script))
        return gem_fail_memory();
    /* -d: a user's ~/.gnuplot has no say in the figure. */
    char *const arguments[] = {"gnuplot", "-d", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return gem_fail_memory();
    int error = posix_spawn_file_actions_adddup2(&actions, fileno(figure->script), STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, fileno(figure->picture), STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return gem_fail(GEM_FAILED, "cannot run gnuplot: %s; `make deps` installs it",
                        strerror(error));
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status != 0)
        return gem_fail(GEM_FAILED, "gnuplot failed to draw %s",
                        figure->outputs[PICTURE] ? gem_output_path(figure->outputs[PICTURE])
                                                 : "a figure");
    return GEM_OK;
}

gem_status gem_figure_draw(gem_figure *figure, const char *script, unsigned width,
                           unsigned height) {
    const bool keep = figure->outputs[KEPT_SCRIPT] != NULL;
    if (figure->lacks_memory)
        return gem_fail_memory();
    fputs("data = '$data'\n$data << END\n", figure->script);
    GEM_TRY(copy_part(figure->data, figure->script));
    fputs("END\n", figure->script);
    GEM_TRY(write_script(figure, script, width, height, figure->script));
    GEM_TRY(run_gnuplot(figure));
    if (!figure->outputs[PICTURE])
        return GEM_OK;
    GEM_TRY(copy_part(figure->picture, gem_output_file(figure->outputs[PICTURE])));
    if (keep)
        GEM_TRY(write_kept_files(figure, script, width, height));
    return gem_output_commit(figure->outputs, keep ? OUTPUTS : 1);
}

gem_status gem_figure_map(gem_figure *figure, gem_mapping *picture) {
    return gem_map_written(figure->picture, "a figure", picture);
}
