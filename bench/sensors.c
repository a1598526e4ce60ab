#include "bench/sensors.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/system.h"
#include "kernels/cuda/device.h"

const char *const gem_meter_names[GEM_METERS] = {"gpu", "host"};

/* The first three are NVML's own bits. */
enum { POWER_CAP = 0x4, HEAT = 0x20 | 0x40, POWER_BRAKE = 0x8 | 0x80, CPU_HEAT = 1 << 30 };

/* ---- NVML. Its header is not part of every CUDA Toolkit. Each function returns 0 on success. ----
 */

typedef struct nvml {
    void *device; /* NULL if there is none */
    int (*energy)(void *device, unsigned long long *millijoules);
    int (*reasons)(void *device, unsigned long long *bits);
    int (*clock)(void *device, int which, unsigned *mhz);
} nvml;

enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEMORY = 2 };

static const nvml *open_nvml(void) {
    static nvml gpu;
    static bool tried;
    gem_device device;
    if (tried)
        return &gpu;
    tried = true;
    void *library =
        gem_device_describe(&device) == GEM_OK ? dlopen("libnvidia-ml.so.1", RTLD_NOW) : NULL;
    if (!library)
        return &gpu;
    int (*start)(void) = dlsym(library, "nvmlInit_v2");
    int (*find)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    gpu.energy = dlsym(library, "nvmlDeviceGetTotalEnergyConsumption");
    gpu.reasons = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
    gpu.clock = dlsym(library, "nvmlDeviceGetClockInfo");
    if (!start || !find || !gpu.energy || !gpu.reasons || !gpu.clock || start() != 0 ||
        find(device.bus_id, &gpu.device) != 0)
        gpu.device = NULL;
    return &gpu;
}

/* ---- /sys ---- */

static const char *sysfs(void) {
    const char *root = getenv("GEMSXR_SYSFS");
    return root ? root : "/sys";
}

typedef struct field {
    char text[32];
} field;

static field read_field(const char *folder, unsigned number, const char *file) {
    char path[PATH_MAX];
    field value;
    snprintf(path, sizeof path, "%s/%s%u%s", sysfs(), folder, number, file);
    gem_system_field(path, "", value.text, sizeof value.text);
    return value;
}

static bool read_number(const char *folder, unsigned number, const char *file, uint64_t *value) {
    return gem_parse_whole(read_field(folder, number, file).text, 0, UINT64_MAX, value) == GEM_OK;
}

/* The sum over the processors' packages, each of whose counters wraps around. AMD's have the same
 * folders as Intel's. */
static bool read_rapl(double *joules) {
    static const char zone[] = "class/powercap/intel-rapl:";
    static uint64_t last[64], microjoules;
    size_t packages = 0;
    for (unsigned z = 0; z < GEM_COUNT(last); z++) {
        const field name = read_field(zone, z, "/name");
        uint64_t now, range;
        if (!strcmp(name.text, "unknown"))
            break;
        if (strncmp(name.text, "package", strlen("package")) != 0)
            continue;
        if (!read_number(zone, z, "/energy_uj", &now) ||
            !read_number(zone, z, "/max_energy_range_uj", &range))
            return false;
        microjoules += now - last[z] + (now < last[z] ? range : 0);
        last[z] = now;
        packages++;
    }
    *joules = (double)microjoules * 1e-6;
    return packages;
}

bool gem_meter_read(gem_meter meter, double *joules) {
    if (meter == GEM_METER_HOST)
        return read_rapl(joules);
    const nvml *gpu = open_nvml();
    unsigned long long millijoules;
    if (!gpu->device || gpu->energy(gpu->device, &millijoules) != 0)
        return false;
    *joules = (double)millijoules * 1e-3;
    return true;
}

gem_clocks gem_clocks_read(bool with_gpu) {
    static const char cpu[] = "devices/system/cpu/cpu";
    static gem_optional times_too_hot;
    gem_clocks clocks = {0};
    uint64_t value;
    if (read_number(cpu, (unsigned)sched_getcpu(), "/cpufreq/scaling_cur_freq", &value))
        clocks.cpu_mhz = (unsigned)(value / 1000);
    if (read_number(cpu, 0, "/thermal_throttle/package_throttle_count", &value)) {
        clocks.throttled = times_too_hot.given && value > times_too_hot.value ? CPU_HEAT : 0;
        times_too_hot = (gem_optional){true, value};
    }
    const nvml *gpu = with_gpu ? open_nvml() : NULL;
    unsigned long long reasons;
    if (!gpu || !gpu->device)
        return clocks;
    if (gpu->clock(gpu->device, NVML_CLOCK_SM, &clocks.gpu_mhz) != 0 ||
        gpu->clock(gpu->device, NVML_CLOCK_MEMORY, &clocks.gpu_memory_mhz) != 0)
        clocks.gpu_mhz = clocks.gpu_memory_mhz = 0;
    if (gpu->reasons(gpu->device, &reasons) == 0)
        clocks.throttled |= reasons & (POWER_CAP | HEAT | POWER_BRAKE);
    return clocks;
}

void gem_clocks_describe(gem_clocks clocks, json_t **row) {
    static const char *const names[] = {"gpu_mhz", "gpu_memory_mhz", "cpu_mhz"};
    static const struct {
        unsigned bits;
        const char *name;
    } reasons[] = {{POWER_CAP, "GPU power cap"},
                   {HEAT, "GPU heat"},
                   {POWER_BRAKE, "GPU hardware slowdown"},
                   {CPU_HEAT, "CPU heat"}};
    const unsigned mhz[] = {clocks.gpu_mhz, clocks.gpu_memory_mhz, clocks.cpu_mhz};
    if (mhz[0] || mhz[1] || mhz[2]) {
        json_t *object = json_object();
        for (size_t i = 0; i < GEM_COUNT(mhz); i++)
            if (mhz[i])
                gem_json_put(&object, names[i], json_integer(mhz[i]));
        gem_json_put(row, "clocks", object);
    }
    if (clocks.throttled) {
        json_t *list = json_array();
        for (size_t i = 0; i < GEM_COUNT(reasons); i++)
            if (clocks.throttled & reasons[i].bits)
                gem_json_append(&list, json_string(reasons[i].name));
        gem_json_put(row, "throttled", list);
    }
}
