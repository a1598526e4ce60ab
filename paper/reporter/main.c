/* paper-report TEMPLATE PUBLISHED FOLDER: fills each {{field}} of the template from the result
 * files in the folder, and writes README.md and its figures there. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "io/output.h"
#include "paper/reporter/study.h"

static void write_events(const study *s, FILE *out) {
    fprintf(out, "%.0f", s->result[TABLES].entries[0].events);
}

static void write_host(const study *s, FILE *out) {
    fputs(gem_summary_host(&s->result[TABLES]).text, out);
}

static void write_commit(const study *s, FILE *out) {
    fprintf(out, "`%.12s`%s", gem_json_string_at(s->result[TABLES].context, "commit"),
            study_is_committed(&s->result[TABLES]) ? "" : ", with changes that are not committed");
}

/* A field is a section's name, "published KEY" or "tolerance KEY". */
static gem_status write_field(const study *s, char *field, FILE *out) {
    static const struct {
        const char *name;
        section *write;
    } sections[] = {
        {"events", write_events},         {"host", write_host},       {"commit", write_commit},
        {"conditions", write_conditions}, {"claims", write_claims},   {"table1", write_table1},
        {"table2", write_table2},         {"figure9", write_figure9}, {"figure10", write_figure10},
        {"designs", write_designs},       {"profile", write_launches}};
    const char *name = strsep(&field, " ");
    for (size_t i = 0; i < GEM_COUNT(sections); i++)
        if (!strcmp(name, sections[i].name)) {
            sections[i].write(s, out);
            return GEM_OK;
        }
    const json_t *group =
        strcmp(name, "published") ? json_object_get(s->published, name) : s->published;
    const json_t *value = field ? json_object_get(group, field) : NULL;
    if (!value)
        return gem_fail(GEM_FAILED, "the template has an unknown field: %s %s", name,
                        field ? field : "");
    fputs(gem_axis_value_text("", value).text, out);
    return GEM_OK;
}

static gem_status fill(const study *s, char *text, FILE *out) {
    for (char *open, *close; (open = strstr(text, "{{")) && (close = strstr(open, "}}"));
         text = close + 2) {
        const bool is_block = open > text && open[-1] == '\n' && close[2] == '\n';
        *open = *close = '\0';
        fputs(text, out);
        GEM_TRY(write_field(s, open + 2, out));
        close += is_block; /* it ended its own line */
    }
    fputs(text, out);
    return GEM_OK;
}

static gem_status write_report(const study *s, const char *template_path, const char *folder) {
    FILE *file = fopen(template_path, "re");
    char *text = NULL, path[PATH_MAX];
    const bool read = file && getdelim(&text, &(size_t){0}, '\0', file) > 0;
    gem_output *output = NULL;
    snprintf(path, sizeof path, "%s/README.md", folder);
    gem_status status = read ? gem_output_open(path, &output)
                             : gem_fail(GEM_FAILED, "cannot read %s: %m", template_path);
    if (status == GEM_OK)
        status = fill(s, text, gem_output_file(output));
    if (status == GEM_OK)
        status = gem_output_commit(&output, 1);
    gem_output_close(output);
    free(text);
    if (file)
        fclose(file);
    return status;
}

int main(int argc, char **argv) {
    study s = {0};
    gem_output_guard();
    gem_status status =
        argc == 4 ? study_read(&s, argv[2], argv[3])
                  : gem_fail(GEM_INVALID, "usage: paper-report TEMPLATE PUBLISHED FOLDER");
    if (status == GEM_OK)
        status = draw_figures(&s, argv[3]);
    if (status == GEM_OK)
        status = write_report(&s, argv[1], argv[3]);
    if (status != GEM_OK)
        fprintf(stderr, "paper-report: %s\n", gem_error_message());
    study_release(&s);
    return (int)status;
}
