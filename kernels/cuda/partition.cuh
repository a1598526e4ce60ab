/* Some of the GPU's multiprocessors, to which a back end can be confined. CUDA calls that a green
 * context. Memory, caches and the link stay those of the whole card. */
#pragma once

#include <cuda.h>

#include "kernels/cuda/runtime.cuh"

namespace gem {

class Partition {
  public:
    /* 0 stands for all of them, and becomes their number. */
    gem_status open(unsigned &multiprocessors);

    /* Has all the CUDA calls of `work` go to the partition. */
    template <typename Work> gem_status run(Work work) const {
        if (!context_)
            return work();
        GEM_TRY(enter());
        const gem_status status = work(), left = leave();
        return status == GEM_OK ? left : status;
    }

  private:
    gem_status enter() const;
    gem_status leave() const;

    CUcontext context_ = nullptr; // null for the whole card
};

} // namespace gem
