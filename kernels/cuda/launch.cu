#include "kernels/cuda/launch.cuh"

namespace gem {
namespace {

/* Calls `use` with the parameters of each kernel of these launches, and its number among them. */
template <typename Use>
gem_status for_each_kernel(const Kernels &kernels, const Launch *launches, size_t count, Use use) {
    for (size_t i = 0; i < 2 * count; i++) {
        Launch &launch = const_cast<Launch &>(launches[i / 2]);
        const Kernel &kernel = i % 2 ? kernels.finish : kernels.analyse;
        void *arguments[] = {&launch.batch, &launch.scratch};
        GEM_TRY(use(cudaKernelNodeParams{const_cast<void *>(kernel.function), launch.blocks,
                                         kernel.threads, i % 2 ? 0 : launch.scratch.layout.size,
                                         arguments},
                    i));
    }
    return GEM_OK;
}

} // namespace

gem_status Launcher::open(gem_launch mode, const Kernels &kernels) {
    mode_ = mode;
    kernels_ = kernels;
    if (mode != GEM_LAUNCH_DEVICE)
        return GEM_OK;
    for (Mailbox &mailbox : mailboxes_) {
        CUDA_TRY(cudaMallocHost(mailbox.launches.out(), MOST_AT_ONCE * sizeof(Launch)));
        CUDA_TRY(cudaEventCreateWithFlags(mailbox.read.out(), cudaEventDisableTiming));
    }
    return GEM_OK;
}

gem_status Launcher::start(const Launch *launches, size_t count, cudaStream_t stream) {
    return mode_ == GEM_LAUNCH_STREAM  ? from_stream(launches, count, stream)
           : mode_ == GEM_LAUNCH_GRAPH ? as_graph(launches, count, stream)
                                       : from_device(launches, count, stream);
}

gem_status Launcher::from_stream(const Launch *launches, size_t count, cudaStream_t stream) const {
    return for_each_kernel(kernels_, launches, count, [&](cudaKernelNodeParams kernel, size_t) {
        CUDA_TRY(cudaLaunchKernel(kernel.func, kernel.gridDim, kernel.blockDim, kernel.kernelParams,
                                  kernel.sharedMemBytes, stream));
        return GEM_OK;
    });
}

gem_status Launcher::as_graph(const Launch *launches, size_t count, cudaStream_t stream) {
    Chain &chain = chains_[count - 1];
    const bool is_new = !chain.executable;
    if (is_new)
        CUDA_TRY(cudaGraphCreate(chain.graph.out(), 0));
    GEM_TRY(for_each_kernel(kernels_, launches, count, [&](cudaKernelNodeParams kernel, size_t i) {
        if (is_new)
            CUDA_TRY(cudaGraphAddKernelNode(&chain.nodes[i], chain.graph,
                                            i ? &chain.nodes[i - 1] : nullptr, i ? 1 : 0, &kernel));
        else
            CUDA_TRY(cudaGraphExecKernelNodeSetParams(chain.executable, chain.nodes[i], &kernel));
        return GEM_OK;
    }));
    if (is_new)
        CUDA_TRY(cudaGraphInstantiateWithFlags(chain.executable.out(), chain.graph, 0));
    CUDA_TRY(cudaGraphLaunch(chain.executable, stream));
    return GEM_OK;
}

gem_status Launcher::from_device(const Launch *launches, size_t count, cudaStream_t stream) {
    Mailbox &mailbox = mailboxes_[next_mailbox_++ % GEM_COUNT(mailboxes_)];
    CUDA_TRY(cudaEventSynchronize(mailbox.read));
    memcpy(mailbox.launches, launches, count * sizeof *launches);
    GEM_TRY(launch_nested(mailbox.launches, count, stream));
    CUDA_TRY(cudaEventRecord(mailbox.read, stream));
    return GEM_OK;
}

} // namespace gem
