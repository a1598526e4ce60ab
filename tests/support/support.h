/* What all tests share: cmocka, seeded random numbers, a scratch folder, and the program itself. */
#ifndef GEM_TESTS_SUPPORT_H
#define GEM_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>
#include <jansson.h>

#include "base/util.h"
#include "core/settings.h"

/* Runs the tests whose names match the command line, and returns how many failed. */
int run_matching(const char *group, const struct CMUnitTest *tests, size_t count);
extern const char *test_pattern;
extern size_t tests_matched;
#define run_tests_of(tests) run_matching(__func__, tests, GEM_COUNT(tests))

enum { ORDINARY = 1, GPU = 2, SLOW = 4 };

typedef struct test_group {
    int (*run)(void);
    unsigned suites;
    struct test_group *next;
} test_group;

void enrol(test_group *group);
int run_suite(unsigned suite);

/* Begins a function that returns how many of its tests failed. It enrols itself in the suites, so
 * that no list can forget it. */
#define TEST_GROUP(name, suites)                                                                   \
    static int name(void);                                                                         \
    __attribute__((constructor)) static void enrol_##name(void) {                                  \
        static test_group group = {name, suites, NULL};                                            \
        enrol(&group);                                                                             \
    }                                                                                              \
    static int name(void)

/* cmocka's own failures are not marked as never returning, which misleads static analysis. */
#define stop_test(...) (print_error(__VA_ARGS__), print_error("\n"), fail(), abort())
#define require(condition) ((condition) ? (void)0 : stop_test("%s does not hold", #condition))
#define assert_ok(call)                                                                            \
    ((call) == GEM_OK ? (void)0 : stop_test("%s: %s", #call, gem_error_message()))
#define assert_contains(text, part)                                                                \
    (strstr(text, part) ? (void)0 : stop_test("\"%s\" is not in \"%s\"", part, text))
#define assert_fails(call, status, part)                                                           \
    do {                                                                                           \
        require((call) == (status));                                                               \
        assert_contains(gem_error_message(), part);                                                \
    } while (0)

/* Zeroed memory, or a failed test. */
void *allocate(size_t count, size_t size);

/* GEMSXR_TEST_SERIES gives each seed other numbers, so that runs need not repeat cases. */
void seed_random(uint64_t seed);
uint64_t random_below(uint64_t limit);
#define random_of(...)                                                                             \
    ((const uint64_t[]){__VA_ARGS__}[random_below(GEM_COUNT(((uint64_t[]){__VA_ARGS__})))])

/* The defaults, or a profile, with space-separated key=value pairs on top. */
gem_settings make_settings(const char *profile, const char *pairs, ...)
    __attribute__((format(printf, 2, 3)));
gem_config resolve(const gem_settings *settings);

/* A test that runs in an empty folder of its own. */
int enter_scratch(void **state), leave_scratch(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

void write_file(const char *path, const void *content, size_t bytes);
void write_text(const char *path, const char *text);

/* The start of a file, as text that lasts until the next call. */
const char *read_text(const char *path);
size_t file_size(const char *path);
size_t count_entries(const char *folder);

/* A file that was built beside the tests. */
const char *built_file(const char *name);

/* A file of the project, for a test in a scratch folder. The path lasts until the next call. */
const char *project_file(const char *name);

/* Runs gemsxr with these arguments, and gives its exit status, or 128 + the signal that ended it.
 */
#define gemsxr(...) finish_program(start_program(built_file("gemsxr"), ARGUMENTS(__VA_ARGS__)))
#define ARGUMENTS(...) ((const char *[]){"gemsxr", __VA_ARGS__, NULL})
pid_t start_program(const char *program, const char *const *arguments);
int finish_program(pid_t child);

/* Debian's Python, for which `make deps` installs the modules. */
#define PYTHON_PROGRAM "/usr/bin/python3"

/* These fail the test if Python fails, and skip it if Python exits with 77. The script is a file of
 * the project, and gets the path of gemsxr and then `argument`. */
void run_python(const char *code);
void run_python_script(const char *script, const char *argument);

/* What the last program printed. The JSON lasts until the next call. */
extern char printed[1 << 16], complained[1 << 16];
json_t *printed_json(void);

#define assert_exits(status, message, ...)                                                         \
    do {                                                                                           \
        if (gemsxr(__VA_ARGS__) != (status))                                                       \
            stop_test("not exit status %d: %s", status, complained);                               \
        assert_contains(complained, message);                                                      \
    } while (0)
#define assert_runs(...) assert_exits(0, "", __VA_ARGS__)

#endif
