/* Linked with --wrap=gem_driver_run, this makes a gemsxr whose every analysis takes 10 % longer,
 * for bench/gate-trial.sh. */
#include "core/driver.h"

gem_status really_run(gem_driver *, const gem_sink *, uint64_t *) __asm__("__real_gem_driver_run");
gem_status run_slowly(gem_driver *, const gem_sink *, uint64_t *) __asm__("__wrap_gem_driver_run");

gem_status run_slowly(gem_driver *driver, const gem_sink *sink, uint64_t *counters) {
    const uint64_t began = gem_now_ns();
    const gem_status status = really_run(driver, sink, counters);
    for (const uint64_t ended = gem_now_ns(); gem_now_ns() < ended + (ended - began) / 10;)
        continue;
    return status;
}
