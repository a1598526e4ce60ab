#include "base/file.h"
#include "bench/history_database.h"
#include "bench/history_page.h"
#include "cli/cli.h"
#include "io/output.h"

typedef struct reporter {
    char *const *paths;
    const char *output_path;
    gem_output *page; /* NULL for a database */
    gem_history history;
} reporter;

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Write a self-contained page (.html), or add to a database (.sqlite), which is created if it "
     "is missing",
     0},
    {0}};

static error_t parse(int key, char *argument, struct argp_state *state) {
    reporter *self = state->input;
    switch (key) {
    case 'o':
        if (self->output_path || !(gem_path_has_extension(argument, ".html") ||
                                   gem_path_has_extension(argument, ".sqlite")))
            argp_error(state, "%s: -o takes one .html file or one .sqlite file", argument);
        self->output_path = argument;
        break;
    case ARGP_KEY_ARGS:
        self->paths = state->argv + state->next;
        break;
    case ARGP_KEY_END:
        if (!self->paths || !self->output_path)
            argp_error(state, "at least one result or folder is needed, and -o");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static gem_status report(reporter *self) {
    if (gem_path_has_extension(self->output_path, ".html"))
        GEM_TRY(gem_output_open(self->output_path, &self->page));
    GEM_TRY(gem_history_read(self->paths, cli_warn, &self->history));
    size_t added = self->history.count;
    if (self->page) {
        GEM_TRY(gem_history_write_page(&self->history, gem_output_file(self->page)));
        GEM_TRY(gem_output_commit(&self->page, 1));
    } else {
        GEM_TRY(gem_history_store(&self->history, self->output_path, &added));
    }
    printf("%s: %zu result%s", self->output_path, added, added == 1 ? "" : "s");
    if (!self->page)
        printf(" added, %zu there already", self->history.count - added);
    putchar('\n');
    return GEM_OK;
}

gem_status cli_report(int argc, char **argv) {
    static const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "RESULT.json|DIR... -o REPORT.html|HISTORY.sqlite",
        .doc = "Gather benchmark results in a web page, with their trends across commits, or in a "
               "SQLite database. A folder is searched to any depth, and each result counts once."};
    reporter self = {0};
    const gem_status status =
        argp_parse(&argp, argc, argv, 0, NULL, &self) == 0 ? report(&self) : gem_fail_memory();
    gem_history_release(&self.history);
    gem_output_close(self.page);
    return status;
}
