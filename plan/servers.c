/* The study's three server designs, each sized for the peak of the pulse. */
#include <math.h>

#include "kernels/backends.h"
#include "plan/capacity.h"

/* A server that is behind takes as its next batch what its queues hold, and no more. */
static const double largest_batch_bytes = 256.0 * GEM_MIB;

/* A ceiling of memory that was measured on less may be that of a cache, and so much too high. */
static const double uncached_bytes = 256.0 * GEM_MIB, cache_gain = 3;

/* Over so long a stretch, starting and stopping weigh nothing. */
static const double steady_seconds = 1e4;

/* From GEM_Q_ROOM_CARD_LINK on. */
static const char *const limit_names[] = {"card link",  "PCIe",  "memory",    "compute",
                                          "network",    "serve", "receiving", "analysis",
                                          "publishing", "disk"};

typedef struct sizing {
    const gem_speed *speed;
    const gem_estimate *common; /* the plan's quantities */
    gem_route route;
    gem_work bulk, slice; /* a batch when running flat out, and when keeping up */
    gem_traffic traffic;
    gem_design *design;
} sizing;

static gem_estimate divide(gem_estimate a, gem_estimate b) {
    return (gem_estimate){a.value / b.value, a.beyond | b.beyond};
}

static gem_estimate scale(gem_estimate a, double factor) {
    return (gem_estimate){a.value * factor, a.beyond};
}

/* These two pass over an estimate that has no value. */
static gem_estimate least(gem_estimate a, gem_estimate b) {
    return isnan(a.value) || b.value < a.value ? b : a;
}

static gem_estimate add(gem_estimate a, gem_estimate b) {
    return isnan(b.value) ? a : (gem_estimate){a.value + b.value, a.beyond | b.beyond};
}

static double given(const sizing *self, gem_quantity_id id) {
    return self->common[id].value;
}

/* On the GPU, the other kind of transfer stands in for one that was not measured. */
static gem_estimate batch_time(const sizing *self, gem_engine engine, const gem_work *work) {
    gem_estimate time = gem_speed_predict(self->speed, engine, work);
    if (!isnan(time.value) || engine.route == GEM_ROUTE_CPU)
        return time;
    const bool wants_pinned = engine.route == GEM_ROUTE_PINNED;
    engine.route = wants_pinned ? GEM_ROUTE_RESIDENT : GEM_ROUTE_PINNED;
    time = gem_speed_predict(self->speed, engine, work);
    time.beyond |= GEM_BEYOND_TRANSFER;
    if (wants_pinned) {
        const gem_estimate input = {gem_work_input_bytes(work), 0};
        time = add(time, divide(input, self->common[GEM_Q_UPLOAD]));
        time = add(time,
                   divide((gem_estimate){work->histogram_bytes, 0}, self->common[GEM_Q_DOWNLOAD]));
    }
    return time;
}

static gem_estimate throughput(const sizing *self, gem_engine engine) {
    return divide((gem_estimate){self->bulk.events, 0}, batch_time(self, engine, &self->bulk));
}

/* More threads are not always faster. */
static gem_engine fastest_engine(const sizing *self, const gem_work *work) {
    gem_engine best = {self->route, self->route == GEM_ROUTE_CPU};
    for (gem_engine next = best; best.threads && next.threads <= given(self, GEM_Q_SERVER_CORES);
         next.threads++)
        if (batch_time(self, next, work).value < batch_time(self, best, work).value)
            best = next;
    return best;
}

/* The fewest threads that take no longer than this; NaN if a server has too few. */
static gem_estimate threads_within(const sizing *self, const gem_work *work, double seconds) {
    gem_estimate time = {NAN, 0};
    for (unsigned threads = 1; threads <= given(self, GEM_Q_SERVER_CORES); threads++) {
        time = batch_time(self, (gem_engine){GEM_ROUTE_CPU, threads}, work);
        if (time.value <= seconds)
            return (gem_estimate){threads, time.beyond};
    }
    return (gem_estimate){NAN, time.beyond};
}

/* The measured speed of memory may be that of a cache. That doubt counts only if memory, were it so
 * much slower, could be the limit at this headroom. */
static unsigned doubts_about(const sizing *self, unsigned beyond, double headroom) {
    const gem_estimate memory = self->design->of[GEM_Q_ROOM_MEMORY];
    return (beyond & ~(unsigned)GEM_BEYOND_CACHE) |
           (memory.value < cache_gain * headroom ? memory.beyond : 0);
}

