/* gemsxr-tests [--gpu] [--slow] [PATTERN]: see docs/development.md. */
#include "tests/support/scene.h"

enum { ORDINARY = 1, GPU = 2, SLOW = 4 };

static const struct {
    int (*run)(void);
    unsigned suites;
} groups[] = {{test_core, ORDINARY},
              {test_settings, ORDINARY},
              {test_dataset, ORDINARY},
              {test_driver, ORDINARY},
              {test_examples, ORDINARY | GPU},
              {test_differential, ORDINARY | GPU},
              {test_extremes, ORDINARY | GPU},
              {test_inputs, ORDINARY | GPU},
              {test_push, ORDINARY | GPU},
              {test_push_model, ORDINARY | GPU},
              {test_cpu, ORDINARY},
              {test_cuda, ORDINARY | GPU},
              {test_api, ORDINARY},
              {test_generator, ORDINARY},
              {test_profiles, ORDINARY},
              {test_physics, ORDINARY},
              {test_truth, ORDINARY},
              {test_io, ORDINARY},
              {test_import, ORDINARY},
              {test_export, ORDINARY},
              {test_readers, ORDINARY},
              {test_live_parts, ORDINARY},
              {test_live_server, ORDINARY},
              {test_live_commands, ORDINARY},
              {test_bench, ORDINARY},
              {test_cli, ORDINARY},
              {test_cli_detector, ORDINARY},
              {test_cli_bench, ORDINARY},
              {test_mpi, ORDINARY},
              {test_capacity, ORDINARY},
              {test_cli_plan, ORDINARY},
              {test_paper, ORDINARY},
              {test_large, SLOW}};

int main(int argc, char **argv) {
    bool slow = false;
    for (int i = 1; i < argc; i++)
        if (!strcmp(argv[i], "--gpu"))
            gpu_required = true;
        else if (!strcmp(argv[i], "--slow"))
            slow = true;
        else if (argv[i][0] != '-')
            test_pattern = argv[i];
        else
            return fprintf(stderr, "usage: %s [--gpu] [--slow] [PATTERN]\n", argv[0]), 2;
    int failed = 0;
    for (size_t i = 0; i < GEM_COUNT(groups); i++)
        if (groups[i].suites & (slow ? SLOW : gpu_required ? GPU : ORDINARY))
            failed += groups[i].run();
    if (!tests_matched)
        return fprintf(stderr, "no test matches '%s'\n", test_pattern), 2;
    printf("%d of %zu test(s) failed.\n", failed, tests_matched);
    return failed != 0;
}
