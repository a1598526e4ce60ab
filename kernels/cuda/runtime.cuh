/* The project's C interfaces for CUDA files, and owners for what the CUDA runtime hands out. */
#pragma once

#include <cuda_runtime.h>
#include <string.h>

extern "C" {
#include "base/error.h"
#include "core/histogram.h"
#include "kernels/backends.h"
#include "kernels/cuda/device.h"
}

namespace gem {

gem_status check(cudaError_t error, const char *call);

#define CUDA_TRY(call) GEM_TRY(gem::check((call), #call))

/* Of the GPU in use. */
gem_status read_attribute(cudaDeviceAttr attribute, int &value);

/* Holds a handle or a pointer, and gives it back at the end. Nothing useful can be done about an
 * error from that, so it is the one kind of CUDA call whose status is dropped. */
template <typename T, typename Released, cudaError_t (*release)(Released)> class Owned {
  public:
    Owned() = default;
    Owned(const Owned &) = delete;
    Owned &operator=(const Owned &) = delete;
    ~Owned() {
        reset();
    }
    void reset() {
        if (value_)
            release(value_);
        value_ = T();
    }
    T *out() {
        reset();
        return &value_;
    }
    operator T() const {
        return value_;
    }

  private:
    T value_ = T();
};

template <typename T> using DeviceArray = Owned<T *, void *, cudaFree>;
template <typename T> using PinnedArray = Owned<T *, void *, cudaFreeHost>;
using Registration = Owned<void *, void *, cudaHostUnregister>;
using Stream = Owned<cudaStream_t, cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEvent_t, cudaEventDestroy>;

} // namespace gem