static void find_serving_room(const sizing *self) {
    const gem_estimate length = {self->traffic.seconds, self->common[GEM_Q_PEAK_EVENTS].beyond};
    const gem_serving_time time = gem_speed_serve(self->speed, &self->traffic);
    gem_estimate *of = self->design->of;
    of[GEM_Q_ROOM_SERVE] = divide(length, time.whole);
    for (int part = 0; part < GEM_SERVING_PARTS; part++)
        of[GEM_Q_ROOM_RECEIVING + part] = divide(length, time.alone[part]);
    if (given(self, GEM_Q_SERVER_CORES) != gem_timings_cores(gem_speed_timings(self->speed)))
        of[GEM_Q_ROOM_SERVE].beyond |= GEM_BEYOND_THREADS;
}

static gem_quantity_id tightest(const sizing *self, gem_quantity_id first, gem_quantity_id last) {
    const gem_estimate *of = self->design->of;
    for (gem_quantity_id limit = first + 1; limit <= last; limit++)
        first = isnan(of[first].value) || of[limit].value < of[first].value ? limit : first;
    return first;
}

/* `serve` as a whole is held back by its slowest part. */
static gem_quantity_id cause_of(const sizing *self, gem_quantity_id limit) {
    return limit == GEM_Q_ROOM_SERVE ? tightest(self, GEM_Q_ROOM_RECEIVING, GEM_Q_ROOM_DISK)
                                     : limit;
}

static const char *name_of(const sizing *self, gem_quantity_id limit) {
    return limit_names[cause_of(self, limit) - GEM_Q_ROOM_CARD_LINK];
}

static void find_headroom(const sizing *self) {
    const gem_estimate *common = self->common, events = common[GEM_Q_PEAK_EVENTS];
    const gem_estimate input = common[GEM_Q_PEAK_BYTES], output = common[GEM_Q_OUTPUT];
    const gem_engine engine = fastest_engine(self, &self->bulk);
    const gem_timing *nearest = gem_speed_nearest(self->speed, engine, &self->bulk);
    gem_estimate *of = self->design->of;
    of[GEM_Q_NEAREST].value = nearest ? nearest->work.events / nearest->seconds : NAN;
    of[GEM_Q_THROUGHPUT] = throughput(self, engine);
    of[GEM_Q_ROOM_CARD_LINK] = divide(common[GEM_Q_CARD_LINK], common[GEM_Q_BUSIEST_BYTES]);
    of[GEM_Q_ROOM_NETWORK] = divide(common[GEM_Q_NETWORK], output);
    /* Input and output are each written once and read once. */
    of[GEM_Q_ROOM_MEMORY] =
        divide(common[self->route == GEM_ROUTE_RESIDENT ? GEM_Q_DEVICE_READ : GEM_Q_HOST_READ],
               scale(add(input, output), 2));
    of[GEM_Q_ROOM_COMPUTE] = divide(of[GEM_Q_THROUGHPUT], events);
    if (self->route != GEM_ROUTE_CPU)
        of[GEM_Q_ROOM_PCIE] =
            least(divide(common[GEM_Q_UPLOAD], input), divide(common[GEM_Q_DOWNLOAD], output));
    if (self->route == GEM_ROUTE_PINNED) {
        of[GEM_Q_ROOM_PCIE] = least(of[GEM_Q_ROOM_COMPUTE], of[GEM_Q_ROOM_PCIE]);
        of[GEM_Q_ROOM_COMPUTE] =
            divide(throughput(self, (gem_engine){GEM_ROUTE_RESIDENT, 0}), events);
    }
    find_serving_room(self);
    const gem_quantity_id binding = tightest(self, GEM_Q_ROOM_CARD_LINK, GEM_Q_ROOM_SERVE);
    unsigned beyond = 0; /* of every limit, since one that is off might be the one that binds */
    for (int limit = GEM_Q_ROOM_CARD_LINK; limit <= GEM_Q_ROOM_SERVE; limit++)
        beyond |= of[limit].beyond;
    of[GEM_Q_HEADROOM] =
        (gem_estimate){of[binding].value, doubts_about(self, beyond, of[binding].value)};
    self->design->binds = name_of(self, binding);
    self->design->keeps_up = of[GEM_Q_ROOM_CARD_LINK].value >= 1;
}

/* How many of a part it takes to reach the margin, given the headroom that one of them has against
 * this limit. */
static double needed(const sizing *self, gem_quantity_id limit) {
    return ceil(given(self, GEM_Q_MARGIN) / self->design->of[limit].value);
}

static void need_servers(const sizing *self, double servers, const char *reason) {
    if (servers > self->design->of[GEM_Q_SERVERS].value) {
        self->design->of[GEM_Q_SERVERS].value = servers;
        self->design->servers_set_by = reason;
    }
}

