/* Ranges are kept in memory until the end, so that recording costs a sample little. */
#include "io/chrome_trace.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/trace.h"
#include "base/wait.h"
#include "io/json.h"

typedef struct range {
    const char *name;
    char lane[24];
    uint64_t begin, end;
} range;

static struct recording {
    gem_output *output;
    uint64_t began;
    range *ranges;
    size_t count, capacity;
    bool overflowed;
} recording;

static void record(const char *name, const char *lane, uint64_t begin, uint64_t end) {
    range heard = {.name = name, .begin = begin, .end = end};
    snprintf(heard.lane, sizeof heard.lane, "%s", lane);
    static gem_lock lock;
    gem_lock_take(&lock);
    range *ranges =
        gem_array_with_room(recording.ranges, recording.count, &recording.capacity, sizeof heard);
    if (ranges) {
        recording.ranges = ranges;
        ranges[recording.count++] = heard;
    } else {
        recording.overflowed = true;
    }
    gem_lock_release(&lock);
}

gem_status gem_chrome_trace_start(const char *path) {
    if (!path)
        return GEM_OK;
    GEM_TRY(gem_output_open(path, &recording.output));
    recording.began = gem_now_ns();
    gem_trace_listen(record);
    return GEM_OK;
}

/* Each lane is a thread of the trace, numbered as it first appears. */
static json_t *describe_ranges(void) {
    json_t *events = json_array(), *threads = json_object();
    for (const range *r = recording.ranges; r < recording.ranges + recording.count; r++) {
        if (!json_object_get(threads, r->lane)) {
            gem_json_put(&threads, r->lane,
                         json_integer((json_int_t)json_object_size(threads) + 1));
            gem_json_append(&events,
                            json_pack("{ss ss si sO s{ss}}", "name", "thread_name", "ph", "M",
                                      "pid", 1, "tid", json_object_get(threads, r->lane), "args",
                                      "name", r->lane));
        }
        gem_json_append(&events,
                        json_pack("{ss ss ss si sO sf sf}", "name", r->name, "cat", "gemsxr", "ph",
                                  "X", "pid", 1, "tid", json_object_get(threads, r->lane), "ts",
                                  (double)(r->begin - recording.began) * 1e-3, "dur",
                                  (double)(r->end - r->begin) * 1e-3));
    }
    json_decref(threads);
    return json_pack("{so}", "traceEvents", events);
}

gem_status gem_chrome_trace_finish(gem_status status) {
    gem_trace_listen(NULL);
    if (recording.output && status == GEM_OK) {
        json_t *trace = recording.overflowed ? NULL : describe_ranges();
        status = gem_json_write(gem_output_file(recording.output), trace);
        if (status == GEM_OK)
            status = gem_output_commit(&recording.output, 1);
        json_decref(trace);
    }
    gem_output_close(recording.output);
    free(recording.ranges);
    recording = (struct recording){0};
    return status;
}
