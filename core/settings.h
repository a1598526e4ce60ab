/* Settings as the user layered them. They stay text until all layers are in, because "10ms" depends
 * on a clock, and "0.1keV" on a gain, that a later layer may change. */
#ifndef GEM_CORE_SETTINGS_H
#define GEM_CORE_SETTINGS_H

#include "base/embedded.h"
#include "base/ini.h"
#include "core/config.h"

struct gem_settings {
    struct {
        char text[GEM_PATH_BYTES];
        char origin[256]; /* "FILE:LINE: ", or empty */
        bool is_given;
    } value[GEM_KEYS];
};

/* profiles/NAME.ini; the first line of each is a comment that describes it. */
extern const gem_embedded gem_profiles[];

void gem_settings_init(gem_settings *settings);

/* A gem_ini_handler that applies an entry to a gem_settings, and skips [stream N] sections. */
gem_status gem_settings_apply(void *settings, const gem_ini_entry *entry);

gem_status gem_settings_set_whole(gem_settings *settings, const char *key, uint64_t value);

/* Whether dataset.record is set to wide. The settings need not be complete. */
bool gem_settings_say_wide(const gem_settings *settings);

/* Whether it is, or the cards have more channels than a narrow record holds. */
bool gem_settings_imply_wide(const gem_settings *settings);

bool gem_is_stream_section(const char *section);

/* Turns the text into values, and checks the keys against each other. */
gem_status gem_settings_resolve(const gem_settings *settings, gem_config *config);

#endif
