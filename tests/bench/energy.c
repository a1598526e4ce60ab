#include <math.h>
#include <sys/stat.h>

#include "bench/energy.h"
#include "bench/summary.h"
#include "tests/support/scene.h"

/* Whole or not at all, since another thread reads it. */
static void put(const char *path, const char *format, uint64_t value) {
    char text[256];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(text, sizeof text, "%.*s", (int)(slash - path), path);
        mkdir(text, 0755);
    }
    snprintf(text, sizeof text, format, value);
    write_text("next", text);
    require(rename("next", path) == 0);
}

#define ZONE "class/powercap/intel-rapl:"

static int enter_sysfs(void **state) {
    const int failed = enter_scratch(state);
    setenv("GEMSXR_SYSFS", ".", 1);
    setenv("GEMSXR_ENERGY", "0.05", 1);
    put(ZONE "0/name", "package-%lu\n", 0);
    put(ZONE "0/max_energy_range_uj", "%lu\n", 5000000);
    put(ZONE "0/energy_uj", "%lu\n", 4000000);
    put(ZONE "1/name", "psys\n", 0); /* which includes the packages */
    return failed;
}

static int leave_sysfs(void **state) {
    unsetenv("GEMSXR_SYSFS");
    setenv("GEMSXR_ENERGY", "0", 1);
    return leave_scratch(state);
}

static void the_host_s_meter_wraps_around(void **state) {
    double before, after;
    require(gem_meter_read(GEM_METER_HOST, &before));
    put(ZONE "0/energy_uj", "%lu\n", 500000);
    require(gem_meter_read(GEM_METER_HOST, &after));
    require(fabs(after - before - 1.5) < 1e-6);
    require(remove(ZONE "0/energy_uj") == 0);
    require(!gem_meter_read(GEM_METER_HOST, &after));
}

static gem_status use_a_millijoule(void *context) {
    put(ZONE "0/energy_uj", "%lu\n", ++*(uint64_t *)context * 1000 % 5000000);
    return GEM_OK;
}

static void energy_is_power_times_time(void **state) {
    uint64_t runs = 0;
    gem_energy energy;
    setenv("GEMSXR_ENERGY", "1", 1);
    assert_ok(gem_energy_measure(false, use_a_millijoule, &runs, &energy));
    require(runs > 1 && energy.watts[GEM_METER_GPU] == 0);
    /* Only the pace of the runs may differ between the whole and the metered part. */
    require(fabs(log10(energy.watts[GEM_METER_HOST] * energy.seconds / 1e-3)) < 1);

    json_t *row = json_object(),
           *expected =
               json_loads("{\"power\": {\"host\": 50.0}, \"energy\": {\"host\": 25.0}}", 0, NULL);
    gem_energy_describe(&(gem_energy){{0, 50}, 0.25}, 500000000, &row);
    require(json_equal(row, expected));
    json_decref(row);
    json_decref(expected);
}

static void a_meter_that_stands_still_gives_nothing(void **state) {
    put("devices/system/cpu/cpu0/thermal_throttle/package_throttle_count", "%lu\n", 3);
    assert_runs("bench", "--profile", "tiny", "--backend", "seq", "--samples", "1", "-o", "a.json");
    gem_summary result;
    assert_ok(gem_summary_read("a.json", &result));
    for (const char *const *key = (const char *[]){"energy", "power", "clocks", "throttled", NULL};
         *key; key++)
        require(!json_object_get(result.entries[0].typical, *key));
    gem_summary_release(&result);
    setenv("GEMSXR_ENERGY", "much", 1);
    assert_exits(2, "GEMSXR_ENERGY is 'much'", "bench", "--profile", "tiny");
}

static void throttling_is_noticed(void **state) {
    const char *const count = "devices/system/cpu/cpu0/thermal_throttle/package_throttle_count";
    put(count, "%lu\n", 3);
    gem_clocks_read(false);
    put(count, "%lu\n", 4);
    json_t *row = json_object();
    gem_clocks_describe(gem_clocks_read(false), &row);
    assert_string_equal(json_string_value(json_array_get(json_object_get(row, "throttled"), 0)),
                        "CPU heat");
    json_decref(row);
    assert_int_equal(gem_clocks_read(false).throttled, 0);
}

/* No card idles below 1 W or draws 2 kW. */
static void the_gpu_has_energy_and_clocks(void **state) {
    variant_options(&(void *){&(variant){"cuda", "", true}});
    unsetenv("GEMSXR_ENERGY");
    assert_runs("bench", "--profile", "tiny", "--backend", "cuda", "--axis", "sms=16,all",
                "--samples", "2", "-o", "a.json");
    gem_summary result;
    assert_ok(gem_summary_read("a.json", &result));
    assert_int_equal(gem_json_number_at(result.entries[0].axes, "sms"), 16);
    assert_in_range(gem_entry_metered(result.entries, "power", GEM_METER_GPU), 1, 2000);
    assert_in_range(
        gem_json_number_at(json_object_get(result.entries[0].typical, "clocks"), "gpu_mhz"), 100,
        5000);
    gem_summary_release(&result);
    assert_exits(3, "multiprocessors, not 9999", "bench", "--backend", "cuda", "--axis",
                 "sms=9999");
}

#define sysfs_test(test) cmocka_unit_test_setup_teardown(test, enter_sysfs, leave_sysfs)

TEST_GROUP(test_energy, ORDINARY) {
    const struct CMUnitTest tests[] = {
        sysfs_test(the_host_s_meter_wraps_around), sysfs_test(energy_is_power_times_time),
        sysfs_test(a_meter_that_stands_still_gives_nothing), sysfs_test(throttling_is_noticed)};
    return run_tests_of(tests);
}

TEST_GROUP(test_gpu_energy, ORDINARY | GPU) {
    const struct CMUnitTest tests[] = {sysfs_test(the_gpu_has_energy_and_clocks)};
    return run_tests_of(tests);
}