static bool is_eased_by_gpus(const sizing *self, gem_quantity_id limit) {
    return self->route != GEM_ROUTE_CPU &&
           (limit == GEM_Q_ROOM_PCIE || limit == GEM_Q_ROOM_COMPUTE ||
            limit == GEM_Q_ROOM_ANALYSIS ||
            (limit == GEM_Q_ROOM_MEMORY && self->route == GEM_ROUTE_RESIDENT));
}

/* Packs and matches span the detector, so servers take whole slices in turn, and send each other
 * the events of their cards. More of them do nothing for a card's link. */
static void count_servers(const sizing *self) {
    const double input = given(self, GEM_Q_PEAK_BYTES), output = given(self, GEM_Q_OUTPUT);
    const double network = given(self, GEM_Q_NETWORK) / given(self, GEM_Q_MARGIN);
    need_servers(self, ceil(given(self, GEM_Q_CARDS) / given(self, GEM_Q_SLOTS)), "slots");
    for (gem_quantity_id limit = GEM_Q_ROOM_PCIE; limit <= GEM_Q_ROOM_DISK; limit++) {
        const bool is_of_gpu = is_eased_by_gpus(self, cause_of(self, limit));
        if (is_of_gpu)
            self->design->of[GEM_Q_GPUS].value =
                fmax(self->design->of[GEM_Q_GPUS].value, needed(self, limit));
        need_servers(self,
                     ceil(needed(self, limit) / (is_of_gpu ? given(self, GEM_Q_SERVER_GPUS) : 1)),
                     name_of(self, limit));
    }
    /* Each of n servers sends (input (n - 1) / n + output) / n. Setting that equal to the network's
     * rate gives a quadratic in n, whose larger root is needed. */
    const double n = self->design->of[GEM_Q_SERVERS].value, both = input + output;
    if ((both - input / n) / n > network)
        need_servers(self, ceil((both + sqrt(both * both - 4 * network * input)) / (2 * network)),
                     "network");
}

static void count_parts(const sizing *self) {
    gem_estimate *of = self->design->of;
    of[GEM_Q_SERVERS].value = 1;
    of[GEM_Q_GPUS].value = 0;
    count_servers(self);
    const double servers = of[GEM_Q_SERVERS].value;
    const unsigned beyond =
        doubts_about(self, of[GEM_Q_HEADROOM].beyond, given(self, GEM_Q_MARGIN)) |
        (servers > 1 ? GEM_BEYOND_SERVERS : 0);
    of[GEM_Q_SERVERS].beyond = beyond;
    if (self->route != GEM_ROUTE_CPU) { /* a core steers each GPU */
        of[GEM_Q_CORES] = of[GEM_Q_GPUS] =
            (gem_estimate){fmax(of[GEM_Q_GPUS].value, servers), beyond};
        return;
    }
    const double share = given(self, GEM_Q_MARGIN) * given(self, GEM_Q_PEAK_EVENTS) / servers;
    of[GEM_Q_CORES] = scale(threads_within(self, &self->bulk, self->bulk.events / share), servers);
    of[GEM_Q_CORES].beyond |= beyond;
}

/* What the measured row that is most like the work drew, for each GPU and each server. */
static void find_power(const sizing *self) {
    const gem_timing *nearest =
        gem_speed_nearest(self->speed, fastest_engine(self, &self->bulk), &self->bulk);
    gem_estimate *of = self->design->of;
    if (nearest && nearest->watts[GEM_METER_GPU] > 0)
        of[GEM_Q_GPU_POWER] = scale(of[GEM_Q_GPUS], nearest->watts[GEM_METER_GPU]);
    if (nearest && nearest->watts[GEM_METER_HOST] > 0)
        of[GEM_Q_HOST_POWER] = scale(of[GEM_Q_SERVERS], nearest->watts[GEM_METER_HOST]);
}

