#include <string.h>

#include "base/util.h"
#include "cli/cli.h"

const char *argp_program_version = "gemsxr " GEM_VERSION;

static const struct {
    const char *name, *summary;
    cli_command *run;
} commands[] = {{"gen", "Generate a data set", cli_gen},
                {"import", "Make a data set of hits in another format", cli_import},
                {"export", "Write the events in another format", cli_export},
                {"calibrate", "Find each channel's gain, or how strip planes match", cli_calibrate},
                {"run", "Analyse data: merge, packs, clusters, histogram", cli_run},
                {"trace", "Give time traces, corrected for pile-up", cli_trace},
                {"serve", "Analyse live streams, and publish or record the slices", cli_serve},
                {"replay", "Send data to a server, as its cards would", cli_replay},
                {"retune", "Send new cuts or a new calibration to a server", cli_retune},
                {"tomo", "Reconstruct the plasma from lines of sight", cli_tomo},
                {"score", "Hold clusters against the true photons", cli_score},
                {"bench", "Time back ends, and check that they agree", cli_bench},
                {"plot", "Draw a benchmark result, a histogram or lists of clusters", cli_plot},
                {"compare", "Say what changed between two benchmark results", cli_compare},
                {"report", "Gather benchmark results in a web page or a database", cli_report},
                {"diff", "Find the first bin in which two histograms differ", cli_diff},
                {"plan", "Say what readout and what servers a detector needs", cli_plan},
                {"info", "Describe data, or this host", cli_info}};

static void print_usage(FILE *file) {
    fputs("Usage: gemsxr COMMAND [OPTION...]\n"
          "Generates, analyses and benchmarks the data of a GEM soft X-ray diagnostic.\n\n",
          file);
    for (size_t i = 0; i < GEM_COUNT(commands); i++)
        fprintf(file, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs(
        "\n`gemsxr COMMAND --help` tells more. The exit status is 1 for bad data or a failed run,\n"
        "2 for wrong usage or settings, and 3 for a back end that cannot run here.\n",
        file);
}

static gem_status dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return gem_fail(GEM_INVALID, "no command given");
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return GEM_OK;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts(argp_program_version);
        return GEM_OK;
    }
    for (size_t i = 0; i < GEM_COUNT(commands); i++)
        if (!strcmp(argv[1], commands[i].name)) {
            static char name[32];
            snprintf(name, sizeof name, "gemsxr %s", commands[i].name);
            argv[1] = name;
            return commands[i].run(argc - 1, argv + 1);
        }
    return gem_fail(GEM_INVALID, "unknown command '%s'; `gemsxr --help` lists them", argv[1]);
}

int main(int argc, char **argv) {
    const gem_status status = cli_begin("gemsxr", argc, argv);
    return cli_end(status == GEM_OK ? dispatch(argc, argv) : status);
}
