#include <math.h>
#include <unistd.h>

#include "base/trace.h"
#include "cli/cli.h"

enum { BAR_WIDTH = 40, REDRAW_NS = 100000000 };

static uint64_t began, drawn;

void cli_progress(double done) {
    const uint64_t now = gem_now_ns();
    if (!began)
        began = now;
    if (now - (drawn ? drawn : began) < REDRAW_NS || done <= 0 || !isatty(STDERR_FILENO))
        return;
    drawn = now;
    done = fmin(done, 1);
    const long seconds_left = lround((double)(now - began) * 1e-9 * (1 - done) / done);
    fprintf(stderr, "\r[%-*.*s] %3.0f %%, about %ld:%02ld left\033[K", BAR_WIDTH,
            (int)(done * BAR_WIDTH), "########################################", 100 * done,
            seconds_left / 60, seconds_left % 60);
}

void cli_analysis_progress(void *context, double done) {
    (void)context;
    cli_progress(done);
}

void cli_progress_end(void) {
    if (drawn)
        fputs("\r\033[K", stderr);
    began = drawn = 0;
}
