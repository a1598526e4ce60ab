/* The local rule, assembled from CUB and a union-find in device memory.
 *
 *   1. DeviceRadixSort orders the merged events by channel. It is stable, so each channel's events
 *      stay in time order.
 *   2. DeviceScan links the events that follow each other closely on one channel.
 *   3. A thread for each event searches the neighbouring channels, and unites what it finds.
 *   4. DeviceRadixSort groups the events by their root, and DeviceSelect finds where groups start.
 *   5. A thread for each cluster measures and judges it.
 *
 * No thread walks a cluster that is too large to pass, so a hot pad costs no more than others. */
#include "kernels/baselines/cuda_cub_local.cuh"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

namespace gem {
namespace {

/* The first index from `low` on for which `is_before` fails, or else `high`. */
template <typename Test> __device__ uint32_t search(uint32_t low, uint32_t high, Test is_before) {
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (is_before(middle))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

__global__ void list_channels(const Decoded *events, uint32_t count, uint32_t *channels) {
    if (thread_number() < count)
        channels[thread_number()] = events[thread_number()].channel;
}

__global__ void find_channel_starts(const uint32_t *channels, uint32_t count, uint32_t highest,
                                    uint32_t *starts) {
    const size_t channel = thread_number();
    if (channel <= highest + 1)
        starts[channel] = search(0, count, [&](uint32_t i) { return channels[i] < channel; });
}

/* An event that is linked to the one before it on its channel gets 0, and any other its own index.
 * The running maximum of these is the first event of each such chain. */
__global__ void mark_chains(gem_linking linking, const Decoded *events, uint32_t count,
                            uint32_t *parents) {
    if (thread_number() >= count)
        return;
    const uint32_t i = uint32_t(thread_number());
    const bool follows = i > 0 && events[i - 1].channel == events[i].channel &&
                         gem_linking_joins(&linking, events[i - 1].time, events[i].time);
    parents[i] = follows ? 0 : i;
}

struct Larger {
    __device__ uint32_t operator()(uint32_t a, uint32_t b) const {
        return max(a, b);
    }
};

/* Shortens the path as it goes. Threads may race in that, since each writes only an ancestor, and
 * never to a root. */
__device__ uint32_t find_root(volatile uint32_t *parents, uint32_t i) {
    for (uint32_t parent = parents[i]; parent != i;) {
        const uint32_t grandparent = parents[parent];
        if (grandparent != parent)
            parents[i] = grandparent;
        i = parent;
        parent = grandparent;
    }
    return i;
}

/* The higher root goes under the lower one, unless another thread has just moved it. */
__device__ void unite(uint32_t *parents, uint32_t a, uint32_t b) {
    for (;;) {
        a = find_root(parents, a);
        b = find_root(parents, b);
        const uint32_t lower = min(a, b), higher = max(a, b);
        if (a == b || atomicCAS(&parents[higher], higher, lower) == higher)
            return;
    }
}

/* An event looks only at lower channels, since the higher ones look at it. On each it takes the
 * nearest event on either side in time, to which any others within reach are chained. */
__global__ void __launch_bounds__(1024)
    link_neighbours(gem_linking linking, gem_readout readout, const Decoded *events, uint32_t count,
                    const uint32_t *channel_starts, uint32_t *parents) {
    if (thread_number() >= count)
        return;
    const uint32_t i = uint32_t(thread_number()), gap = readout.channel_gap;
    const Decoded own = events[i];
    const gem_place at = gem_readout_place(&readout, own.channel);
    for (uint32_t y = at.y - min(at.y, gap); y <= at.y; y++) {
        const uint32_t row = y * readout.columns, left = at.x - min(at.x, gap);
        const uint32_t beyond = y < at.y ? min(at.x + gap + 1, readout.columns) : at.x;
        const uint32_t stop = channel_starts[row + beyond];
        for (uint32_t begin = channel_starts[row + left], end; begin < stop; begin = end) {
            const uint32_t channel = events[begin].channel;
            end = channel_starts[channel + 1];
            if (!gem_readout_are_neighbours(&readout, at, {channel - row, y}))
                continue;
            const uint32_t later =
                search(begin, end, [&](uint32_t j) { return events[j].time <= own.time; });
            if (later > begin && gem_linking_joins(&linking, events[later - 1].time, own.time))
                unite(parents, i, later - 1);
            if (later < end && gem_linking_joins(&linking, own.time, events[later].time))
                unite(parents, i, later);
        }
    }
}

/* An event's label is its root. A cluster reaches out of the batch if any of its events does. */
__global__ void label_events(gem_linking linking, gem_surroundings around, const Decoded *events,
                             uint32_t count, uint32_t *parents, uint32_t *labels, uint32_t *members,
                             uint8_t *reaches_out) {
    if (thread_number() >= count)
        return;
    const uint32_t i = uint32_t(thread_number()), label = find_root(parents, i);
    labels[i] = label;
    members[i] = i;
    if (gem_linking_reaches_out(&linking, &around, events[i].time, events[i].time))
        reaches_out[label] = true;
}

struct StartsCluster {
    const uint32_t *labels;

    __device__ bool operator()(uint32_t index) const {
        return index == 0 || labels[index - 1] != labels[index];
    }
};

/* Events in order of their labels, and within a label in order of channel. */
struct Groups {
    const Decoded *events;
    const uint32_t *labels, *members;
    const uint8_t *reaches_out; // by label

    __device__ Decoded operator[](uint32_t index) const {
        return events[members[index]];
    }
    __device__ bool is_left_over(uint32_t index) const {
        return reaches_out[labels[index]];
    }
};

/* The valley of the charge summed by column or by row. Each pass takes the lowest line left. */
__device__ uint32_t valley_of_lines(const gem_readout &readout, const Groups &groups,
                                    uint32_t begin, uint32_t end, bool by_row, uint32_t lowest) {
    gem_cluster sums = gem_cluster_at(0);
    for (uint32_t line = lowest; line != UINT32_MAX;) {
        uint32_t charge = 0, next_line = UINT32_MAX;
        for (uint32_t i = begin; i < end; i++) {
            const Decoded event = groups[i];
            const gem_place at = gem_readout_place(&readout, event.channel);
            const uint32_t own = by_row ? at.y : at.x;
            charge += own == line ? event.charge : 0;
            next_line = own > line ? min(next_line, own) : next_line;
        }
        gem_cluster_add(&sums, 0, 1, charge);
        line = next_line;
    }
    return sums.valley;
}

__device__ gem_cluster measure(const gem_readout &readout, const Groups &groups, uint32_t begin,
                               uint32_t end) {
    gem_cluster cluster = gem_cluster_at(groups[begin].channel);
    uint64_t first = UINT64_MAX, last = 0;
    gem_place low = {UINT32_MAX, UINT32_MAX}, high = {0, 0};
    for (uint32_t i = begin, previous = UINT32_MAX; i < end; i++) {
        const Decoded event = groups[i];
        const gem_place at = gem_readout_place(&readout, event.channel);
        const uint32_t centre = readout.layout == GEM_HEXAGONAL ? 1 + at.y % 2 * 2 : 2;
        const uint32_t arm = readout.layout == GEM_ROW ? at.x - cluster.channel : 4 * at.x + centre;
        cluster.fired_channels += event.channel != previous;
        previous = event.channel;
        cluster.charge += event.charge;
        cluster.moment += uint64_t(event.charge) * arm;
        cluster.moment_y += uint64_t(event.charge) * (4 * at.y + 2);
        first = min(first, event.time);
        last = max(last, event.time);
        low = {min(low.x, at.x), min(low.y, at.y)};
        high = {max(high.x, at.x), max(high.y, at.y)};
    }
    cluster.size = end - begin;
    cluster.time = first;
    cluster.span = last - first;
    // A valley takes three lines.
    if (high.x - low.x >= 2)
        cluster.valley = valley_of_lines(readout, groups, begin, end, false, low.x);
    if (high.y - low.y >= 2)
        cluster.valley =
            max(cluster.valley, valley_of_lines(readout, groups, begin, end, true, low.y));
    return cluster;
}

/* The number of clusters stays on the device, so the grid is a guess, and strides. */
__global__ void __launch_bounds__(1024)
    judge_clusters(const __grid_constant__ Batch batch, Groups groups, const uint32_t *starts,
                   const uint32_t *cluster_count) {
    __shared__ BlockCounters counters;
    counters.clear();
    const uint32_t clusters = *cluster_count;
    for (size_t c = thread_number(); c < clusters; c += size_t(gridDim.x) * blockDim.x) {
        const uint32_t begin = starts[c], end = c + 1 < clusters ? starts[c + 1] : batch.events;
        if (groups.is_left_over(begin))
            continue;
        const gem_counter outcome =
            end - begin > batch.rule.cuts.max_size
                ? GEM_REJECTED_SIZE
                : judge_and_bin(batch, measure(batch.rule.readout, groups, begin, end));
        atomicAdd(&counters.of[outcome], 1);
    }
    counters.flush(batch.totals);
}

__global__ void gather_leftovers(Groups groups, uint32_t count, Decoded *leftovers,
                                 uint32_t *gathered) {
    if (thread_number() < count && groups.is_left_over(uint32_t(thread_number())))
        leftovers[atomicAdd(gathered, 1)] = groups[uint32_t(thread_number())];
}

/* How many bits a radix sort must look at for keys up to this one. */
int bits_for(uint32_t highest) {
    return 32 - __builtin_clz(highest | 1);
}

using Words = cub::DoubleBuffer<uint32_t>;

cudaError_t find_highest(void *scratch, size_t &bytes, const uint32_t *values, uint32_t count,
                         uint32_t *highest, cudaStream_t stream) {
    return cub::DeviceReduce::Max(scratch, bytes, values, highest, count, stream);
}

template <typename Value>
cudaError_t sort_pairs(void *scratch, size_t &bytes, Words &keys, cub::DoubleBuffer<Value> &values,
                       uint32_t count, uint32_t highest, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0,
                                           bits_for(highest), stream);
}

cudaError_t scan_maxima(void *scratch, size_t &bytes, uint32_t *values, uint32_t count,
                        cudaStream_t stream) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, values, values, Larger{}, count, stream);
}