/* One step after another, with no overlap: an upper estimate for a server that keeps up. */
static void find_latency(const sizing *self) {
    const gem_estimate *common = self->common, output = common[GEM_Q_SLICE_BYTES];
    const double width = given(self, GEM_Q_SLICE_WIDTH), budget = given(self, GEM_Q_BUDGET);
    const gem_estimate input = scale(common[GEM_Q_PEAK_BYTES], width);
    gem_estimate *of = self->design->of;
    const double servers = of[GEM_Q_SERVERS].value;
    gem_estimate links = divide(scale(common[GEM_Q_BUSIEST_BYTES], width), common[GEM_Q_CARD_LINK]);
    links = add(links, divide(add(scale(input, 1 - 1 / servers), output), common[GEM_Q_NETWORK]));
    links.beyond |= of[GEM_Q_SERVERS].beyond & GEM_BEYOND_SERVERS;
    if (self->route == GEM_ROUTE_RESIDENT)
        links = add(add(links, divide(input, common[GEM_Q_UPLOAD])),
                    divide(output, common[GEM_Q_DOWNLOAD]));
    of[GEM_Q_LATENCY_LINKS] = links;
    of[GEM_Q_LATENCY_ANALYSIS] = batch_time(self, fastest_engine(self, &self->slice), &self->slice);
    of[GEM_Q_LATENCY] = add(links, of[GEM_Q_LATENCY_ANALYSIS]);
    of[GEM_Q_DELAY] = add(of[GEM_Q_LATENCY], common[GEM_Q_SLICE_WIDTH]);
    self->design->is_in_time = self->design->keeps_up && of[GEM_Q_LATENCY].value <= budget;
    if (self->route == GEM_ROUTE_CPU && self->design->is_in_time) {
        of[GEM_Q_CORES_IN_TIME] = threads_within(self, &self->slice, budget - links.value);
        of[GEM_Q_CORES_IN_TIME].beyond |= links.beyond;
    }
}

/* Of the results that have it, the one that timed the most bytes is the least likely to be cached.
 */
static const json_t *find_ceiling(const gem_timings *timings, const char *name) {
    const json_t *best = NULL;
    for (size_t i = 0; i < timings->results; i++) {
        const json_t *own =
            json_object_get(json_object_get(timings->summaries[i].context, "ceilings"), name);
        best = gem_json_number_at(own, "bytes") > gem_json_number_at(best, "bytes") ? own : best;
    }
    return best;
}

static void describe_host(const gem_timings *timings, gem_estimates of) {
    for (int q = GEM_Q_HOST_READ; q <= GEM_Q_DEVICE_READ; q++) {
        const json_t *ceiling = find_ceiling(timings, gem_quantities[q].key);
        const double bytes = gem_json_number_at(ceiling, "bytes");
        const double seconds = gem_json_number_at(ceiling, "real_time") * 1e-9;
        const bool is_memory = q == GEM_Q_HOST_READ || q == GEM_Q_DEVICE_READ;
        of[q] = bytes > 0 && seconds > 0
                    ? (gem_estimate){bytes / seconds,
                                     is_memory && bytes < uncached_bytes ? GEM_BEYOND_CACHE : 0}
                    : (gem_estimate){NAN, 0};
    }
    if (of[GEM_Q_SERVER_CORES].value == 0)
        of[GEM_Q_SERVER_CORES].value = gem_timings_cores(timings);
}

void gem_capacity_of_servers(const gem_speed *speed, gem_capacity *plan) {
    static const char *const names[GEM_DESIGNS][2] = {
        {"CPU", "cards -> CPU -> storage"},
        {"GPU", "cards -> CPU -> GPU -> CPU, over PCIe"},
        {"GPUDirect", "cards -> GPU -> network, by RDMA"}};
    const gem_demand *demand = &plan->demand;
    const double most_events = fmin(gem_speed_largest_batch(speed, demand->kind),
                                    largest_batch_bytes / gem_demand_event_bytes(demand));
    describe_host(gem_speed_timings(speed), plan->of);
    for (gem_route route = 0; route <= GEM_ROUTE_RESIDENT; route++) {
        gem_design *design = &plan->designs[route];
        const sizing self = {
            speed,
            plan->of,
            route,
            gem_demand_work(demand, &demand->peak, most_events),
            gem_demand_work(demand, &demand->peak, demand->peak.events * demand->slice_seconds),
            gem_demand_traffic(demand, &demand->peak, steady_seconds,
                               gem_engine_of_server(route, plan->of[GEM_Q_SERVER_CORES].value,
                                                    (double)demand->cards),
                               gem_assumed_outputs(&plan->assumptions)),
            design};
        *design = (gem_design){.name = names[route][0], .path = names[route][1]};
        for (int q = 0; q < GEM_QUANTITIES; q++)
            design->of[q].value = NAN;
        if (isnan(throughput(&self, (gem_engine){route, route == GEM_ROUTE_CPU}).value)) {
            design->missing =
                route == GEM_ROUTE_CPU
                    ? "it needs a measurement of cpu under this rule, and there is none"
                    : "it needs a GPU, and there is no measurement of one under this rule";
            continue;
        }
        find_headroom(&self);
        count_parts(&self);
        find_power(&self);
        find_latency(&self);
    }
}
