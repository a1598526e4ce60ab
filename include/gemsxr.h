/* gemsxr: analysis of GEM soft X-ray detector streams. This header is the whole public API.
 *
 * It reads from simple to advanced. The first part is all that most programs need: open data, open
 * an analyser on it, run, and read the result; docs/library.md has a full example. The second part
 * is for programs that describe, store or list what was computed. The third analyses bytes as they
 * arrive; see docs/streaming.md.
 *
 * A struct that the library hands out may gain fields at its end in later releases.
 * The library never prints and never exits. A handle is used by one thread at a time, but data,
 * settings and options may be shared by threads that only read them. Every *_free accepts NULL. */
#ifndef GEMSXR_H
#define GEMSXR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GEM_VERSION "0.2.0"

/* The version of the library that is loaded, which may be later than that of this header. */
const char *gem_version(void);

/* ======== Part 1: analysing data ======== */

/* ---- Errors ---- */

/* The first four are also the exit statuses of the gemsxr program. */
typedef enum gem_status {
    GEM_OK = 0,
    GEM_FAILED = 1,      /* bad data, or a failed run or write */
    GEM_INVALID = 2,     /* wrong arguments, settings or INI syntax */
    GEM_UNAVAILABLE = 3, /* this host or build cannot run the back end */
    GEM_WOULD_BLOCK = 4  /* of a live analysis: try again once the other streams have moved on */
} gem_status;

/* Why this thread's last failed call failed. Valid until the thread's next call. */
const char *gem_error_message(void);

/* ---- Data: up to 256 streams of records, each in time order (docs/data.md) ---- */

typedef struct gem_data gem_data;

/* A flag of gem_data_open: use the whole records of a file that was cut short, with a warning. */
#define GEM_ALLOW_TRUNCATED 1u

/* Another: bare stream files have wide records, of 12 bytes. A data set says which it has. */
#define GEM_WIDE_FILES 2u

/* Maps one data set (its folder or its dataset.ini), or bare stream files, each written as "FILE"
 * or "FILE@FIRST_CHANNEL". The files must not shrink while they are open. */
gem_status gem_data_open(const char *const *paths, size_t count, unsigned flags, gem_data **data);

/* Data with no streams yet, for gem_data_wrap. */
gem_status gem_data_new(gem_data **data);

/* Adds a stream that lies in the caller's memory, at any alignment. It is not copied, so it must
 * stay as it is until the data is freed. */
gem_status gem_data_wrap(gem_data *data, const void *records, size_t events,
                         uint32_t first_channel);

/* The same for wide records: channel u16, charge u16, time u64. The streams of one gem_data all
 * have 11-byte records, or all these. */
gem_status gem_data_wrap_wide(gem_data *data, const void *records, size_t events,
                              uint32_t first_channel);

/* The warnings raised while opening, from index 0; NULL after the last. */
const char *gem_data_warning(const gem_data *data, size_t index);

void gem_data_free(gem_data *data);

/* ---- Settings: what is computed. Of two values for one key, the later stands. ---- */

typedef struct gem_settings gem_settings;

/* The defaults, overlaid with the dataset.ini of `data` unless that is NULL. */
gem_status gem_settings_new(const gem_data *data, gem_settings **settings);

/* Overlays a built-in profile, by name, or an INI file. On failure nothing changes. */
gem_status gem_settings_load(gem_settings *settings, const char *profile);

/* Sets one key, for instance "packs.max_gap" to "5". On failure nothing changes. */
gem_status gem_settings_set(gem_settings *settings, const char *key, const char *value);

void gem_settings_free(gem_settings *settings);

/* ---- Options: how it is computed. No option changes a result. ---- */

typedef struct gem_options gem_options;

gem_status gem_options_new(gem_options **options);

/* "backend"  "cpu" (the default), "cuda", a baseline of docs/backends.md, or the file of a plug-in,
 *            such as "./mine.so", whose code is then loaded and whose axes become options
 * "threads"  1 to 1024; by default, every core that the process may use
 * "chunk"    input bytes handled at a time, such as "64MiB"; by default, the back end's choice
 * "isa"      "scalar", "avx2" or "avx512"; by default, the best that the host has
 * "transfer" "pageable" (the default), or "pinned" or "resident", which copy the input to pinned
 *            or GPU memory when the analyser is opened
 * "launch"   "graph" (the default), "stream" or "device": how "cuda" starts its kernels
 * "sms"      how many of the GPU's multiprocessors to use; by default "all"
 * "buffer"   bytes that a live analysis holds for a stream that is ahead of the others; by
 *            default 256 MiB divided by the streams, and at most 64 MiB
 * A back end ignores the options that mean nothing to it. */
