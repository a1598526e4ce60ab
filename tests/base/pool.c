/* The pool of threads, and the ways in which they wait. */
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/pool.h"
#include "base/wait.h"
#include "tests/support/support.h"

enum { THREADS = 7, TASKS = 200 };

/* cmocka's checks work on the test's own thread alone, so tasks report faults by failing. */
#define check(condition) GEM_TRY((condition) ? GEM_OK : gem_fail(GEM_FAILED, "%s", #condition))

typedef struct tally {
    size_t threads;
    pthread_t caller;
    int runs[TASKS];
    atomic_bool is_busy[THREADS];
} tally;

static gem_status count_run(void *context, size_t index, unsigned worker) {
    tally *self = context;
    check(worker < self->threads && (index > 0 || worker == 0));
    check((worker == 0) == !!pthread_equal(pthread_self(), self->caller));
    check(!atomic_exchange(&self->is_busy[worker], true));
    self->runs[index]++;
    self->is_busy[worker] = false;
    return GEM_OK;
}

static void every_task_runs_once(void **state) {
    seed_random(1);
    for (int round = 0; round < 20000; round++) {
        tally self = {.threads = 1 + random_below(THREADS), .caller = pthread_self()};
        const size_t count = random_of(0, 1, 2, 3, THREADS, TASKS);
        assert_ok(gem_pool_run(self.threads, count, count_run, &self));
        for (size_t i = 0; i < TASKS; i++)
            require(self.runs[i] == (i < count));
    }
}

static bool all_have_come(void *context) {
    return *(atomic_int *)context == THREADS;
}

/* This ends only if every worker takes a task. */
static gem_status meet(void *context, size_t index, unsigned worker) {
    static gem_bell bell;
    ++*(atomic_int *)context;
    gem_bell_ring(&bell);
    gem_bell_await(&bell, all_have_come, context);
    return GEM_OK;
}

static gem_status meet_all(void) {
    atomic_int present = 0;
    return gem_pool_run(THREADS, THREADS, meet, &present);
}

static size_t threads_in_state(char wanted) {
    size_t count = 0;
    glob_t found;
    require(glob("/proc/self/task/*/stat", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += strrchr(read_text(found.gl_pathv[i]), ')')[2] == wanted;
    globfree(&found);
    return count;
}

static void idle_workers_sleep_and_wake_again(void **state) {
    for (int round = 0; round < 3; round++) {
        assert_ok(meet_all());
        for (int tries = 0; threads_in_state('R') > 1; tries++)
            require(tries < 10000 && !usleep(1000));
    }
}

static gem_status fail_some(void *context, size_t index, unsigned worker) {
    ++*(atomic_int *)context;
    if (index == 10)
        usleep(3000); /* so that later ones fail before it */
    return index < 10 ? GEM_OK : gem_fail(index == 10 ? GEM_INVALID : GEM_FAILED, "<%zu>", index);
}

static void the_lowest_failure_reaches_the_caller(void **state) {
    for (size_t threads = 1; threads <= THREADS; threads++) {
        atomic_int runs = 0;
        assert_fails(gem_pool_run(threads, TASKS, fail_some, &runs), GEM_INVALID, "<10>");
        assert_int_equal(runs, TASKS);
    }
}

static gem_status run_inner_loop(void *context, size_t index, unsigned worker) {
    tally inner = {.threads = 1, .caller = pthread_self()};
    GEM_TRY(gem_pool_start(THREADS));
    GEM_TRY(gem_pool_run(THREADS, TASKS, count_run, &inner));
    check(inner.runs[TASKS - 1] == 1);
    return GEM_OK;
}

static void a_loop_within_a_loop_has_one_thread(void **state) {
    assert_ok(gem_pool_run(THREADS, TASKS, run_inner_loop, NULL));
}

typedef struct queue {
    gem_turns turns;
    gem_lock lock;
    size_t in_turn, locked;
} queue;

/* Some waits are long enough for the others to fall asleep. */
static gem_status queue_up(void *context, size_t index, unsigned worker) {
    queue *self = context;
    gem_lock_take(&self->lock);
    const size_t seen = self->locked;
    if (index % 50 == 7)
        usleep(3000);
    self->locked = seen + 1;
    gem_lock_release(&self->lock);

    if (index % 50 == 9)
        usleep(3000);
    gem_turns_await(&self->turns, index);
    const bool is_due = self->in_turn++ == index;
    gem_turns_pass(&self->turns);
    check(is_due);
    return GEM_OK;
}

static void turns_and_locks_let_one_through(void **state) {
    queue self = {0};
    assert_ok(gem_pool_run(THREADS, TASKS, queue_up, &self));
    assert_int_equal(self.locked, TASKS);
}

static void *meet_in_own_pool(void *status) {
    *(gem_status *)status = meet_all();
    return NULL;
}

static void workers_end_with_their_thread(void **state) {
    const size_t before = count_entries("/proc/self/task");
    pthread_t threads[3];
    gem_status statuses[3];
    for (size_t i = 0; i < GEM_COUNT(threads); i++)
        require(!pthread_create(&threads[i], NULL, meet_in_own_pool, &statuses[i]));
    for (size_t i = 0; i < GEM_COUNT(threads); i++)
        require(!pthread_join(threads[i], NULL) && statuses[i] == GEM_OK);
    for (int tries = 0; count_entries("/proc/self/task") > before; tries++)
        require(tries < 10000 && !usleep(1000));
}

static void a_forked_child_has_workers_of_its_own(void **state) {
    assert_ok(meet_all());
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit((int)meet_all());
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
}

TEST_GROUP(test_pool, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once),
                                       cmocka_unit_test(idle_workers_sleep_and_wake_again),
                                       cmocka_unit_test(the_lowest_failure_reaches_the_caller),
                                       cmocka_unit_test(a_loop_within_a_loop_has_one_thread),
                                       cmocka_unit_test(turns_and_locks_let_one_through),
                                       cmocka_unit_test(workers_end_with_their_thread),
                                       cmocka_unit_test(a_forked_child_has_workers_of_its_own)};
    return run_tests_of(tests);
}
