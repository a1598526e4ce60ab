/* The calling thread invites each worker to a loop, in a cache line of the worker's own, since a
 * line that all of them wrote to would take microseconds to go round. Worker n begins with task n,
 * and the tasks after those are claimed from a counter. The calling thread takes the task of a
 * worker that has not turned up, and withdraws its invitation at the end. */
#include "base/pool.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/system.h"
#include "base/util.h"
#include "base/wait.h"

enum { LINE_BYTES = 128 }; /* processors fetch lines in pairs */

/* A worker reads what the loop is only while it is BUSY. */
typedef enum duty { IDLE, INVITED_WITH_TASK, INVITED, BUSY, DISMISSED } duty;

typedef struct loop {
    gem_task *task;
    void *context;
    size_t count;
} loop;

typedef struct failure {
    gem_lock lock;
    gem_status status;
    size_t index;
    char message[GEM_MESSAGE_BYTES];
} failure;

typedef struct worker {
    _Alignas(LINE_BYTES) _Atomic duty duty;
    gem_bell invited;
    unsigned number;
    struct pool *pool;
    pthread_t thread;
} worker;

typedef struct pool {
    _Alignas(LINE_BYTES) loop loop;
    failure *failure;
    size_t loop_threads;
    gem_bell finished;
    _Alignas(LINE_BYTES) atomic_size_t next_task;
    _Alignas(LINE_BYTES) unsigned threads; /* the calling one is number 0, and has no entry */
    worker workers[GEM_MAX_THREADS];
} pool;

static _Thread_local bool is_in_loop;

static void run_task(const loop *l, size_t index, unsigned number, failure *first) {
    const gem_status status = l->task(l->context, index, number);
    if (status == GEM_OK)
        return;
    gem_lock_take(&first->lock);
    if (first->status == GEM_OK || index < first->index) {
        first->status = status;
        first->index = index;
        snprintf(first->message, sizeof first->message, "%s", gem_error_message());
    }
    gem_lock_release(&first->lock);
}

static void run_later_tasks(pool *self, unsigned number) {
    for (size_t index;
         self->loop.count > self->loop_threads && (index = self->next_task++) < self->loop.count;)
        run_task(&self->loop, index, number, self->failure);
}

/* It looks first, since even an exchange that fails takes the line from its owner. */
static bool change_duty(worker *w, duty from, duty to) {
    return w->duty == from && atomic_compare_exchange_strong(&w->duty, &from, to);
}

static bool is_called(void *context) {
    const worker *own = context;
    return own->duty != IDLE;
}

static void *work(void *context) {
    worker *own = context;
    pool *self = own->pool;
    is_in_loop = true;
    while (own->duty != DISMISSED) {
        gem_bell_await(&own->invited, is_called, own);
        if (change_duty(own, INVITED_WITH_TASK, BUSY))
            run_task(&self->loop, own->number, own->number, self->failure);
        else if (!change_duty(own, INVITED, BUSY))
            continue;
        run_later_tasks(self, own->number);
        own->duty = IDLE;
        gem_bell_ring(&self->finished);
    }
    return NULL;
}

/* ---- The life of a pool ---- */

static pthread_key_t own_pool;
static int setup_error;

static void end_workers(pool *self) {
    for (unsigned i = 1; i < self->threads; i++) {
        self->workers[i].duty = DISMISSED;
        gem_bell_ring(&self->workers[i].invited);
    }
    for (unsigned i = 1; i < self->threads; i++)
        pthread_join(self->workers[i].thread, NULL);
    self->threads = 1;
}

static void close_pool(void *self) {
    end_workers(self);
    free(self);
}

/* A forked child has only the thread that forked. */
static void forget_workers(void) {
    pool *self = pthread_getspecific(own_pool);
    if (self)
        self->threads = 1;
}

/* Idle workers are still in this code, so dlclose must not unload the library or the plug-in that
 * holds it. For a program itself, this does nothing. */
