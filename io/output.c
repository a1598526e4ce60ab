#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/trace.h"
#include "base/util.h"
#include "io/inputs.h"

struct gem_output {
    gem_output *older;
    FILE *file;
    unsigned manner;
    bool is_durable, stays;
    char path[PATH_MAX];
    char unfinished[PATH_MAX]; /* what to remove, or empty */
};

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGBUS};
static pthread_t owner;
static gem_output *newest;
static volatile sig_atomic_t defers;
static _Atomic uint64_t interrupted_ns;

static void remove_unfinished(const gem_output *output) {
    if (output->unfinished[0] && !output->stays && unlink(output->unfinished) != 0)
        rmdir(output->unfinished);
}

/* Returns whether the signal is only to be noted. timeout(1) and a closing terminal send one
 * request as several signals within an instant, so those count as one. */
static bool defer(int number) {
    static const uint64_t instant_ns = 500000000;
    if (!defers || (number != SIGINT && number != SIGTERM && number != SIGHUP))
        return false;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it calls only clock_gettime. */
    const uint64_t now = gem_now_ns();
    if (!interrupted_ns)
        interrupted_ns = now;
    return number == SIGHUP || now - interrupted_ns < instant_ns;
}

/* The clean-up is left to the owner thread, which blocks signals while it changes the list of
 * outputs or their files. */
static void on_fatal_signal(int number) {
    if (pthread_self() != owner) {
        pthread_kill(owner, number);
        if (number == SIGBUS) /* going on would only repeat the fault */
            for (;;)
                pause();
        return;
    }
    if (defer(number))
        return;
    for (const gem_output *output = newest; output; output = output->older)
        remove_unfinished(output);
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it calls only stat and write. */
    if (number == SIGBUS && gem_inputs_report_shrunk())
        _exit(GEM_FAILED);
    signal(number, SIG_DFL);
    raise(number);
}

static void hold_signals(bool hold) {
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < GEM_COUNT(fatal_signals); i++)
        sigaddset(&signals, fatal_signals[i]);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
}

static gem_status check_not_input(const gem_output *output) {
    const char *input = output->manner & GEM_REPLACES_INPUTS ? NULL : gem_inputs_find(output->path);
    return input ? gem_fail(GEM_INVALID, "the output %s would replace the input %s", output->path,
                            input)
                 : GEM_OK;
}

/* An input may be opened before or after the output that would replace it. */
static gem_status watch_input(const char *path) {
    if (pthread_self() != owner)
        return GEM_OK;
    GEM_TRY(gem_inputs_add(path));
    for (const gem_output *output = newest; output; output = output->older)
        if (output->file)
            GEM_TRY(check_not_input(output));
    return GEM_OK;
}

void gem_output_guard(void) {
    owner = pthread_self();
    gem_watch_inputs(watch_input);
    for (size_t i = 0; i < GEM_COUNT(fatal_signals); i++)
        if (signal(fatal_signals[i], on_fatal_signal) == SIG_IGN)
            signal(fatal_signals[i], SIG_IGN); /* as under nohup */
    signal(SIGXFSZ, SIG_IGN);                  /* the write fails instead, and says so */
}

void gem_output_defer_interrupt(void) {
    defers = true;
}

bool gem_output_interrupted(void) {
    return interrupted_ns;
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static void name_folder(const char *path, char name[PATH_MAX + 1]) {
    snprintf(name, PATH_MAX + 1, "%.*s.", folder_length(path), path);
}

static bool stat_folder(const char *path, struct stat *folder) {
    char name[PATH_MAX + 1];
    name_folder(path, name);
    return stat(name, folder) == 0;
}

/* Whether two paths name one place. Neither file need exist yet, and one folder can be spelt in
 * many ways. */
static bool is_same_place(const char *one, const char *other) {
    struct stat folders[2];
    return !strcmp(one + folder_length(one), other + folder_length(other)) &&
           stat_folder(one, &folders[0]) && stat_folder(other, &folders[1]) &&
           folders[0].st_dev == folders[1].st_dev && folders[0].st_ino == folders[1].st_ino;
}

static int create_unfinished(const gem_output *output, char name[PATH_MAX]) {
    const char *path = output->path, *extension = strrchr(path + folder_length(path), '.');
    if (output->manner & GEM_LASTING && extension) {
        snprintf(name, PATH_MAX, "%.*s.unfinished-XXXXXX%s", (int)(extension - path), path,
                 extension);
        return mkostemps(name, (int)strlen(extension), O_CLOEXEC);
    }
    snprintf(name, PATH_MAX, "%.*s.gemsxr-unfinished-XXXXXX", folder_length(path), path);
    return mkostemp(name, O_CLOEXEC);
}

static gem_status create_file(gem_output *output) {
    GEM_TRY(check_not_input(output));
    struct stat old;
    const bool replaces = stat(output->path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode))
        return gem_fail(GEM_FAILED, "cannot write %s: it is not a regular file", output->path);
    if ((!replaces && errno != ENOENT) || (replaces && access(output->path, W_OK) != 0))
        return gem_fail(GEM_FAILED, "cannot write %s: %m", output->path);

    char name[PATH_MAX];
    const int descriptor = create_unfinished(output, name);
    if (descriptor < 0)
        return gem_fail(GEM_FAILED, "cannot write %s: %m", output->path);
    memcpy(output->unfinished, name, sizeof name);
    const mode_t mask = umask(0);
    umask(mask);
    fchmod(descriptor, replaces ? old.st_mode & 0777 : 0666 & ~mask); /* some disks have no modes */
    output->file = fdopen(descriptor, "w");
    if (!output->file)
        close(descriptor);
    return output->file ? GEM_OK : gem_fail_memory();
}

