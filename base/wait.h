/* How threads wait for each other. Most waits end within microseconds, and waking from a sleep
 * takes tens of them. So a thread first spins for a millisecond, and only then sleeps.
 *
 * All of these structs start as zeroed memory, and need no closing. */
#ifndef GEM_BASE_WAIT_H
#define GEM_BASE_WAIT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Wakes the threads that have gone to sleep on a condition. */
typedef struct gem_bell {
    atomic_uint state; /* twice the rings so far, plus 1 if a thread may sleep on it */
} gem_bell;

/* Returns once `holds` has returned true. It must read its condition from atomics. */
void gem_bell_await(gem_bell *bell, bool (*holds)(void *context), void *context);

/* Call it after changing a condition. It costs one load if no thread sleeps. */
void gem_bell_ring(gem_bell *bell);

/* Lets threads through in the order of their numbers, from 0. No number may be left out. */
typedef struct gem_turns {
    atomic_size_t current;
    gem_bell bell;
} gem_turns;

void gem_turns_await(gem_turns *turns, size_t number);
void gem_turns_pass(gem_turns *turns);

/* A mutex for stretches that are shorter than a sleep. */
typedef struct gem_lock {
    atomic_bool is_taken;
    gem_bell bell;
} gem_lock;

void gem_lock_take(gem_lock *lock);
void gem_lock_release(gem_lock *lock);

#endif
