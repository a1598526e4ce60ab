/* Failures: a status goes up the calls, and its message waits in gem_error_message(). */
#ifndef GEM_BASE_ERROR_H
#define GEM_BASE_ERROR_H

#include "gemsxr.h"

enum { GEM_MESSAGE_BYTES = 2048 };

/* Sets this thread's message. The old one may be among the arguments, and %m works. */
void gem_error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define gem_fail(status, ...) (gem_error_set(__VA_ARGS__), (gem_status)(status))
#define gem_fail_memory() gem_fail(GEM_FAILED, "out of memory")

/* The code that meets disorder does not look for its place; gem_data_explain finds that
 * afterwards. */
#define gem_fail_disorder() gem_fail(GEM_FAILED, "time goes backwards in a stream")

#define GEM_TRY(call)                                                                              \
    do {                                                                                           \
        const gem_status tried = (call);                                                           \
        if (tried != GEM_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

#endif
