#include "live/queue.h"

#include <time.h>

#include "live/socket.h"

void gem_items_append(gem_items *items, gem_item *item) {
    item->next = NULL;
    *(items->first ? &items->last->next : &items->first) = item;
    items->last = item;
}

void *gem_items_pop(gem_items *items) {
    gem_item *item = items->first;
    if (item)
        items->first = item->next;
    return item;
}

void gem_queue_init(gem_queue *queue, size_t limit) {
    *queue = (gem_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .has_news = PTHREAD_COND_INITIALIZER,
                         .has_room = PTHREAD_COND_INITIALIZER,
                         .limit = limit};
}

/* It may return early. */
static void wait_for(gem_queue *queue, pthread_cond_t *condition, uint64_t wait_ns) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    wait_ns += (uint64_t)until.tv_nsec;
    until.tv_sec += (time_t)(wait_ns / GEM_NS_PER_S);
    until.tv_nsec = (long)(wait_ns % GEM_NS_PER_S);
    pthread_cond_clockwait(condition, &queue->lock, CLOCK_MONOTONIC, &until);
}

bool gem_queue_await_room(gem_queue *queue, uint64_t wait_ns) {
    pthread_mutex_lock(&queue->lock);
    if (queue->bytes >= queue->limit && wait_ns)
        wait_for(queue, &queue->has_room, wait_ns);
    const bool has_room = queue->bytes < queue->limit;
    pthread_mutex_unlock(&queue->lock);
    return has_room;
}

void gem_queue_put(gem_queue *queue, gem_item *item) {
    pthread_mutex_lock(&queue->lock);
    gem_items_append(&queue->items, item);
    queue->bytes += item->bytes;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_news);
}

void gem_queue_end(gem_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->has_ended = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_news);
}

gem_delivery gem_queue_take(gem_queue *queue, uint64_t wait_ns) {
    pthread_mutex_lock(&queue->lock);
    if (!queue->items.first && !queue->has_ended && wait_ns)
        wait_for(queue, &queue->has_news, wait_ns);
    const gem_delivery delivery = {queue->items, queue->bytes >= queue->limit, queue->has_ended};
    queue->items = (gem_items){0};
    pthread_mutex_unlock(&queue->lock);
    return delivery;
}

void gem_queue_release(gem_queue *queue, const gem_item *item) {
    pthread_mutex_lock(&queue->lock);
    queue->bytes -= item->bytes;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->has_room);
}

size_t gem_queue_bytes(gem_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    const size_t bytes = queue->bytes;
    pthread_mutex_unlock(&queue->lock);
    return bytes;
}
