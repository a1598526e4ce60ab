/* `octave`: paper/gemsxr_analyse.m, run by GNU Octave in a process of its own, which times itself.
 * Batches go to and fro through a file in memory; serve.m is the other side. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/system.h"
#include "kernels/backends.h"

enum {
    SHARED_DESCRIPTOR = 3,
    MEMORY_A_BYTE = 20 /* the script's arrays for each byte of input, with some to spare */
};

typedef struct octave {
    const gem_job *job;
    pid_t process;
    int socket;
    FILE *shared;
    bool broken;
} octave;

typedef struct answer {
    uint64_t counters[GEM_COMMON_COUNTERS];
    uint64_t ns[3], cpu_ns;
} answer;

/* Octave is slow to start, so one process waits here for the next job. It ends with ours. */
static _Atomic(octave *) idle;

static const char *program(void) {
    const char *name = getenv("GEMSXR_OCTAVE");
    return name ? name : "octave-cli";
}

static gem_status octave_probe(const gem_options *options) {
    (void)options;
    bool found = strchr(program(), '/') && access(program(), X_OK) == 0;
    for (const char *folder = getenv("PATH"); folder && !found; folder = strchr(folder, ':')) {
        char path[PATH_MAX];
        folder += *folder == ':';
        snprintf(path, sizeof path, "%.*s/%s", (int)strcspn(folder, ":"), folder, program());
        found = access(path, X_OK) == 0;
    }
    return found ? GEM_OK
                 : gem_fail(GEM_UNAVAILABLE, "'%s' was not found; `make deps-octave` installs it",
                            program());
}

