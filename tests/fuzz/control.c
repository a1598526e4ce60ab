/* The input is a control request: its JSON, and after a zero byte its calibration. */
#include "api/push.h"
#include "kernels/backends.h"
#include "live/retune.h"
#include "tests/fuzz/frames.h"

static gem_tuner tuner;

static gem_status check_slice(void *context, const gem_slice *slice) {
    require(slice->version < json_array_size(tuner.versions));
    return GEM_OK;
}

static void open_tuner(gem_settings *settings) {
    static const char *const pairs[][2] = {{"detector.channels", "8"},
                                           {"dataset.counts_per_kev", "100"},
                                           {"histogram.charge_bins", "4"},
                                           {"histogram.time_width", "100"}};
    gem_options options = gem_options_default();
    options.threads = 1;
    options.buffer = 1000;
    gem_settings_init(settings);
    for (size_t i = 0; i < GEM_COUNT(pairs); i++)
        require_ok(gem_settings_set(settings, pairs[i][0], pairs[i][1]));
    tuner = (gem_tuner){.log = check_line, .settings = *settings};
    require_ok(
        gem_live_open(&(uint32_t){0}, 1, settings, &options, check_slice, NULL, &tuner.live));
    require_ok(gem_tuner_open(&tuner, NULL, NULL, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static gem_settings before;
    open_tuner(&before);
    const size_t text = strnlen((const char *)bytes, size);
    incoming[0] = (gem_mapping){bytes, text};
    incoming_frames = 1;
    if (text < size)
        incoming[incoming_frames++] = (gem_mapping){bytes + text + 1, size - text - 1};
    tuner.socket = &tuner;
    gem_tuner_answer(&tuner);
    tuner.socket = NULL;

    const bool is_refused = *gem_json_string_at(reply, "error");
    require(gem_json_number_at(reply, is_refused ? "status" : "version") ==
            (is_refused ? GEM_INVALID : 1));
    require(json_array_size(tuner.versions) == 2u - is_refused);
    for (size_t k = 0; k < GEM_KEYS; k++)
        if (strcmp(tuner.settings.value[k].text, before.value[k].text) != 0)
            require(!is_refused &&
                    (gem_keys[k].meaning & GEM_CHANGES_LIVE || gem_retune_confirms(&gem_keys[k])));
    require(!is_refused || !tuner.calibration);

    for (uint32_t i = 0; i < 8; i++) {
        uint8_t record[GEM_NARROW_BYTES];
        gem_record_write(GEM_NARROW, record, (gem_event){i / 2 * 70 + i, i, 65535 >> i}, 0);
        require_ok(gem_live_push(tuner.live, 0, record, sizeof record, &(size_t){0}));
    }
    require_ok(gem_live_finish(tuner.live));
    gem_live_free(tuner.live);
    gem_tuner_close(&tuner);
    return 0;
}
