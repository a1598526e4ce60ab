#include "core/trace.h"

#include <time.h>

const char *const gem_phase_names[GEM_PHASES] = {"allocate", "upload",   "merge", "ranges",
                                                 "analyse",  "download", "free"};

#ifdef GEM_HAVE_NVTX
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static nvtxDomainHandle_t domain;

static void create_domain(void) {
    domain = nvtxDomainCreateA("gemsxr");
}

void gem_range_push(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    const nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                              .message.ascii = name};
    nvtxDomainRangePushEx(domain, &attributes);
}

void gem_range_pop(void) {
    nvtxDomainRangePop(domain);
}
#else
void gem_range_push(const char *name) {
    (void)name;
}

void gem_range_pop(void) {}
#endif

uint64_t gem_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t gem_phase_begin(gem_phase phase) {
    gem_range_push(gem_phase_names[phase]);
    return gem_now_ns();
}

void gem_phase_end(gem_phase phase, uint64_t began, gem_phase_times *times) {
    if (times)
        times->ns[phase] += gem_now_ns() - began;
    gem_range_pop();
}