cudaError_t select_starts(void *scratch, size_t &bytes, const uint32_t *labels, uint32_t count,
                          uint32_t *starts, uint32_t *selected, cudaStream_t stream) {
    return cub::DeviceSelect::If(scratch, bytes, thrust::counting_iterator<uint32_t>(0), starts,
                                 selected, count, StartsCluster{labels}, stream);
}

} // namespace

gem_status CubLinker::acquire(uint32_t events) {
    size_t needs[5];
    Words no_keys, no_values;
    cub::DoubleBuffer<Decoded> no_events;
    CUDA_TRY(find_highest(nullptr, needs[0], nullptr, events, nullptr, nullptr));
    CUDA_TRY(sort_pairs(nullptr, needs[1], no_keys, no_events, events, UINT32_MAX, nullptr));
    CUDA_TRY(scan_maxima(nullptr, needs[2], nullptr, events, nullptr));
    CUDA_TRY(sort_pairs(nullptr, needs[3], no_keys, no_values, events, UINT32_MAX, nullptr));
    CUDA_TRY(select_starts(nullptr, needs[4], nullptr, events, nullptr, nullptr, nullptr));
    for (const size_t bytes : needs)
        scratch_bytes_ = GEM_MAX(scratch_bytes_, bytes);
    CUDA_TRY(cudaMalloc(scratch_.out(), scratch_bytes_));
    CUDA_TRY(cudaMalloc(reaches_out_.out(), events));
    for (DeviceArray<uint32_t> *array :
         {&keys_[0], &keys_[1], &values_[0], &values_[1], &parents_, &cluster_starts_})
        CUDA_TRY(cudaMalloc(array->out(), size_t(events) * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(channel_starts_.out(), (size_t(channels_) + 1) * sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(cluster_count_.out(), sizeof(uint32_t)));
    CUDA_TRY(cudaMalloc(number_.out(), sizeof(uint32_t)));
    return GEM_OK;
}

void CubLinker::release() {
    scratch_.reset();
    reaches_out_.reset();
    for (DeviceArray<uint32_t> *array :
         {&keys_[0], &keys_[1], &values_[0], &values_[1], &parents_, &cluster_starts_,
          &channel_starts_, &cluster_count_, &number_})
        array->reset();
}

gem_status CubLinker::read_number(uint32_t &number, cudaStream_t stream) const {
    CUDA_TRY(cudaMemcpyAsync(&number, number_, sizeof number, cudaMemcpyDeviceToHost, stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    return GEM_OK;
}

/* Wide records could name far more channels than most detectors have, so waiting to learn the
 * highest one often saves a pass of the sort. */
gem_status CubLinker::sort_by_channel(uint32_t count, Decoded *&events, Decoded *&spare,
                                      cudaStream_t stream) {
    Words channels(keys_[0], keys_[1]);
    cub::DoubleBuffer<Decoded> sorted(events, spare);
    uint32_t highest;
    list_channels<<<blocks_for(count, block_), block_, 0, stream>>>(events, count,
                                                                    channels.Current());
    CUDA_TRY(cudaGetLastError());
    CUDA_TRY(find_highest(scratch_, scratch_bytes_, channels.Current(), count, number_, stream));
    GEM_TRY(read_number(highest, stream));
    CUDA_TRY(sort_pairs(scratch_, scratch_bytes_, channels, sorted, count, highest, stream));
    events = sorted.Current();
    spare = sorted.Alternate();
    find_channel_starts<<<blocks_for(highest + 2, block_), block_, 0, stream>>>(
        channels.Current(), count, highest, channel_starts_);
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

gem_status CubLinker::link(const Batch &batch, const Decoded *events, cudaStream_t stream) {
    const unsigned grid = blocks_for(batch.events, block_);
    mark_chains<<<grid, block_, 0, stream>>>(batch.rule.linking, events, batch.events, parents_);
    CUDA_TRY(cudaGetLastError());
    CUDA_TRY(scan_maxima(scratch_, scratch_bytes_, parents_, batch.events, stream));
    link_neighbours<<<grid, block_, 0, stream>>>(batch.rule.linking, batch.rule.readout, events,
                                                 batch.events, channel_starts_, parents_);
    CUDA_TRY(cudaGetLastError());
    return GEM_OK;
}

gem_status CubLinker::group(const Batch &batch, const gem_surroundings &around,
                            const Decoded *events, cudaStream_t stream) {
    const uint32_t count = batch.events;
    Words labels(keys_[0], keys_[1]), members(values_[0], values_[1]);
    CUDA_TRY(cudaMemsetAsync(reaches_out_, 0, count, stream));
    label_events<<<blocks_for(count, block_), block_, 0, stream>>>(
        batch.rule.linking, around, events, count, parents_, labels.Current(), members.Current(),
        reaches_out_);
    CUDA_TRY(cudaGetLastError());
    CUDA_TRY(sort_pairs(scratch_, scratch_bytes_, labels, members, count, count - 1, stream));
    labels_ = labels.Current();
    members_ = members.Current();
    CUDA_TRY(select_starts(scratch_, scratch_bytes_, labels_, count, cluster_starts_,
                           cluster_count_, stream));
    return GEM_OK;
}

gem_status CubLinker::find_clusters(const Batch &batch, const gem_surroundings &around,
                                    Decoded *&events, Decoded *&spare, cudaStream_t stream) {
    GEM_TRY(sort_by_channel(batch.events, events, spare, stream));
    GEM_TRY(link(batch, events, stream));
    return group(batch, around, events, stream);
}

gem_status CubLinker::judge(const Batch &batch, const Decoded *events, Decoded *spare,
                            gem_events *leftovers, cudaStream_t stream) {
    constexpr unsigned EVENTS_A_THREAD = 4;
    const Groups groups = {events, labels_, members_, reaches_out_};
    judge_clusters<<<blocks_for(batch.events, EVENTS_A_THREAD * block_), block_, 0, stream>>>(
        batch, groups, cluster_starts_, cluster_count_);
    CUDA_TRY(cudaGetLastError());
    CUDA_TRY(cudaMemsetAsync(number_, 0, sizeof(uint32_t), stream));
    gather_leftovers<<<blocks_for(batch.events, block_), block_, 0, stream>>>(groups, batch.events,
                                                                              spare, number_);
    CUDA_TRY(cudaGetLastError());
    uint32_t count;
    GEM_TRY(read_number(count, stream));
    if (!count)
        return GEM_OK;
    gem_event *room = gem_events_extend(leftovers, count);
    if (!room)
        return gem_fail_memory();
    static_assert(sizeof(Decoded) == sizeof *room);
    CUDA_TRY(cudaMemcpyAsync(room, spare, count * sizeof *room, cudaMemcpyDeviceToHost, stream));
    CUDA_TRY(cudaStreamSynchronize(stream));
    gem_events_sort(leftovers, leftovers->count - count);
    return GEM_OK;
}

} // namespace gem
