/* Makes a gem_backend of a class whose methods have the same names. They run on the
 * multiprocessors that the options give it. */
#pragma once

#include <new>
#include <optional>

#include "kernels/cuda/partition.cuh"

namespace gem {

template <typename T> struct Methods {
    struct State {
        Partition partition;
        std::optional<T> backend;
    };

    template <typename Call> static gem_status call(void *state, Call method) {
        State &self = *static_cast<State *>(state);
        return self.partition.run([&] { return method(*self.backend); });
    }
    static gem_status probe(const gem_options *options) {
        gem_device device;
        unsigned multiprocessors = options->sms;
        GEM_TRY(gem_device_describe(&device));
        return Partition().open(multiprocessors);
    }
    static gem_status open(gem_job *job, void **state) {
        Partition partition;
        GEM_TRY(partition.open(job->options.sms));
        State *self = new (std::nothrow) State{partition, std::nullopt};
        if (!(*state = self))
            return gem_fail_memory();
        self->backend.emplace(*job);
        return call(self, [](T &backend) { return backend.open(); });
    }
    static gem_status add(void *state, const gem_batch *batch, uint64_t *) {
        return call(state, [&](T &backend) { return backend.add(*batch); });
    }
    static gem_status count(void *state, const uint64_t *bins, size_t count) {
        return call(state, [&](T &backend) { return backend.count(bins, count); });
    }
    static gem_status fetch(void *state, size_t begin, size_t end) {
        return call(state, [&](T &backend) { return backend.fetch(begin, end); });
    }
    static gem_status wait(void *state, uint64_t *counters) {
        return call(state, [&](T &backend) { return backend.wait(counters); });
    }
    static gem_status acquire(void *state) {
        return call(state, [](T &backend) { return backend.acquire(); });
    }
    static void release(void *state) {
        call(state, [](T &backend) { return backend.release(), GEM_OK; });
    }
    static gem_status lend(void *state, size_t stream, size_t bytes, void **memory) {
        return call(state, [&](T &backend) { return backend.lend(stream, bytes, memory); });
    }
    static void close(void *state) {
        State *self = static_cast<State *>(state);
        self->partition.run([&] { return self->backend.reset(), GEM_OK; });
        delete self;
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
