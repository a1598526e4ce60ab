/* Private copies of the slices that threads share. Atomic counting costs as much as all the rest of
 * the analysis, and with few time bins every slice is shared. So a thread counts in a copy, and
 * adds that to the window when it moves on. */
#ifndef GEM_KERNELS_CPU_COPIES_H
#define GEM_KERNELS_CPU_COPIES_H

#include "base/util.h"
#include "base/wait.h"

enum {
    MAX_COPY_BINS = 1 << 21, /* bounds the memory; threads seldom collide in a larger slice */
    COPIES = 2,              /* a piece shares its first slice and its last */
    STRIPE_BINS = 4096,      /* locked at a time, so that threads can add side by side */
    STRIPE_LOCKS = 64
};

typedef struct shared_window {
    uint32_t *bins;
    size_t slice_bins;
    gem_lock locks[STRIPE_LOCKS];
} shared_window;

typedef struct copy {
    uint32_t *bins;    /* all zero while the copy is not in use */
    size_t begin, end; /* the window's bins that it stands for; both 0 while not in use */
} copy;

typedef struct copies {
    shared_window *window;
    copy of[COPIES];
} copies;

static gem_lock *lock_of(shared_window *window, size_t bin_in_slice) {
    return &window->locks[bin_in_slice / STRIPE_BINS % STRIPE_LOCKS];
}

static void return_copy(shared_window *window, copy *c) {
    for (size_t done = 0; c->begin + done < c->end; done += STRIPE_BINS) {
        const size_t count = GEM_MIN(STRIPE_BINS, window->slice_bins - done);
        uint32_t *from = c->bins + done, *to = window->bins + c->begin + done;
        gem_lock_take(lock_of(window, done));
#pragma omp simd
        for (size_t i = 0; i < count; i++) {
            to[i] += from[i];
            from[i] = 0;
        }
        gem_lock_release(lock_of(window, done));
    }
    c->begin = c->end = 0;
}

static void return_copies(copies *own) {
    for (int i = 0; i < COPIES; i++)
        return_copy(own->window, &own->of[i]);
}

/* This is a gem_lender. Time only moves on, so the copy of the earliest slice is the one to
 * reuse. */
static uint32_t *lend_copy(void *context, size_t bin) {
    copies *own = context;
    copy *earliest = own->of;
    for (copy *c = own->of; c < own->of + COPIES; c++) {
        if (bin >= c->begin && bin < c->end)
            return c->bins + (bin - c->begin);
        earliest = c->end < earliest->end ? c : earliest;
    }
    return_copy(own->window, earliest);
    earliest->begin = bin - bin % own->window->slice_bins;
    earliest->end = earliest->begin + own->window->slice_bins;
    return earliest->bins + (bin - earliest->begin);
}

/* Adds one to a bin. It is safe while other threads return their copies or count atomically. */
static void count_shared(shared_window *window, size_t bin) {
    gem_lock *lock = lock_of(window, bin % window->slice_bins);
    gem_lock_take(lock);
    __atomic_fetch_add(&window->bins[bin], 1, __ATOMIC_RELAXED);
    gem_lock_release(lock);
}

#endif
