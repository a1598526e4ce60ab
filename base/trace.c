#include "base/trace.h"

#include <stdio.h>
#include <time.h>

const char *const gem_phase_names[GEM_PHASES] = {"allocate", "upload",   "merge", "ranges",
                                                 "analyse",  "download", "free"};

#ifdef GEM_HAVE_NVTX
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

static nvtxDomainHandle_t domain;

static void create_domain(void) {
    domain = nvtxDomainCreateA("gemsxr");
}

static void nvtx_name_thread(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    nvtxNameOsThreadA((uint32_t)gettid(), name);
}

static void nvtx_push(const char *name) {
    const nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                              .message.ascii = name};
    nvtxDomainRangePushEx(domain, &attributes);
}

#define nvtx_pop() nvtxDomainRangePop(domain)
#else
#define nvtx_name_thread(name) ((void)0)
#define nvtx_push(name) ((void)0)
#define nvtx_pop() ((void)0)
#endif

enum { MAX_DEPTH = 8 }; /* sample, chunk, phase and piece are as deep as ranges go */

static gem_trace_listener *listening;
static _Thread_local struct {
    char name[24];
    size_t depth;
    struct {
        const char *name;
        uint64_t begin;
    } open[MAX_DEPTH];
} thread;

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t gem_now_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t gem_cpu_now_ns(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void gem_trace_listen(gem_trace_listener *listener) {
    listening = listener;
}

void gem_trace_name_worker(int number) {
    if (thread.name[0])
        return;
    snprintf(thread.name, sizeof thread.name, number ? "worker %d" : "main", number);
    nvtx_name_thread(thread.name);
}

void gem_range_push(const char *name) {
    gem_trace_name_worker(0);
    nvtx_push(name);
    thread.open[thread.depth].name = name;
    thread.open[thread.depth++].begin = gem_now_ns();
}

void gem_range_pop(void) {
    nvtx_pop();
    thread.depth--;
    if (listening)
        listening(thread.open[thread.depth].name, thread.name, thread.open[thread.depth].begin,
                  gem_now_ns());
}

static void add_interval(gem_interval interval, gem_phase_times *times) {
    if (!times)
        return;
    times->ns[interval.phase] += interval.end - interval.begin;
    if (times->intervals < GEM_MAX_INTERVALS)
        times->interval[times->intervals] = interval;
    times->intervals++;
}

void gem_phase_begin(gem_phase phase) {
    gem_range_push(gem_phase_names[phase]);
}

void gem_phase_end(gem_phase phase, gem_phase_times *times) {
    add_interval((gem_interval){phase, thread.open[thread.depth - 1].begin, gem_now_ns()}, times);
    gem_range_pop();
}

void gem_phase_record(gem_interval interval, const char *lane, gem_phase_times *times) {
    add_interval(interval, times);
    if (listening)
        listening(gem_phase_name(interval.phase, times ? times->own_names : NULL), lane,
                  interval.begin, interval.end);
}