static void stay_loaded(void) {
    Dl_info found;
    if (dladdr(&own_pool, &found))
        dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static void set_up(void) {
    stay_loaded();
    setup_error = pthread_key_create(&own_pool, close_pool);
    if (!setup_error)
        setup_error = pthread_atfork(NULL, NULL, forget_workers);
}

/* Gives this thread's pool, or NULL and the reason in errno. */
static pool *find_pool(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    if ((errno = setup_error))
        return NULL;
    pool *self = pthread_getspecific(own_pool);
    if (self)
        return self;
    if (!(self = aligned_alloc(LINE_BYTES, sizeof *self)))
        return NULL;
    memset(self, 0, offsetof(pool, workers));
    self->threads = 1;
    if (!(errno = pthread_setspecific(own_pool, self)))
        return self;
    free(self);
    return NULL;
}

/* A worker inherits its signal mask. It leaves all signals but its own faults to the program's
 * threads, which may be waiting for them. Returns an errno. */
static int start_worker(worker *own) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGPROF};
    sigset_t blocked, usual;
    sigfillset(&blocked);
    for (size_t i = 0; i < GEM_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &usual);
    const int error = pthread_create(&own->thread, NULL, work, own);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (!error)
        gem_thread_unbind_other(own->thread);
    return error;
}

/* Returns false, with the reason in errno, if the system refuses a thread. */
static bool grow(pool *self, size_t threads) {
    for (; self->threads < threads; self->threads++) {
        self->workers[self->threads] = (worker){.pool = self, .number = self->threads};
        if ((errno = start_worker(&self->workers[self->threads])))
            return false;
    }
    return true;
}

size_t gem_pool_threads(size_t wanted) {
    if (wanted < 2 || is_in_loop || gem_thread_is_in_full_team())
        return 1;
    return gem_threads_allowed((unsigned)GEM_MIN(wanted, GEM_MAX_THREADS));
}

gem_status gem_pool_start(size_t threads) {
    threads = gem_pool_threads(threads);
    if (threads < 2)
        return GEM_OK;
    pool *self = find_pool();
    if (self && grow(self, threads))
        return GEM_OK;
    gem_error_set("cannot start thread %u of %zu (%m); ask for fewer threads",
                  self ? self->threads + 1 : 2, threads);
    if (self) /* or the program would be left at its limit */
        end_workers(self);
    return GEM_FAILED;
}

/* ---- A loop ---- */

static bool is_idle(void *context) {
    const worker *w = context;
    return w->duty == IDLE;
}

static void invite(pool *self) {
    for (size_t i = 1; i < self->loop_threads; i++)
        atomic_store_explicit(&self->workers[i].duty, INVITED_WITH_TASK, memory_order_release);
    atomic_thread_fence(memory_order_seq_cst); /* one for all, so that the stores overlap */
    for (size_t i = 1; i < self->loop_threads; i++)
        gem_bell_ring(&self->workers[i].invited);
}

static void share_out(pool *self, size_t threads, const loop *l, failure *first) {
    grow(self, threads);
    threads = GEM_MIN(threads, self->threads);
    is_in_loop = true;
    self->loop = *l;
    self->failure = first;
    self->loop_threads = threads;
    atomic_store_explicit(&self->next_task, threads, memory_order_relaxed);
    invite(self);
    run_task(l, 0, 0, first);
    for (size_t i = 1; i < threads; i++)
        if (change_duty(&self->workers[i], INVITED_WITH_TASK, INVITED))
            run_task(l, i, 0, first);
    run_later_tasks(self, 0);
    for (size_t i = 1; i < threads; i++)
        if (!change_duty(&self->workers[i], INVITED, IDLE))
            gem_bell_await(&self->finished, is_idle, &self->workers[i]);
    is_in_loop = false;
}

gem_status gem_pool_run(size_t threads, size_t count, gem_task *task, void *context) {
    const loop l = {task, context, count};
    failure first = {0};
    threads = gem_pool_threads(GEM_MIN(threads, count));
    pool *self = threads > 1 ? find_pool() : NULL;
    if (self)
        share_out(self, threads, &l, &first);
    for (size_t index = 0; !self && index < count; index++)
        run_task(&l, index, 0, &first);
    return first.status == GEM_OK ? GEM_OK : gem_fail(first.status, "%s", first.message);
}
