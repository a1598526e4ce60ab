/* The calling thread offers a loop's tasks in one atomic word, and each thread claims them from
 * there, one at a time. A loop cannot end while a claimed task is unfinished. So a worker reads
 * what the loop is only after a claim, and one that comes too late touches nothing. */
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

/* An offer has the loop's number of threads in its upper bits, and its unclaimed tasks below. */
enum { COUNT_BITS = 48, LINE_BYTES = 64 };
static const uint64_t count_mask = ((uint64_t)1 << COUNT_BITS) - 1;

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
    struct pool *pool;
    pthread_t thread;
    unsigned number;
    gem_bell offered;
} worker;

typedef struct pool {
    _Alignas(LINE_BYTES) _Atomic uint64_t offer;
    loop loop;
    failure *failure;
    atomic_bool is_closing;
    _Alignas(LINE_BYTES) atomic_size_t unfinished;
    gem_bell finished;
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

static bool is_open_to(uint64_t offer, unsigned number) {
    return offer & count_mask && number < offer >> COUNT_BITS;
}

/* Claims tasks while there are any. `done` are those that this thread has run already. */
static void take_part(pool *self, unsigned number, size_t done) {
    for (uint64_t offer = self->offer; is_open_to(offer, number);)
        if (atomic_compare_exchange_weak(&self->offer, &offer, offer - 1)) {
            run_task(&self->loop, self->loop.count - (offer & count_mask), number, self->failure);
            done++;
            offer = self->offer;
        }
    if (done && atomic_fetch_sub(&self->unfinished, done) == done)
        gem_bell_ring(&self->finished);
}

static bool is_needed(void *context) {
    const worker *own = context;
    return is_open_to(own->pool->offer, own->number) || own->pool->is_closing;
}

static void *work(void *context) {
    worker *own = context;
    is_in_loop = true;
    while (!own->pool->is_closing) {
        gem_bell_await(&own->offered, is_needed, own);
        take_part(own->pool, own->number, 0);
    }
    return NULL;
}

/* ---- The life of a pool ---- */

static pthread_key_t own_pool;
static int setup_error;

static void end_workers(pool *self) {
    self->is_closing = true;
    for (unsigned i = 1; i < self->threads; i++)
        gem_bell_ring(&self->workers[i].offered);
    for (unsigned i = 1; i < self->threads; i++)
        pthread_join(self->workers[i].thread, NULL);
    self->threads = 1;
    self->is_closing = false;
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
    memset(self, 0, sizeof *self);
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

static bool has_finished(void *context) {
    const pool *self = context;
    return !self->unfinished;
}

static void share_out(pool *self, size_t threads, const loop *l, failure *first) {
    grow(self, threads);
    threads = GEM_MIN(threads, self->threads);
    is_in_loop = true;
    self->loop = *l;
    self->failure = first;
    self->unfinished = l->count;
    self->offer = (uint64_t)threads << COUNT_BITS | (l->count - 1);
    for (size_t i = 1; i < threads; i++)
        gem_bell_ring(&self->workers[i].offered);
    run_task(l, 0, 0, first);
    take_part(self, 0, 1);
    gem_bell_await(&self->finished, has_finished, self);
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
