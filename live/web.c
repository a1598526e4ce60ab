#include "live/web.h"

#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "base/trace.h"
#include "live/display.h"

extern const gem_embedded gem_page_files[];

enum { UPDATE_NS = 100 * GEM_NS_PER_MS };

typedef struct state {
    gem_display display;
    gem_server_totals totals;
    uint64_t pulse, latency_ns, slice_ns; /* of the latest slice, and when it came */
    size_t card_count;
    struct card {
        const char *state;
        uint64_t bytes;
    } cards[GEM_MAX_STREAMS];
} state;

struct gem_web {
    gem_http http;
    char title[GEM_VALUE_BYTES];
    uint64_t updated_ns;
    pthread_mutex_t lock;        /* of `handed` */
    state summed, handed, shown; /* the server's, the one between, and the browsers' */
};

/* ---- The browsers' thread ---- */

static json_t *json_cards(const state *shown) {
    json_t *cards = json_array();
    for (const struct card *card = shown->cards; card < shown->cards + shown->card_count; card++)
        gem_json_append(&cards,
                        json_pack("{ss sf}", "state", card->state, "bytes", (double)card->bytes));
    return cards;
}

static json_t *json_incidents(const gem_losses *losses) {
    json_t *incidents = json_array();
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
        if (losses->incidents[kind])
            gem_json_append(&incidents,
                            json_pack("{ss sf sf}", "kind", gem_incident_names[kind], "count",
                                      (double)losses->incidents[kind], "dropped_events",
                                      (double)losses->dropped_events[kind]));
    return incidents;
}

static double seconds_of(uint64_t ns) {
    return (double)ns / GEM_NS_PER_S;
}

static bool write_state(gem_web *self, FILE *body) {
    pthread_mutex_lock(&self->lock);
    self->shown = self->handed;
    pthread_mutex_unlock(&self->lock);
    const state *shown = &self->shown;
    const gem_server_totals *totals = &shown->totals;
    json_t *object = json_pack(
        "{so sI sf so so so so s{sf sf sf}}", "title", gem_json_text(self->title), "pulse",
        (json_int_t)shown->pulse, "age", seconds_of(gem_now_ns() - shown->slice_ns), "display",
        gem_json_display(&shown->display), "cards", json_cards(shown), "incidents",
        json_incidents(&totals->losses), "alarm",
        totals->alarm.is_watched ? gem_json_alarm(&totals->alarm) : json_null(), "latency",
        "latest", seconds_of(shown->latency_ns), "mean",
        seconds_of(totals->latency_sum_ns / GEM_MAX(totals->slices, 1)), "longest",
        seconds_of(totals->latency_max_ns));
    const bool is_written = object && json_dumpf(object, body, JSON_COMPACT) == 0;
    json_decref(object);
    return is_written;
}

static gem_http_reply reply(FILE *body, unsigned status, const char *type, const char *text) {
    return (gem_http_reply){fputs(text, body) < 0 ? 0 : status, type};
}

static gem_http_reply answer(void *web, const char *method, const char *path, FILE *body) {
    static const struct {
        const char *path, *name, *type;
    } files[] = {{"/", "index", "text/html; charset=utf-8"},
                 {"/style.css", "style", "text/css"},
                 {"/icon.svg", "icon", "image/svg+xml"},
                 {"/chart.js", "chart", "text/javascript; charset=utf-8"},
                 {"/room.js", "room", "text/javascript; charset=utf-8"}};
    if (strcmp(method, "GET") != 0)
        return reply(body, MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain", "The page is read-only.\n");
    if (!strcmp(path, "/state"))
        return (gem_http_reply){write_state(web, body) ? MHD_HTTP_OK : 0, "application/json"};
    for (size_t i = 0; i < GEM_COUNT(files); i++)
        if (!strcmp(path, files[i].path))
            return reply(body, MHD_HTTP_OK, files[i].type,
                         gem_embedded_find(gem_page_files, files[i].name)->text);
    return reply(body, MHD_HTTP_NOT_FOUND, "text/plain", "The only page is at /.\n");
}

/* ---- The server's thread ---- */

gem_status gem_web_open(const char *address, const gem_config *config, const gem_axes *axes,
                        gem_address *bound, gem_web **web) {
    gem_web *self = *web = calloc(1, sizeof *self);
    if (!self)
        return gem_fail_memory();
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memcpy(self->title, config->dataset.title, sizeof self->title);
    gem_display_start(&self->summed.display, config, axes);
    self->http = (gem_http){.handler = answer, .context = self, .has_thread = true};
    return gem_http_open(&self->http, address, bound);
}

void gem_web_add(gem_web *web, const gem_slice *slice, uint64_t pulse, uint32_t flags,
                 const gem_plasma_view *view, uint64_t latency_ns) {
    if (!web)
        return;
    gem_display_add(&web->summed.display, slice, flags, view);
    web->summed.pulse = pulse;
    web->summed.latency_ns = latency_ns;
    web->summed.slice_ns = gem_now_ns();
}

static const char *state_of(const gem_card *card, bool has_begun) {
    if (card->has_ended)
        return "ended";
    if (has_begun && !card->is_awaited)
        return gem_incident_names[card->absence];
    return card->is_known ? "sending" : "awaited";
}

void gem_web_update(gem_web *web, const gem_server_totals *totals, const gem_intake *intake) {
    if (!web || gem_now_ns() - web->updated_ns < UPDATE_NS || pthread_mutex_trylock(&web->lock))
        return;
    state *handed = &web->handed;
    *handed = web->summed;
    handed->totals = *totals;
    handed->card_count = intake->inbox->cards;
    for (size_t c = 0; c < handed->card_count; c++)
        handed->cards[c] =
            (struct card){state_of(&intake->cards[c], intake->has_begun), intake->cards[c].bytes};
    pthread_mutex_unlock(&web->lock);
    web->updated_ns = gem_now_ns();
}

void gem_web_close(gem_web *web) {
    if (web)
        gem_http_close(&web->http);
    free(web);
}
