#include "kernels/cuda/partition.cuh"

#include <mutex>
#include <new>

namespace gem {

#if CUDART_VERSION >= 12050
namespace {

/* The driver's functions are looked up, so that the program starts on a host that has no driver. */
template <typename Function, typename... Arguments>
gem_status call_driver(const char *name, Arguments... arguments) {
    void *function = nullptr;
    if (check(cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault),
              name) != GEM_OK)
        return gem_fail(GEM_UNAVAILABLE, "sms needs a driver as new as this build's CUDA: %s",
                        gem_error_message());
    const CUresult result =
        function ? reinterpret_cast<Function *>(function)(arguments...) : CUDA_ERROR_NOT_SUPPORTED;
    return result == CUDA_SUCCESS
               ? GEM_OK
               : gem_fail(GEM_UNAVAILABLE, "sms: the driver cannot divide this GPU: error %d in %s",
                          int(result), name);
}
#define DRIVER_TRY(name, ...) GEM_TRY(call_driver<decltype(name)>(#name, __VA_ARGS__))

gem_status create_context(int device, unsigned multiprocessors, CUcontext &context) {
    CUdevResource all = {}, part = {};
    CUdevResourceDesc description;
    CUgreenCtx green;
    unsigned parts = 1;
    DRIVER_TRY(cuDeviceGetDevResource, device, &all, CU_DEV_RESOURCE_TYPE_SM);
    DRIVER_TRY(cuDevSmResourceSplitByCount, &part, &parts, &all, nullptr, 0u, multiprocessors);
    if (part.sm.smCount != multiprocessors)
        return gem_fail(
            GEM_UNAVAILABLE,
            "sms: this GPU cannot set %u multiprocessors apart; the next that it can is %u",
            multiprocessors, parts ? part.sm.smCount : all.sm.smCount);
    DRIVER_TRY(cuDevResourceGenerateDesc, &description, &part, 1u);
    DRIVER_TRY(cuGreenCtxCreate, &green, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
    DRIVER_TRY(cuCtxFromGreenCtx, &context, green);
    return GEM_OK;
}

/* Each is made once, and left to the end of the process. */
gem_status find_context(unsigned multiprocessors, CUcontext &context) {
    static std::mutex mutex;
    static const struct Known {
        int device;
        unsigned multiprocessors;
        CUcontext context;
        const Known *next;
    } * newest;
    int device;
    CUDA_TRY(cudaGetDevice(&device));
    const std::lock_guard<std::mutex> lock(mutex);
    for (const Known *known = newest; known; known = known->next)
        if (known->device == device && known->multiprocessors == multiprocessors) {
            context = known->context;
            return GEM_OK;
        }
    GEM_TRY(create_context(device, multiprocessors, context));
    const Known *added = new (std::nothrow) Known{device, multiprocessors, context, newest};
    if (!added)
        return gem_fail_memory();
    newest = added;
    return GEM_OK;
}

} // namespace

gem_status Partition::enter() const {
    DRIVER_TRY(cuCtxPushCurrent, context_);
    return GEM_OK;
}

gem_status Partition::leave() const {
    CUcontext left;
    DRIVER_TRY(cuCtxPopCurrent, &left);
    return GEM_OK;
}
#else
static gem_status refuse() {
    return gem_fail(GEM_UNAVAILABLE, "sms: dividing a GPU needs a build with CUDA 12.5 or later");
}

static gem_status find_context(unsigned, CUcontext &) {
    return refuse();
}

gem_status Partition::enter() const {
    return refuse();
}

gem_status Partition::leave() const {
    return refuse();
}
#endif

gem_status Partition::open(unsigned &multiprocessors) {
    int all;
    GEM_TRY(read_attribute(cudaDevAttrMultiProcessorCount, all));
    if (multiprocessors > unsigned(all))
        return gem_fail(GEM_UNAVAILABLE, "sms: this GPU has %d multiprocessors, not %u", all,
                        multiprocessors);
    multiprocessors = multiprocessors ? multiprocessors : all;
    return multiprocessors == unsigned(all) ? GEM_OK : find_context(multiprocessors, context_);
}

} // namespace gem
