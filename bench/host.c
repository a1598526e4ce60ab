#include "bench/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/system.h"
#include "kernels/backends.h"
#include "kernels/cpu/pass.h"
#include "kernels/cuda/device.h"

#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define BUILD_TYPE "release"
#else
#define BUILD_TYPE "debug"
#endif

#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "GCC " __VERSION__
#endif

static json_t *cuda_version(int version) {
    return json_sprintf("%d.%d", version / 1000, version % 1000 / 10);
}

static json_t *describe_gpu(void) {
    gem_device device;
    if (gem_device_describe(&device) != GEM_OK)
        return json_null();
    char driver[256];
    gem_system_field("/sys/module/nvidia/version", "", driver, sizeof driver);
    return json_pack("{so so si sI so so so}", "name", gem_json_text(device.name), "architecture",
                     json_sprintf("sm_%d%d", device.compute_major, device.compute_minor),
                     "multiprocessors", device.multiprocessors, "memory_bytes",
                     (json_int_t)device.memory, "driver", gem_json_text(driver), "cuda_driver",
                     cuda_version(device.driver_version), "cuda_runtime",
                     cuda_version(device.runtime_version));
}

json_t *gem_host_describe(void) {
    char model[256], mhz[32];
    gem_system_field("/proc/cpuinfo", "model name", model, sizeof model);
    gem_system_field("/proc/cpuinfo", "cpu MHz", mhz, sizeof mhz);
    struct utsname system = {0};
    uname(&system);
    gem_isa isa;
    gem_cpu_choose_isa(GEM_ISA_BEST, &isa); /* with a bad GEMSXR_ISA, this is the host's own */

    json_t *host = json_object();
    gem_json_put(&host, "version", json_string(GEM_VERSION));
    gem_json_put(&host, "commit", json_string(gem_build_commit));
    gem_json_put(&host, "dirty", json_boolean(gem_build_dirty));
    gem_json_put(&host, "compiler", json_string(COMPILER));
    gem_json_put(&host, "library_build_type", json_string(BUILD_TYPE));
    gem_json_put(&host, "system",
                 json_sprintf("%s %.*s %s", system.sysname, (int)strcspn(system.release, "-"),
                              system.release, system.machine));
    gem_json_put(&host, "cpu", gem_json_text(model));
    gem_json_put(&host, "num_cpus", json_integer(gem_host_cores()));
    gem_json_put(&host, "mhz_per_cpu", json_integer(strtol(mhz, NULL, 10)));
    gem_json_put(&host, "isa", json_string(gem_isa_names[isa]));
    gem_json_put(&host, "memory_bytes", json_integer((json_int_t)gem_host_memory()));
    gem_json_put(&host, "gpu", describe_gpu());
    return host;
}
