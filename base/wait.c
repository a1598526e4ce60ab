#include "base/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/trace.h"

enum { SPIN_NS = 1000000, YIELD_EVERY_NS = 10000, MAY_SLEEP = 1 };

static void relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* The yields matter when there are more threads than cores: the awaited one may need this core. */
static bool spin(bool (*holds)(void *), void *context) {
    const uint64_t began = gem_now_ns();
    for (uint64_t now = began, yielded = began; now - began < SPIN_NS; now = gem_now_ns()) {
        if (holds(context))
            return true;
        if (now - yielded < YIELD_EVERY_NS) {
            relax();
        } else {
            sched_yield();
            yielded = gem_now_ns();
        }
    }
    return false;
}

/* A thread that was woken in vain spins again, since more work is likely to follow. */
void gem_bell_await(gem_bell *bell, bool (*holds)(void *context), void *context) {
    while (!holds(context) && !spin(holds, context)) {
        const unsigned state = atomic_fetch_or(&bell->state, MAY_SLEEP) | MAY_SLEEP;
        if (holds(context))
            return;
        /* The kernel returns at once if the bell has rung since. */
        syscall(SYS_futex, &bell->state, FUTEX_WAIT_PRIVATE, state, NULL, NULL, 0);
    }
}

/* If the exchange fails, another thread has rung since, and that does as well. */
void gem_bell_ring(gem_bell *bell) {
    unsigned state = bell->state;
    if (state & MAY_SLEEP && atomic_compare_exchange_strong(&bell->state, &state, state + 1))
        syscall(SYS_futex, &bell->state, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

typedef struct ticket {
    gem_turns *turns;
    size_t number;
} ticket;

static bool is_due(void *context) {
    const ticket *own = context;
    return own->turns->current == own->number;
}

void gem_turns_await(gem_turns *turns, size_t number) {
    gem_bell_await(&turns->bell, is_due, &(ticket){turns, number});
}

void gem_turns_pass(gem_turns *turns) {
    turns->current++;
    gem_bell_ring(&turns->bell);
}

static bool try_to_take(void *context) {
    gem_lock *lock = context;
    return !lock->is_taken && !atomic_exchange(&lock->is_taken, true);
}

void gem_lock_take(gem_lock *lock) {
    gem_bell_await(&lock->bell, try_to_take, lock);
}

void gem_lock_release(gem_lock *lock) {
    lock->is_taken = false;
    gem_bell_ring(&lock->bell);
}
