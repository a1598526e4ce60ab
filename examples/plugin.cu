/* A plug-in for the GPU, with the pack rule of docs/rule.md. Each event finds its place among all
 * by searching the other streams. Then the thread at the start of each pack judges its clusters. */
#include <cuda_runtime.h>
#include <gemsxr_plugin.h>

typedef gem_plugin_event event;
enum { MERGE, JUDGE }; // the phases

// A row of blocks takes a stream. Of equal times, those of the lower stream go first.
__global__ void merge(const gem_plugin_stream *streams, event *merged) {
    const uint64_t index = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= streams[blockIdx.y].events)
        return;
    const event own = gem_plugin_read(&streams[blockIdx.y], index);
    uint64_t place = index;
    for (unsigned s = 0; s < gridDim.y; s++) {
        uint64_t low = 0, high = s == blockIdx.y ? 0 : streams[s].events;
        while (low < high) {
            const uint64_t middle = (low + high) / 2,
                           time = gem_plugin_read(&streams[s], middle).time;
            if (time < own.time || (time == own.time && s < blockIdx.y))
                low = middle + 1;
            else
                high = middle;
        }
        place += low;
    }
    merged[place] = own;
}

// The cluster's events are in the order of their channels.
__device__ gem_counter judge(const gem_plugin_settings &s, const event *cluster, uint64_t size,
                             uint32_t *bins) {
    if (size < s.min_size || size > s.max_size)
        return GEM_REJECTED_SIZE;
    uint64_t first = UINT64_MAX, last = 0, charge = 0, moment = 0, channels = 0;
    uint64_t on_channel = 0, peak = 0, dip = 0, valley = 0; // dip: the least since the peak
    for (const event *e = cluster; e < cluster + size; e++) {
        first = min(first, e->time);
        last = max(last, e->time);
        charge += e->charge;
        moment += uint64_t(e->charge) * e->channel;
        on_channel += e->charge;
        if (e + 1 < cluster + size && e[1].channel == e->channel)
            continue;
        valley = max(valley, min(peak, on_channel) - min(dip, on_channel));
        dip = on_channel >= peak ? on_channel : min(dip, on_channel);
        peak = max(peak, on_channel);
        on_channel = 0;
        channels++;
    }
    if (channels < size && !s.allow_repeats)
        return GEM_REJECTED_REPEAT;
    if (last - first > s.max_span)
        return GEM_REJECTED_SPAN;
    if (charge == 0 || valley > s.max_valley)
        return GEM_REJECTED_SHAPE;

    // A value below its axis wraps around, and so lies beyond it.
    const uint64_t steps = s.subdivisions, positions = steps * s.channels;
    const uint64_t slice = (first - s.time_start) / s.time_width;
    const uint64_t position =
        steps * (2 * moment + charge) / (2 * charge) - steps * s.first_channel;
    const uint64_t level = (charge - s.charge_min) / s.charge_width;
    if (first < s.time_start || slice >= s.time_bins || position >= positions ||
        level >= s.charge_bins)
        return GEM_OUT_OF_RANGE;
    atomicAdd(&bins[(slice * positions + position) * s.charge_bins + level], 1);
    return GEM_ACCEPTED;
}

// Other threads still read `merged`, so a pack is sorted by channel into `sorted`.
__global__ void __launch_bounds__(1024)
    judge_packs(const gem_plugin_settings s, const gem_plugin_work work, const event *merged,
                event *sorted) {
    __shared__ unsigned counted[GEM_OUT_OF_RANGE + 1];
    if (threadIdx.x <= GEM_OUT_OF_RANGE)
        counted[threadIdx.x] = 0;
    __syncthreads();
    const uint64_t begin = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const auto goes_on = [&](uint64_t i) {
        return i > 0 && i < work.events && merged[i].time - merged[i - 1].time <= s.max_gap;
    };
    if (begin < work.events && !goes_on(begin)) {
        uint64_t end = begin;
        do {
            uint64_t place = end;
            for (; place > begin && sorted[place - 1].channel > merged[end].channel; place--)
                sorted[place] = sorted[place - 1];
            sorted[place] = merged[end];
        } while (goes_on(++end));
        atomicAdd(&counted[GEM_PACKS], 1);
        for (uint64_t cluster = begin, next = begin; cluster < end; cluster = next) {
            while (++next < end && sorted[next].channel - sorted[next - 1].channel <= s.channel_gap)
                continue;
            atomicAdd(&counted[judge(s, sorted + cluster, next - cluster, work.bins)], 1);
        }
    }
    __syncthreads();
    if (threadIdx.x <= GEM_OUT_OF_RANGE && counted[threadIdx.x])
        atomicAdd(&work.counters[threadIdx.x], counted[threadIdx.x]);
}

static const char *message(cudaError_t error) {
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

static const char *run(const gem_plugin_work *work, void *state) {
    const cudaStream_t stream = cudaStream_t(work->cuda_stream);
    const unsigned block = unsigned(work->axes[0]), blocks = unsigned(work->events / block + 1);
    event *merged = static_cast<event *>(state), *sorted = merged + work->events;
    merge<<<dim3(blocks, unsigned(work->stream_count)), block, 0, stream>>>(work->device_streams,
                                                                            merged);
    work->begin_phase(work, JUDGE);
    judge_packs<<<blocks, block, 0, stream>>>(*work->settings, *work, merged, sorted);
    return message(cudaGetLastError());
}

static const char *allocate(const gem_plugin_work *work, void **state) {
    return message(cudaMalloc(state, 2 * work->events * sizeof(event)));
}

static void release(void *state) {
    cudaFree(state);
}

static const gem_plugin_axis axes[] = {{"block", 128, 32, 1024}, {}};
static const char *const phases[] = {"merge", "judge", nullptr};

const gem_plugin gemsxr_plugin = {GEM_PLUGIN_VERSION, "mine-gpu", GEM_PLUGIN_GPU, axes, phases,
                                  allocate,           run,        release};
