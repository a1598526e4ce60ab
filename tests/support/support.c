#include "tests/support/support.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gen/random.h"

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    require(memory);
    return memory;
}

static gem_random numbers;

void seed_random(uint64_t seed) {
    const char *series = getenv("GEMSXR_TEST_SERIES");
    gem_random_start(&numbers, seed, 0, series ? strtoull(series, NULL, 10) : 0);
}

uint64_t random_below(uint64_t limit) {
    double unused;
    return gem_random_tick(&numbers, limit, &unused);
}

gem_settings make_settings(const char *profile, const char *pairs, ...) {
    char text[2048], *rest = text;
    va_list arguments;
    va_start(arguments, pairs);
    vsnprintf(text, sizeof text, pairs, arguments);
    va_end(arguments);
    gem_settings settings;
    gem_settings_init(&settings);
    if (profile) {
        assert_ok(gem_settings_load(&settings, "reference"));
        assert_ok(gem_settings_load(&settings, profile));
    }
    for (char *pair; (pair = strsep(&rest, " "));) {
        const char *key = strsep(&pair, "=");
        if (pair)
            assert_ok(gem_settings_set(&settings, key, pair));
    }
    return settings;
}

gem_config resolve(const gem_settings *settings) {
    gem_config config;
    assert_ok(gem_settings_resolve(settings, &config));
    return config;
}

static char scratch[PATH_MAX], home[PATH_MAX];

int enter_scratch(void **state) {
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/gemsxr-test-XXXXXX", parent ? parent : "/tmp");
    return getcwd(home, sizeof home) && mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    return remove(path);
}

int leave_scratch(void **state) {
    return chdir(home) || nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void write_file(const char *path, const void *content, size_t bytes) {
    FILE *file = fopen(path, "w");
    require(file);
    assert_int_equal(fwrite(content, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static void read_and_close(FILE *file, char *text, size_t size) {
    require(file && fseek(file, 0, SEEK_SET) == 0);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

const char *read_text(const char *path) {
    static char text[1 << 20];
    read_and_close(fopen(path, "r"), text, sizeof text);
    return text;
}

size_t file_size(const char *path) {
    struct stat status;
    require(stat(path, &status) == 0);
    return status.st_size;
}

size_t count_entries(const char *folder) {
    DIR *listing = opendir(folder);
    require(listing);
    size_t count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2;
}

const char *built_file(const char *name) {
    static char path[2 * PATH_MAX];
    require(realpath("/proc/self/exe", path));
    snprintf(strrchr(path, '/') + 1, PATH_MAX, "%s", name);
    return path;
}

const char *project_file(const char *name) {
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", home, name);
    if (access(path, R_OK))
        stop_test("%s is missing; run the tests from the project's folder", path);
    return path;
}

char printed[1 << 16], complained[1 << 16];
static FILE *standard_output, *standard_error;

pid_t start_program(const char *program, const char *const *arguments) {
    standard_output = tmpfile();
    standard_error = tmpfile();
    require(standard_output && standard_error);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(standard_output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(standard_error), STDERR_FILENO);
    /* A shell ignores SIGINT in a background job, and children would inherit that. */
    posix_spawnattr_t attributes;
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t child;
    require(posix_spawnp(&child, program, &actions, &attributes, (char **)arguments, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

int finish_program(pid_t child) {
    int status;
    require(waitpid(child, &status, 0) == child);
    read_and_close(standard_output, printed, sizeof printed);
    read_and_close(standard_error, complained, sizeof complained);
    /* A sanitizer exits with 1, which some tests expect for another reason. */
    if (strstr(complained, "Sanitizer") || strstr(complained, "runtime error"))
        stop_test("%s", complained);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void run_python_with(const char *first, const char *second, const char *third) {
    enum { SKIPPED = 77 };
    const char *const words[] = {PYTHON_PROGRAM, first, second, third, NULL};
    const int status = finish_program(start_program(words[0], words));
    if (status == SKIPPED)
        skip();
    if (status)
        stop_test("%s", complained);
}

void run_python(const char *code) {
    run_python_with("-c", code, NULL);
}

void run_python_script(const char *script, const char *argument) {
    run_python_with(project_file(script), built_file("gemsxr"), argument);
}

json_t *printed_json(void) {
    static json_t *parsed;
    json_decref(parsed);
    parsed = json_loads(printed, 0, NULL);
    require(parsed);
    return parsed;
}