static gem_status create_folder(gem_output *output) {
    struct stat old;
    if (stat(output->path, &old) == 0 && S_ISDIR(old.st_mode))
        return GEM_OK;
    if (mkdir(output->path, 0777) != 0)
        return gem_fail(GEM_FAILED, "cannot create the folder %s: %m", output->path);
    memcpy(output->unfinished, output->path, sizeof output->path);
    return GEM_OK;
}

static gem_status open_with(gem_status (*create)(gem_output *), const char *path, unsigned manner,
                            gem_output **output) {
    const bool is_lasting = manner & GEM_LASTING;
    *output = NULL;
    if (strlen(path) >= PATH_MAX)
        return gem_fail(GEM_FAILED, "an output's path is longer than %d bytes", PATH_MAX - 1);
    for (const gem_output *other = is_lasting ? NULL : newest; other; other = other->older)
        if (is_same_place(other->path, path))
            return gem_fail(GEM_INVALID, "%s is named for two outputs", path);
    gem_output *self = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    memcpy(self->path, path, strlen(path) + 1);
    self->manner = manner;
    self->is_durable = is_lasting;
    hold_signals(true);
    if (!is_lasting) {
        self->older = newest;
        newest = self;
    }
    const gem_status status = create(self);
    hold_signals(false);
    if (status == GEM_OK)
        *output = self;
    else
        gem_output_close(self);
    return status;
}

gem_status gem_output_open(const char *path, gem_output **output) {
    return gem_output_open_as(path, 0, output);
}

gem_status gem_output_open_as(const char *path, unsigned manner, gem_output **output) {
    return open_with(create_file, path, manner, output);
}

void gem_output_make_durable(gem_output *output) {
    output->is_durable = true;
}

gem_status gem_output_open_folder(const char *path, gem_output **output) {
    return open_with(create_folder, path, 0, output);
}

FILE *gem_output_file(const gem_output *output) {
    return output->file;
}

const char *gem_output_path(const gem_output *output) {
    return output->path;
}

bool gem_output_is_lasting(const gem_output *output) {
    return output->manner & GEM_LASTING;
}

const char *gem_output_unfinished_path(const gem_output *output) {
    return output->unfinished;
}

bool gem_output_has_room(const gem_output *output, double bytes) {
    struct statvfs disk;
    /* A disk that does not tell its size gets the benefit of the doubt; writes are checked too. */
    if (fstatvfs(fileno(output->file), &disk) != 0 || disk.f_blocks == 0)
        return true;
    return bytes <= (double)disk.f_bavail * (double)disk.f_frsize;
}

/* Some disks cannot sync, and say so with EINVAL. */
static bool has_synced(int descriptor) {
    return fsync(descriptor) == 0 || errno == EINVAL;
}

gem_status gem_output_sync(gem_output *output) {
    if (fflush(output->file) != 0 || !has_synced(fileno(output->file)))
        return gem_fail(GEM_FAILED, "cannot write %s: %m", output->path);
    output->stays = gem_output_is_lasting(output);
    return GEM_OK;
}

bool gem_output_stays(const gem_output *output) {
    return output->stays && output->unfinished[0];
}

void gem_output_abandon(gem_output *output) {
    output->stays = false;
}

/* A folder that may be written but not read cannot be synced. */
static gem_status sync_folder(const gem_output *output) {
    char name[PATH_MAX + 1];
    name_folder(output->path, name);
    const int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return GEM_OK;
    const gem_status status =
        has_synced(folder) ? GEM_OK : gem_fail(GEM_FAILED, "cannot write %s: %m", output->path);
    close(folder);
    return status;
}

static gem_status finish_writing(gem_output *output) {
    if (output->is_durable)
        GEM_TRY(gem_output_sync(output));
    const bool failed_before = ferror(output->file);
    const bool failed_now = fclose(output->file) != 0;
    output->file = NULL;
    return failed_before || failed_now ? gem_fail(GEM_FAILED, "cannot write %s: %m", output->path)
                                       : GEM_OK;
}

gem_status gem_output_commit(gem_output *const *outputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        GEM_TRY(finish_writing(outputs[i]));
    gem_status status = GEM_OK;
    hold_signals(true);
    for (size_t i = 0; i < count && status == GEM_OK; i++)
        if (rename(outputs[i]->unfinished, outputs[i]->path) == 0)
            outputs[i]->unfinished[0] = '\0';
        else
            status = gem_fail(GEM_FAILED, "cannot write %s: %m", outputs[i]->path);
    hold_signals(false);
    for (size_t i = 0; i < count && status == GEM_OK; i++)
        if (outputs[i]->is_durable)
            status = sync_folder(outputs[i]);
    return status;
}

void gem_output_close(gem_output *output) {
    if (!output)
        return;
    if (output->file)
        fclose(output->file);
    hold_signals(true);
    remove_unfinished(output);
    if (!(output->manner & GEM_LASTING)) {
        gem_output **link = &newest;
        while (*link != output)
            link = &(*link)->older;
        *link = output->older;
    }
    hold_signals(false);
    free(output);
}

bool gem_path_is_hdf5(const char *path) {
    return gem_path_has_extension(path, ".h5") || gem_path_has_extension(path, ".hdf5");
}
