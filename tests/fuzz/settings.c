/* The input is a profile. What is accepted must survive being written and read again. */
#include "core/settings.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const gem_config *config) {
    static gem_config back;
    for (const gem_key *key = gem_keys; key < gem_keys + GEM_KEYS; key++) {
        char text[GEM_PATH_BYTES], again[GEM_PATH_BYTES];
        gem_key_format(key, config, text);
        require_ok(gem_key_parse(key, text, config, &back));
        gem_key_format(key, &back, again);
        require(!strcmp(text, again));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static gem_settings settings;
    gem_config config;
    gem_settings_init(&settings);
    FILE *file = fmemopen((void *)bytes, size, "r");
    require(file);
    const gem_status status = gem_ini_read(file, "profile", gem_settings_apply, &settings);
    fclose(file);
    if (status != GEM_OK || gem_settings_resolve(&settings, &config) != GEM_OK)
        return 0;
    check_round_trip(&config);
    gem_rule rule = gem_config_rule(&config);
    require(rule.axes.charge_width && rule.axes.time_width && rule.cuts.min_size);
    if (gem_rule_fit_image(&rule) == GEM_OK && rule.readout.layout != GEM_ROW)
        require((uint64_t)rule.axes.x_bins * rule.axes.group >= rule.readout.columns);
    return 0;
}
