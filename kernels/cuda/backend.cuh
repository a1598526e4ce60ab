/* Makes a gem_backend of a class whose methods have the same names. */
#pragma once

#include <new>

#include "kernels/cuda/runtime.cuh"

namespace gem {

template <typename T> struct Methods {
    static T &self(void *state) {
        return *static_cast<T *>(state);
    }
    static gem_status probe(const gem_options *) {
        gem_device device;
        return gem_device_describe(&device);
    }
    static gem_status open(gem_job *job, void **state) {
        *state = new (std::nothrow) T(*job);
        return *state ? self(*state).open() : gem_fail_memory();
    }
    static gem_status add(void *state, const gem_batch *batch, uint64_t *) {
        return self(state).add(*batch);
    }
    static gem_status count(void *state, const uint64_t *bins, size_t count) {
        return self(state).count(bins, count);
    }
    static gem_status fetch(void *state, size_t begin, size_t end) {
        return self(state).fetch(begin, end);
    }
    static gem_status wait(void *state, uint64_t *counters) {
        return self(state).wait(counters);
    }
    static gem_status acquire(void *state) {
        return self(state).acquire();
    }
    static void release(void *state) {
        self(state).release();
    }
    static gem_status lend(void *state, size_t stream, size_t bytes, void **memory) {
        return self(state).lend(stream, bytes, memory);
    }
    static void close(void *state) {
        delete &self(state);
    }
};

template <typename T, bool RUNS_LIVE = false>
constexpr gem_backend backend_of(const char *name, const char *summary, unsigned uses,
                                 bool runs_local = false, bool runs_planes = false) {
    using M = Methods<T>;
    gem_backend backend = {name,        summary,    uses,       false,   RUNS_LIVE, runs_local,
                           runs_planes, M::probe,   M::open,    M::add,  M::count,  M::fetch,
                           M::wait,     M::acquire, M::release, M::close};
    if constexpr (RUNS_LIVE)
        backend.lend = M::lend;
    return backend;
}

} // namespace gem
