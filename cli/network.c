#include "cli/network.h"

#include "live/socket.h"

uint64_t cli_whole(struct argp_state *state, const char *option, const char *text, uint64_t min,
                   uint64_t max) {
    uint64_t value = 0;
    cli_require(state, option, gem_parse_whole(text, min, max, &value));
    return value;
}

size_t cli_size(struct argp_state *state, const char *option, const char *text, size_t min,
                size_t max) {
    uint64_t bytes = 0;
    cli_require(state, option, gem_parse_bytes(text, &bytes));
    if (bytes < min || bytes > max)
        argp_error(state, "%s: '%s' is out of range (%s to %s)", option, text,
                   gem_format_bytes((double)min).text, gem_format_bytes((double)max).text);
    return bytes;
}

uint64_t cli_nanoseconds(struct argp_state *state, const char *option, const char *text) {
    gem_decimal seconds = {0};
    uint64_t nanoseconds = 0;
    bool exact;
    cli_require(state, option, gem_parse_seconds(text, &seconds));
    if (!gem_decimal_times(seconds, GEM_NS_PER_S, &nanoseconds, &exact) || !nanoseconds)
        argp_error(state, "%s: '%s' is out of range (1 ns to 500 years)", option, text);
    return nanoseconds;
}
