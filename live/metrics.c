#include "live/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <microhttpd.h>

#include "base/trace.h"

/* The upper bounds in seconds; the last bucket has none. */
static const double bounds[GEM_LATENCY_BUCKETS - 1] = {
    5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 5};

void gem_totals_add_slice(gem_server_totals *totals, const gem_slice *slice, uint32_t flags,
                          uint64_t latency_ns) {
    totals->slices++;
    totals->flagged_slices += flags != 0;
    totals->version = slice->version;
    for (size_t c = 0; c < GEM_COUNTERS; c++)
        totals->counters[c] += slice->counters[c];
    size_t bucket = 0;
    while (bucket < GEM_COUNT(bounds) && (double)latency_ns / GEM_NS_PER_S > bounds[bucket])
        bucket++;
    totals->latencies[bucket]++;
    totals->latency_sum_ns += latency_ns;
    totals->latency_max_ns = GEM_MAX(totals->latency_max_ns, latency_ns);
}

typedef struct page {
    FILE *file;
    const char *name; /* of the family being written */
} page;

/* By Prometheus's convention, a counter's name ends in _total. */
static void family(page *out, const char *name, const char *help) {
    out->name = name;
    fprintf(out->file, "# HELP gemsxr_%s %s\n# TYPE gemsxr_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void single(page *out, const char *name, double value, const char *help) {
    family(out, name, help);
    fprintf(out->file, isnan(value) ? "gemsxr_%s NaN\n" : "gemsxr_%s %.15g\n", name, value);
}

static void labelled(const page *out, const char *label, const char *text, uint64_t value) {
    fprintf(out->file, "gemsxr_%s{%s=\"%s\"} %" PRIu64 "\n", out->name, label, text, value);
}

static void of_card(const page *out, size_t card, uint64_t value) {
    fprintf(out->file, "gemsxr_%s{card=\"%zu\"} %" PRIu64 "\n", out->name, card, value);
}

static void write_cards(page *out, const gem_intake *intake) {
    const size_t count = intake->inbox->cards;
    family(out, "received_bytes_total", "Bytes of records from each card.");
    for (size_t c = 0; c < count; c++)
        of_card(out, c, intake->cards[c].bytes);
    family(out, "received_messages_total", "Messages from each card.");
    for (size_t c = 0; c < count; c++)
        of_card(out, c, intake->cards[c].messages);
    family(out, "card_up", "1 while slices wait for the card.");
    for (size_t c = 0; c < count; c++)
        of_card(out, c, intake->cards[c].is_awaited);
}

static void write_losses(page *out, const gem_losses *losses) {
    family(out, "incidents_total", "Things that went wrong.");
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
        labelled(out, "kind", gem_incident_names[kind], losses->incidents[kind]);
    family(out, "dropped_events_total", "Events that arrived and were not analysed.");
    for (size_t kind = 0; kind < GEM_INCIDENTS; kind++)
        labelled(out, "kind", gem_incident_names[kind], losses->dropped_events[kind]);
    single(out, "missing_messages_total", (double)losses->missing_messages,
           "Messages that never arrived.");
}

static void write_latency(page *out, const gem_server_totals *totals) {
    static const char name[] = "gemsxr_latency_seconds";
    fprintf(out->file,
            "# HELP %s From the message that completes a slice to its publication.\n"
            "# TYPE %s histogram\n",
            name, name);
    uint64_t below = 0;
    for (size_t bucket = 0; bucket < GEM_COUNT(bounds); bucket++)
        fprintf(out->file, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bounds[bucket],
                below += totals->latencies[bucket]);
    fprintf(out->file, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n%s_sum %.9f\n%s_count %" PRIu64 "\n",
            name, totals->slices, name, (double)totals->latency_sum_ns / GEM_NS_PER_S, name,
            totals->slices);
    single(out, "latency_max_seconds", (double)totals->latency_max_ns / GEM_NS_PER_S,
           "The longest latency so far.");
}

static void write_alarm(page *out, const gem_alarm_totals *alarm) {
    single(out, "alarm", alarm->is_on, "1 while the alarm is on.");
    single(out, "alarms_total", (double)alarm->count, "Alarms that have begun.");
    single(out, "impurity_ratio", alarm->ratio, "The core's impurity band over the rest.");
    single(out, "usual_impurity_ratio", alarm->usual, "What the alarm compares that with.");
}

static void write_page(page *out, const gem_metrics *self) {
    const gem_server_totals *totals = self->totals;
    write_cards(out, self->intake);
    single(out, "received_bytes_per_second", self->bytes_per_second, "Over the last second.");
    single(out, "slices_per_second", self->slices_per_second, "Over the last second.");
    single(out, "pulses_total", (double)totals->pulses, "Pulses that are finished.");
    single(out, "slices_total", (double)totals->slices, "Slices that are finished.");
    single(out, "flagged_slices_total", (double)totals->flagged_slices, "Those with any flag.");
    single(out, "version", (double)totals->version, "Of the last slice's cuts and calibration.");
    family(out, "analysed_total", "The counters of the finished slices, and masked events.");
    for (gem_counter c = 0; c < gem_counters_shown(totals->layout); c++)
        labelled(out, "counter", gem_counter_name(c), totals->counters[c]);
    labelled(out, "counter", "masked", totals->masked);
    family(out, "queue_bytes", "What waits for the analysis, and for the disk.");
    labelled(out, "queue", "input", gem_queue_bytes(&self->intake->inbox->queue));
    labelled(out, "queue", "disk", gem_queue_bytes(self->disk_queue));
    family(out, "subscribed", "1 while someone takes this form.");
    for (gem_form form = 0; form < gem_forms_offered(totals->alarm.is_watched); form++)
        labelled(out, "form", gem_form_names[form], self->publisher->subscriptions[form] > 0);
    write_losses(out, &totals->losses);
    write_latency(out, totals);
    if (totals->alarm.is_watched)
        write_alarm(out, &totals->alarm);
}

/* Every request gets the one page, whatever its method and path. */
static gem_http_reply answer(void *metrics, const char *method, const char *path, FILE *body) {
    (void)method, (void)path;
    write_page(&(page){.file = body}, metrics);
    return (gem_http_reply){MHD_HTTP_OK, "text/plain; version=0.0.4"};
}

gem_status gem_metrics_open(gem_metrics *metrics, const char *address, gem_address *bound) {
    metrics->second_began_ns = gem_now_ns();
    metrics->http = (gem_http){.handler = answer, .context = metrics};
    return gem_http_open(&metrics->http, address, bound);
}

static void update_rates(gem_metrics *self) {
    const gem_server_totals *totals = self->totals;
    const uint64_t now = gem_now_ns();
    const double seconds = (double)(now - self->second_began_ns) / GEM_NS_PER_S;
    if (seconds < 1)
        return;
    self->bytes_per_second = (double)(totals->bytes - self->bytes) / seconds;
    self->slices_per_second = (double)(totals->slices - self->slices) / seconds;
    self->second_began_ns = now;
    self->bytes = totals->bytes;
    self->slices = totals->slices;
}

void gem_metrics_answer(gem_metrics *metrics) {
    update_rates(metrics);
    gem_http_answer(&metrics->http);
}

void gem_metrics_close(gem_metrics *metrics) {
    gem_http_close(&metrics->http);
}