gem_status gem_options_set(gem_options *options, const char *key, const char *value);

void gem_options_free(gem_options *options);

/* ---- Analysis ---- */

typedef struct gem_analyser gem_analyser;
typedef struct gem_result gem_result;

/* Reads any calibration, fits the `auto` axes to the data and allocates all that a run needs.
 * NULL settings stand for the data's own, NULL options for the defaults; both are copied. The data
 * must outlive the analyser, and gain no streams meanwhile. */
gem_status gem_analyser_open(const gem_data *data, const gem_settings *settings,
                             const gem_options *options, gem_analyser **analyser);

/* The histogram's extent in time, position and charge; known before the first run. On pads,
 * the positions are y by x, in C order; gem_analyser_scale tells the two apart. */
void gem_analyser_shape(const gem_analyser *analyser, uint64_t shape[3]);

/* Analyses the data from scratch. The result belongs to the analyser, and lasts until its next run
 * or until it is freed. */
gem_status gem_analyser_run(gem_analyser *analyser, const gem_result **result);

void gem_analyser_free(gem_analyser *analyser);

/* ---- Results ---- */

/* Every cluster counts in just one of the counters from GEM_ACCEPTED on. The last two are 0 except
 * on strip planes. There, GEM_ACCEPTED and GEM_OUT_OF_RANGE count photons, each of which has a
 * cluster on every plane. */
typedef enum gem_counter {
    GEM_EVENTS,
    GEM_PACKS,
    GEM_CLUSTERS,
    GEM_ACCEPTED,
    GEM_REJECTED_SIZE,
    GEM_REJECTED_REPEAT,
    GEM_REJECTED_SPAN,
    GEM_REJECTED_SHAPE,
    GEM_OUT_OF_RANGE,
    GEM_UNMATCHED,
    GEM_AMBIGUOUS
} gem_counter;

/* "events", "packs" and so on; NULL past the last counter, so that a loop can list them all. */
const char *gem_counter_name(gem_counter counter);

uint64_t gem_result_counter(const gem_result *result, gem_counter counter);

/* The events that "dataset.calibration" masked. No counter includes them. */
uint64_t gem_result_masked(const gem_result *result);

/* The histogram, in C order; NULL if its slices went to a handler. */
const uint32_t *gem_result_bins(const gem_result *result);

/* XXH3-64, seed 0, of the bins; 0 if they went to a handler. Each call reads them all. */
uint64_t gem_result_digest(const gem_result *result);

/* The warnings about this result, from index 0; NULL after the last. */
const char *gem_result_warning(const gem_result *result, size_t index);

/* ======== Part 2: more than a histogram in memory ======== */

/* ---- Settings and back ends ---- */

/* Every key, such as "packs.max_gap", from index 0; NULL after the last. */
const char *gem_setting_name(size_t index);

/* Room for the value of any setting, with its final zero. */
#define GEM_SETTING_BYTES 1024

/* Writes a key's value in its plainest form, which gem_settings_set accepts: durations in ticks,
 * and charges in ADC counts. It fails if the settings contradict each other, or `size` is too
 * small. */
gem_status gem_settings_get(const gem_settings *settings, const char *key, char *value,
                            size_t size);

/* The durations and energies that are rounded to whole ticks and ADC counts, in words, from index
 * 0; NULL after the last. Each is valid until the thread's next call. */
const char *gem_settings_warning(const gem_settings *settings, size_t index);

/* Each back end's name and a line about it, from index 0; NULL after the last. */
const char *gem_backend_name(size_t index);
const char *gem_backend_summary(size_t index);

/* Fails with GEM_UNAVAILABLE and the reason if this host or build cannot run these options. */
gem_status gem_options_check(const gem_options *options);

/* ---- Describing an analysis. What these return lasts as long as the analyser. ---- */

/* An axis of the histogram in physical units. Bin i begins at origin + i * bin_width. */
typedef struct gem_scale {
    const char *name, *unit; /* such as "time" and "s" */
    double origin, bin_width;
    uint64_t bins;
} gem_scale;

