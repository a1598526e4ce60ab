#include <fnmatch.h>

#include "tests/support/support.h"

const char *test_pattern = "*";
size_t tests_matched;

static test_group *groups, **groups_end = &groups;

void enrol(test_group *group) {
    *groups_end = group;
    groups_end = &group->next;
}

int run_suite(unsigned suite) {
    int failed = 0;
    for (const test_group *group = groups; group; group = group->next)
        if (group->suites & suite)
            failed += group->run();
    return failed;
}

int run_matching(const char *group, const struct CMUnitTest *tests, size_t count) {
    struct CMUnitTest *chosen = allocate(count, sizeof *chosen);
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        if (!fnmatch(test_pattern, tests[i].name, FNM_EXTMATCH))
            chosen[used++] = tests[i];
    const int failed = used ? _cmocka_run_group_tests(group, chosen, used, NULL, NULL) : 0;
    tests_matched += used;
    free(chosen);
    return failed;
}
