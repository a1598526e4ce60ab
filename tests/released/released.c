/* Every fact of release 0.1.0 still holds; README.md explains them. */
#include <limits.h>
#include <unistd.h>

#include "tests/support/mpi.h"

static char folder[PATH_MAX];

static bool has_line(const char *text, const char *line) {
    for (const char *at = text; (at = strstr(at, line)); at++)
        if ((at == text || at[-1] == '\n') && at[strlen(line)] == '\n')
            return true;
    return false;
}

/* Gives the length of "COMMAND --option" in a fact, or 0 in one of another kind. */
static size_t option_length(const char *fact) {
    const size_t command = strcspn(fact, " \n");
    return strncmp(fact + command, " --", 3) ? 0 : command + 1 + strcspn(fact + command + 1, " \n");
}

static size_t count_lines_like(const char *text, const char *start, size_t length) {
    size_t count = 0;
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line != '\0')
        count += !strncmp(line, start, length);
    return count;
}

/* A long option may be cut short while no other begins so. A new one must not spoil that. */
static bool keeps_abbreviations(const char *fact, const char *released) {
    for (size_t length = strcspn(fact, " ") + strlen(" --x"); length < option_length(fact);
         length++)
        if (count_lines_like(released, fact, length) == 1)
            return count_lines_like(printed, fact, length) == 1;
    return true;
}

static void facts_hold(void **state) {
    const char *name = *state;
    const bool is_mpi = !strcmp(name, "mpi");
    if (is_mpi && access(built_file("gemsxr-mpi"), X_OK) != 0)
        skip();
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/facts.py", folder);
    const char *const words[] = {"/usr/bin/python3", path, built_file(""), name, NULL};
    if (is_mpi ? run_with_mpi(words) : finish_program(start_program(words[0], words)))
        stop_test("%s", complained);

    snprintf(path, sizeof path, "%s/facts/%s.txt", folder, name);
    const char *released = read_text(path);
    char *facts = strdup(released);
    require(facts && *facts);
    size_t lost = 0;
    for (char *rest = facts, *fact; (fact = strsep(&rest, "\n"));)
        if (*fact && !has_line(printed, fact)) {
            print_error("This does not hold: %s\n", fact);
            lost++;
        } else if (!keeps_abbreviations(fact, released)) {
            print_error("A new option takes an abbreviation from this: %s\n", fact);
            lost++;
        }
    free(facts);
    assert_int_equal(lost, 0);
}

#define facts_test(name)                                                                           \
    { "released: " #name, facts_hold, enter_scratch, leave_scratch, #name }

TEST_GROUP(test_released, ORDINARY) {
    const struct CMUnitTest tests[] = {
        facts_test(options),  facts_test(mpi),      facts_test(settings), facts_test(profiles),
        facts_test(keys),     facts_test(data_set), facts_test(tables),   facts_test(outputs),
        facts_test(figures),  facts_test(result),   facts_test(wire),     facts_test(formats),
        facts_test(libraries)};
    if (!realpath("tests/released", folder))
        print_error("tests/released is missing; run the tests from the project's folder\n");
    return run_tests_of(tests);
}
