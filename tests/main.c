/* gemsxr-tests [--gpu] [--slow] [PATTERN]: see docs/development.md. */
#include "tests/support/scene.h"

int main(int argc, char **argv) {
    setenv("GEMSXR_ENERGY", "0", 1); /* or a host with meters would add runs to every benchmark */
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
    const int failed = run_suite(slow ? SLOW : gpu_required ? GPU : ORDINARY);
    if (!tests_matched)
        return fprintf(stderr, "no test matches '%s'\n", test_pattern), 2;
    printf("%d of %zu test(s) failed.\n", failed, tests_matched);
    return failed != 0;
}
