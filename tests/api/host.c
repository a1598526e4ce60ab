/* The library among the ways of its host: forks, refused threads, and OpenMP's binding. */
#include <dirent.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/system.h"
#include "gen/in_memory.h"
#include "tests/support/support.h"

static gem_data *data;
static gem_analyser *analyser;

static int open_on_two_threads(void **state) {
    const gem_settings settings = make_settings("tiny", " ");
    gem_options *options;
    assert_ok(gem_generate_data(&settings, 2, &data));
    assert_ok(gem_options_new(&options));
    assert_ok(gem_options_set(options, "threads", "2"));
    assert_ok(gem_analyser_open(data, NULL, options, &analyser));
    gem_options_free(options);
    return 0;
}

static int close_analyser(void **state) {
    gem_analyser_free(analyser);
    gem_data_free(data);
    return 0;
}

/* This is 0 after a failure. */
static uint64_t analyse_once(void) {
    const gem_result *result;
    return gem_analyser_run(analyser, &result) == GEM_OK ? gem_result_digest(result) : 0;
}

static void a_forked_child_can_analyse(void **state) {
    const uint64_t digest = analyse_once();
    require(digest);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(analyse_once() != digest);
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    assert_int_equal(analyse_once(), digest);
}

/* No system has room for such stacks. The child has no workers yet, so it must start them. */
static int analyse_without_threads(uint64_t digest) {
    pthread_attr_t usual, vast;
    const gem_result *result;
    gem_data *other;
    const gem_settings settings = make_settings("tiny", " ");
    if (pthread_getattr_default_np(&usual) || pthread_attr_init(&vast) ||
        pthread_attr_setstacksize(&vast, (size_t)1 << 60) || pthread_setattr_default_np(&vast))
        return 1;
    if (gem_analyser_run(analyser, &result) != GEM_FAILED ||
        !strstr(gem_error_message(), "cannot start thread 2 of 2"))
        return 2;
    if (gem_generate_data(&settings, 2, &other) != GEM_FAILED ||
        !strstr(gem_error_message(), "cannot start thread 2 of 2"))
        return 3;
    return pthread_setattr_default_np(&usual) || analyse_once() != digest ? 4 : 0;
}

static void a_refused_thread_is_an_error(void **state) {
    const uint64_t digest = analyse_once();
    const pid_t child = fork();
    if (child == 0)
        _exit(analyse_without_threads(digest));
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
}

static int cores_of(pid_t thread) {
    cpu_set_t cores;
    return sched_getaffinity(thread, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : INT32_MAX;
}

static int fewest_cores_of_a_thread(void) {
    DIR *threads = opendir("/proc/self/task");
    require(threads);
    int fewest = INT32_MAX;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        const int cores = cores_of((pid_t)strtol(entry->d_name, NULL, 10));
        fewest = GEM_MIN(fewest, cores);
    }
    closedir(threads);
    return fewest;
}

static void *unbind_and_analyse(void *cores) {
    gem_thread_unbind();
    *(int *)cores = analyse_once() ? cores_of(0) : 0;
    return NULL;
}

/* OpenMP reads its variables as the program starts, so the test starts it again with them. */
static void bound_threads_can_be_unbound(void **state) {
    const int all = omp_get_num_procs();
    if (all < 2)
        skip();
    if (!getenv("GEMSXR_TEST_IS_BOUND")) {
        const char *const words[] = {"env",
                                     "GEMSXR_TEST_IS_BOUND=1",
                                     "OMP_PROC_BIND=true",
                                     "OMP_PLACES=threads",
                                     built_file("gemsxr-tests"),
                                     __func__,
                                     NULL};
        if (finish_program(start_program("env", words)))
            stop_test("%s", complained);
        return;
    }
    assert_int_equal(cores_of(0), 1);
    pthread_t thread;
    int cores;
    require(!pthread_create(&thread, NULL, unbind_and_analyse, &cores) &&
            !pthread_join(thread, NULL));
    assert_int_equal(cores, all);

    /* A worker unbinds itself as it starts, which may take a moment. */
    require(analyse_once());
    gem_thread_unbind();
    for (int tries = 0; fewest_cores_of_a_thread() < all; tries++)
        require(tries < 10000 && !usleep(1000));
}

#define analyser_test(test)                                                                        \
    cmocka_unit_test_setup_teardown(test, open_on_two_threads, close_analyser)

TEST_GROUP(test_host, ORDINARY) {
    const struct CMUnitTest tests[] = {analyser_test(a_forked_child_can_analyse),
                                       analyser_test(a_refused_thread_is_an_error),
                                       analyser_test(bound_threads_can_be_unbound)};
    return run_tests_of(tests);
}
