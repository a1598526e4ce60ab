/* The option `launch`: three ways to start the two kernels of each batch. */
#pragma once

#include "kernels/cuda/scratch.cuh"

namespace gem {

struct Launch {
    Batch batch;
    Scratch scratch;
    uint32_t blocks;
};

/* A kernel as the host launches it. */
struct Kernel {
    const void *function;
    uint32_t threads;
};

struct Kernels {
    Kernel analyse, finish;
};

class Launcher {
  public:
    /* A graph or a device launch can start this many batches with one call. */
    static constexpr size_t MOST_AT_ONCE = 32;

    gem_status open(gem_launch mode, const Kernels &kernels);
    gem_status start(const Launch *launches, size_t count, cudaStream_t stream);

  private:
    /* A chain of kernel nodes for some number of batches, whose arguments change with each use. */
    struct Chain {
        Owned<cudaGraph_t, cudaGraph_t, cudaGraphDestroy> graph;
        Owned<cudaGraphExec_t, cudaGraphExec_t, cudaGraphExecDestroy> executable;
        cudaGraphNode_t nodes[2 * MOST_AT_ONCE];
    };

    /* Launches that wait in host memory. Once the CUDA event has passed, the GPU has read them. */
    struct Mailbox {
        PinnedArray<Launch> launches;
        Event read;
    };

    gem_status from_stream(const Launch *launches, size_t count, cudaStream_t stream) const;
    gem_status as_graph(const Launch *launches, size_t count, cudaStream_t stream);
    gem_status from_device(const Launch *launches, size_t count, cudaStream_t stream);

    gem_launch mode_;
    Kernels kernels_;
    Chain chains_[MOST_AT_ONCE];
    Mailbox mailboxes_[4];
    size_t next_mailbox_ = 0;
};

/* These are in nested.cu, which has its own copy of the kernels and a kernel that launches them. A
 * launch that fails leaves its error in the faults. */
Kernels nested_kernels(gem_record record);
gem_status launch_nested(const Launch *launches, size_t count, cudaStream_t stream);

} // namespace gem
