/* The library among the ways of its host: forks, refused threads, and OpenMP's binding. */
#include <dirent.h>
#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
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

static void *count_threads_in_team(void *added) {
    const size_t before = count_entries("/proc/self/task");
    bool has_failed = false;
#pragma omp parallel num_threads(2)
    {
#pragma omp critical
        has_failed |= !analyse_once();
    }
    const size_t after = count_entries("/proc/self/task");
    *(size_t *)added = has_failed ? SIZE_MAX : GEM_MAX(after, before) - before;
    return NULL;
}

/* Otherwise a team of N threads would have N * N. A new thread has no workers yet. */
static void a_team_of_the_caller_gets_no_workers(void **state) {
    pthread_t thread;
    size_t added;
    require(!pthread_create(&thread, NULL, count_threads_in_team, &added) &&
            !pthread_join(thread, NULL));
    require(added <= 1); /* the second thread of the team */
}

static void the_library_outlasts_dlclose(void **state) {
    char code[PATH_MAX + 512];
    snprintf(code, sizeof code,
             "import ctypes as c, _ctypes\n"
             "library, made = c.CDLL('%s'), c.c_void_p()\n"
             "assert library.gem_generator_open(b'tiny', c.byref(made)) == 0\n"
             "assert library.gem_generator_run(made, 0, 2) == 0\n"
             "_ctypes.dlclose(library._handle)\n"
             "assert 'libgemsxr-gen' in open('/proc/self/maps').read()\n",
             built_file("libgemsxr-gen.so"));
#ifdef __SANITIZE_ADDRESS__
    skip(); /* Python cannot load a library that needs ASan's runtime. */
#endif
    run_python(code);
}

/* A worker that took the signal would end the child. */
static void workers_leave_signals_to_the_program(void **state) {
    const pid_t child = fork();
    if (child == 0) {
        sigset_t wanted;
        int received;
        sigemptyset(&wanted);
        sigaddset(&wanted, SIGUSR1);
        _exit(!analyse_once() || pthread_sigmask(SIG_BLOCK, &wanted, NULL) ||
              kill(getpid(), SIGUSR1) || usleep(20000) || sigwait(&wanted, &received));
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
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

    require(analyse_once());
    gem_thread_unbind();
    assert_int_equal(fewest_cores_of_a_thread(), all);
}

#define analyser_test(test)                                                                        \
    cmocka_unit_test_setup_teardown(test, open_on_two_threads, close_analyser)

TEST_GROUP(test_host, ORDINARY) {
    const struct CMUnitTest tests[] = {analyser_test(a_forked_child_can_analyse),
                                       analyser_test(workers_leave_signals_to_the_program),
                                       analyser_test(a_team_of_the_caller_gets_no_workers),
                                       scratch_test(the_library_outlasts_dlclose),
                                       analyser_test(a_refused_thread_is_an_error),
                                       analyser_test(bound_threads_can_be_unbound)};
    return run_tests_of(tests);
}
