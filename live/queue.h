/* A queue from one thread to another, whose items count against a limit in bytes until the taker
 * is done with them. */
#ifndef GEM_LIVE_QUEUE_H
#define GEM_LIVE_QUEUE_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The first member of whatever is queued. */
typedef struct gem_item {
    struct gem_item *next;
    size_t bytes;
} gem_item;

/* Items in order, for one thread. It starts zeroed. */
typedef struct gem_items {
    gem_item *first, *last;
} gem_items;

void gem_items_append(gem_items *items, gem_item *item);

/* Gives NULL if there is none. */
void *gem_items_pop(gem_items *items);

typedef struct gem_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_news, has_room;
    gem_items items;
    size_t bytes, limit;
    bool has_ended;
} gem_queue;

/* What a queue held, and how it stood at that moment. */
typedef struct gem_delivery {
    gem_items items;
    bool is_full, has_ended;
} gem_delivery;

void gem_queue_init(gem_queue *queue, size_t limit);

/* Whether the queue is below its limit, or gets there within `wait_ns`. One item may then take it
 * above the limit. */
bool gem_queue_await_room(gem_queue *queue, uint64_t wait_ns);

void gem_queue_put(gem_queue *queue, gem_item *item);

/* Says that no item will follow. */
void gem_queue_end(gem_queue *queue);

/* Takes all items, waiting this long for one or for the end. */
gem_delivery gem_queue_take(gem_queue *queue, uint64_t wait_ns);

/* Gives back the room of an item that was taken. */
void gem_queue_release(gem_queue *queue, const gem_item *item);

size_t gem_queue_bytes(gem_queue *queue);

#endif