/* The histogram's axes in C order, from 0; NULL after the last. Time is the first and charge the
 * last, and those between them give the position: "position" on a row, or "y" and "x" on pads. */
const gem_scale *gem_analyser_scale(const gem_analyser *analyser, size_t axis);

/* The analyser's settings, with the fitted axes in place of `auto`. */
const gem_settings *gem_analyser_settings(const gem_analyser *analyser);

/* The name of the back end that it runs on. */
const char *gem_analyser_backend(const gem_analyser *analyser);

/* The tick of the latest unmasked event, or 0. It tells how much of the last slice is filled. */
uint64_t gem_analyser_last_time(const gem_analyser *analyser);

/* Identifies the streams and their first channels, as `gemsxr info --verify` does. Each call reads
 * all the data. */
uint64_t gem_data_digest(const gem_data *data);

/* ---- The streams themselves. What these return lasts as long as the data. ---- */

/* A stream's records, from stream 0; NULL after the last. */
const void *gem_data_stream(const gem_data *data, size_t stream, size_t *events,
                            uint32_t *first_channel, int *is_wide);

/* The path of the file that says which photon made each of its events (docs/truth.md), or NULL. */
const char *gem_data_stream_photons(const gem_data *data, size_t stream);

/* ---- Histograms larger than memory ---- */

/* A slice is all the bins of one time bin. */
typedef struct gem_slice {
    uint64_t number;  /* from 0, with none left out */
    uint64_t start;   /* its first tick */
    uint64_t version; /* of the cuts and the calibration: 0, or what gem_live_change gave */
    uint32_t positions, charge_bins;
    const uint32_t *bins; /* positions x charge_bins, in C order */
    /* By gem_counter, of the packs whose first tick lies in the slice. This may be NULL, so check
     * it: see GEM_SLICE_COUNTERS. */
    const uint64_t *counters;
    /* The bins of this many later slices lie right after these, so a handler can write them all at
     * once. It is called for each of them too, unless the flag GEM_SLICES_IN_BULK is given. */
    uint64_t following;
} gem_slice;

/* The slice is valid during the call, which must not run, feed or free the analysis. Anything but
 * GEM_OK ends the analysis, and is returned by the call that led here. */
typedef gem_status gem_slice_handler(void *context, const gem_slice *slice);

/* Flags of gem_analyser_open_sliced, which exclude each other. The first gives each slice its
 * counters, which takes some time. Without it `counters` is NULL. On any back end but "cpu" and
 * "cuda" it is NULL even with the flag. The second skips the calls for the next `following` slices,
 * which is faster if slices are tiny. */
#define GEM_SLICE_COUNTERS 1u
#define GEM_SLICES_IN_BULK 2u

/* As gem_analyser_open, but each run hands the slices over in order and keeps none, so that neither
 * the histogram nor the files need fit in memory. With a NULL handler, it is gem_analyser_open. */
gem_status gem_analyser_open_sliced(const gem_data *data, const gem_settings *settings,
                                    const gem_options *options, unsigned flags,
                                    gem_slice_handler *handler, void *context,
                                    gem_analyser **analyser);

/* ---- Progress ---- */

/* Called now and then on the thread of gem_analyser_run. `done` rises to 1 in each run. */
typedef void gem_progress_handler(void *context, double done);

/* Sets the handler for later runs; NULL removes it. */
void gem_analyser_watch(gem_analyser *analyser, gem_progress_handler *handler, void *context);

/* ---- Single clusters ---- */

/* A row of the cluster list. docs/rule.md defines the measures. */
typedef struct gem_listed_cluster {
    uint64_t time, span;              /* in ticks */
    uint64_t size, charge;            /* in events, and in calibrated ADC counts */
    double position;                  /* the centroid in channels; NaN if there is no charge */
    uint32_t first_channel, channels; /* the lowest that fired, and how many did */
    uint32_t valley;                  /* 0 if the cluster has over 1024 events */
    gem_counter outcome;              /* GEM_ACCEPTED, or the reason why not */
    /* 0 on a row. On pads it is the centroid in rows, and `position` is in columns. On strip planes
     * it is the plane, and `position` is in strips. */
    double y;
} gem_listed_cluster;