/* In a process group of its own, so that Ctrl-C is ours to handle. */
static int spawn(octave *self, int socket, char *script) {
    char *const arguments[] = {(char *)program(), "--quiet", "--norc", "--no-history",
                               "--eval",          script,    NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    if (posix_spawn_file_actions_init(&actions) || posix_spawnattr_init(&attributes))
        return ENOMEM;
    const bool ready =
        !posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) &&
        !posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO) &&
        !posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO) &&
        !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
        !posix_spawn_file_actions_adddup2(&actions, fileno(self->shared), SHARED_DESCRIPTOR);
    const int error =
        ready ? posix_spawnp(&self->process, program(), &actions, &attributes, arguments, environ)
              : ENOMEM;
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static gem_status start(octave *self) {
    int ends[2];
    const int shared = memfd_create("octave", MFD_CLOEXEC);
    if (shared >= 0 && !(self->shared = fdopen(shared, "w+")))
        close(shared);
    if (!self->shared || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return gem_fail(GEM_FAILED, "cannot start Octave: %m");
    self->socket = ends[0];
    char *script;
    int error = ENOMEM;
    if (asprintf(&script, "1;\n%s\n%s",
                 gem_embedded_find(gem_octave_scripts, "gemsxr_analyse")->text,
                 gem_embedded_find(gem_octave_scripts, "serve")->text) >= 0) {
        error = spawn(self, ends[1], script);
        free(script);
    }
    close(ends[1]);
    self->broken = error != 0;
    return error ? gem_fail(GEM_FAILED, "cannot start Octave: %s", strerror(error)) : GEM_OK;
}

static gem_status octave_open(gem_job *job, void **state) {
    if (job->inflow.record == GEM_WIDE)
        return gem_fail(
            GEM_UNAVAILABLE,
            "octave reads only narrow records; for dataset.record=wide, use cpu or cuda");
    if (!gem_streams_are_ordered(job->input))
        return gem_fail_disorder();
    if (!job->options.chunk)
        job->options.chunk = gem_host_memory_available() / MEMORY_A_BYTE;
    octave *waiting = atomic_exchange(&idle, NULL);
    octave *self = *state = waiting ? waiting : malloc(sizeof *self);
    if (!self)
        return gem_fail_memory();
    if (!waiting)
        *self = (octave){.socket = -1, .broken = true};
    self->job = job;
    return waiting ? GEM_OK : start(self);
}

static void octave_close(void *state) {
    octave *self = state, *none = NULL;
    if (!self->broken && ftruncate(fileno(self->shared), 0) == 0 &&
        atomic_compare_exchange_strong(&idle, &none, self))
        return;
    if (self->socket >= 0)
        close(self->socket);
    if (self->process > 0)
        waitpid(self->process, NULL, 0);
    if (self->shared)
        fclose(self->shared);
    free(self);
}

static gem_status write_request(FILE *file, const gem_batch *batch) {
    const gem_rule *r = &batch->rule;
    const uint64_t header[] = {r->linking.max_gap,    r->readout.channel_gap, r->cuts.min_size,
                               r->cuts.max_size,      r->cuts.max_span,       r->cuts.max_valley,
                               r->cuts.allow_repeats, r->axes.first_channel,  r->axes.channels,
                               r->axes.subdivisions,  r->axes.charge_min,     r->axes.charge_width,
                               r->axes.charge_bins,   r->axes.time_bins,      r->axes.time_start,
                               r->axes.time_width,    batch->streams.count};
    rewind(file);
    fwrite(header, sizeof header, 1, file);
    for (size_t s = 0; s < batch->streams.count; s++) {
        const gem_span *span = &batch->streams.span[s];
        fwrite((uint64_t[]){span->first_channel, span->events}, sizeof(uint64_t), 2, file);
        fwrite(span->records, 1, gem_span_bytes(span), file);
    }
    return fflush(file) == 0 && !ferror(file) ? GEM_OK : gem_fail_memory();
}

static gem_status ask(octave *self) {
    char line[512];
    size_t length = 0;
    self->broken = send(self->socket, "?", 1, MSG_NOSIGNAL) != 1;
    for (char next = 0; !self->broken && next != '\n';) {
        self->broken = TEMP_FAILURE_RETRY(recv(self->socket, &next, 1, 0)) != 1;
        if (next != '\n' && length + 1 < sizeof line)
            line[length++] = next;
    }
    line[length] = '\0';
    if (self->broken)
        return gem_fail(GEM_FAILED,
                        "Octave ended early; if it ran out of memory, use a smaller chunk");
    return strcmp(line, "done") ? gem_fail(GEM_FAILED, "Octave: %s", line) : GEM_OK;
}

static gem_status read_answer(const octave *self, const gem_batch *batch, answer *found) {
    uint32_t bins[4096], *window = self->job->window;
    memset(window + batch->clear_begin, 0,
           (batch->clear_end - batch->clear_begin) * sizeof *window);
    const int file = fileno(self->shared);
    bool whole = pread(file, found, sizeof *found, 0) == sizeof *found;
    for (size_t done = 0; whole && done < batch->clear_end; done += GEM_COUNT(bins)) {
        const size_t count = GEM_MIN(batch->clear_end - done, GEM_COUNT(bins));
        const off_t offset = (off_t)sizeof *found + (off_t)done * (off_t)sizeof *bins;
        whole = pread(file, bins, count * sizeof *bins, offset) ==
                (ssize_t)count * (ssize_t)sizeof *bins;
        for (size_t i = 0; whole && i < count; i++)
            window[done + i] += bins[i];
    }
    return whole ? GEM_OK : gem_fail(GEM_FAILED, "Octave's answer is incomplete");
}

static gem_status octave_add(void *state, const gem_batch *batch, uint64_t counters[GEM_COUNTERS]) {
    octave *self = state;
    answer found;
    GEM_TRY(write_request(self->shared, batch));
    uint64_t at = gem_now_ns();
    GEM_TRY(ask(self));
    GEM_TRY(read_answer(self, batch, &found));
    counters[GEM_PACKS] += found.counters[GEM_PACKS];
    for (int c = GEM_ACCEPTED; c < GEM_COMMON_COUNTERS; c++)
        counters[c] += found.counters[c];
    for (unsigned i = 0; i < GEM_COUNT(found.ns); at += found.ns[i++])
        gem_phase_record((gem_interval){GEM_PHASE_MERGE + i, at, at + found.ns[i]}, "Octave",
                         self->job->times);
    if (self->job->times)
        self->job->times->helper_cpu_ns += found.cpu_ns;
    return GEM_OK;
}

const gem_backend gem_backend_octave = {
    .name = "octave",
    .summary = "the paper's baseline: a vectorised MATLAB script, run by GNU Octave",
    .uses = GEM_USES_CHUNK,
    .times_itself = true,
    .probe = octave_probe,
    .open = octave_open,
    .add = octave_add,
    .close = octave_close};