/* The cluster is valid during the call. Anything but GEM_OK ends the list, and is returned. */
typedef gem_status gem_cluster_handler(void *context, const gem_listed_cluster *cluster);

/* Hands over every cluster, rejected ones too, in an order that no option changes. This is a pass
 * of its own, and needs no run. With `cpu` and `cuda` it takes all their threads, but the handler
 * is called only on the calling one, while the others work on; so it must return, and not jump
 * out. */
gem_status gem_analyser_list_clusters(const gem_analyser *analyser, gem_cluster_handler *handler,
                                      void *context);

/* ======== Part 3: live analysis, where bytes go in as they arrive and slices come out ========
 *
 * A stream's clock is the time of its latest event, or what it was advanced to. A slice is handed
 * over, from within the call that completes it, once it ends before every stream's clock and before
 * the open pack began; under the local rule, at most max_span + max_gap ticks after its end. The
 * slices are those of gem_analyser_run, however the bytes were cut. */

typedef struct gem_live gem_live;

/* Allocates what a run of any length needs; only under the local rule do a few lists grow later.
 * The settings must give histogram.channels or detector.channels, and "dataset.record" says which
 * records are pushed. NULL options stand for the defaults; the back end is "cpu" or "cuda". */
gem_status gem_live_open(const uint32_t *first_channels, size_t streams,
                         const gem_settings *settings, const gem_options *options,
                         gem_slice_handler *handler, void *context, gem_live **live);

/* Takes a stream's next bytes, which may begin and end within a record; they are not needed after
 * the call. GEM_WOULD_BLOCK means that the stream is a whole buffer ahead of another: only `*taken`
 * bytes went in, and the rest must be pushed again. The stream furthest behind never blocks.
 *
 * Bytes that begin before the stream's clock are refused with GEM_FAILED, and nothing changes. If
 * time goes backwards within them, this call or a later one fails, and the analysis is over. */
gem_status gem_live_push(gem_live *live, size_t stream, const void *bytes, size_t size,
                         size_t *taken);

/* As a clock: the stream has ended. */
#define GEM_END_OF_STREAM UINT64_MAX

/* Promises that the stream has no more events before `clock`. A clock never goes back. */
gem_status gem_live_advance(gem_live *live, size_t stream, uint64_t clock);

/* A stream's clock, or 0 if there is no such stream. The lowest is the one that slices wait for. */
uint64_t gem_live_clock(const gem_live *live, size_t stream);

typedef struct gem_piece {
    const void *bytes;
    size_t size;    /* may be 0 */
    uint64_t clock; /* to advance to after these bytes, or 0 */
} gem_piece;

/* Pushes and advances every stream at once, and leaves in each piece what was not taken. This is
 * the fast way: what the other streams have caught up with is analysed where it lies, uncopied. */
gem_status gem_live_push_all(gem_live *live, gem_piece *pieces);

/* Allocates memory to receive a stream's bytes into. Push them from anywhere in it, and write over
 * those that a push has taken. With "cuda" it is pinned, so the GPU reads it with no copy on
 * the host. A stream can have one such buffer. It is aligned to 256 bytes, and gem_live_free frees
 * it. */
gem_status gem_live_buffer(gem_live *live, size_t stream, size_t bytes, void **memory);

/* Takes the [packs], the [clusters] and the calibration of `settings`, from slice `*slice` on, or
 * from the one after that of the slowest stream's clock if that is later. It says which, and
 * their version. A change that was due at that slice or after it is dropped. A pack is cut as at
 * its first tick, and an event is calibrated as at its own. At most 16 changes can wait for their
 * slices to be handed over; one more is GEM_WOULD_BLOCK. Settings with another "clusters.rule" or
 * [readout] are GEM_INVALID. */
gem_status gem_live_change(gem_live *live, const gem_settings *settings, uint64_t *slice,
                           uint64_t *version);

/* Ends every stream, and hands over the slices up to that of the latest event. It then fails if a
 * stream ended within a record. */
gem_status gem_live_finish(gem_live *live);

/* After gem_live_finish, the warnings about all its slices, from index 0; NULL after the last. */
const char *gem_live_warning(const gem_live *live, size_t index);

/* The events that calibrations have masked so far. No counter includes them. */
uint64_t gem_live_masked(const gem_live *live);

void gem_live_free(gem_live *live);

#ifdef __cplusplus
}
#endif

#endif
