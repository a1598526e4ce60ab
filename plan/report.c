#include "plan/report.h"

#include <math.h>
#include <string.h>

enum { LABEL_WIDTH = 42, VALUE_WIDTH = 11 };

static const char *basis_of(const gem_capacity *plan, gem_quantity_id id) {
    if (id < GEM_ASSUMPTIONS)
        return plan->assumptions.given[id] > 0 ? "given" : "assumed";
    return gem_quantities[id].is_measured ? "measured" : "modelled";
}

gem_label gem_beyond_text(unsigned beyond) {
    gem_label label = {""};
    for (size_t bit = 0, length = 0; gem_beyond_names[bit]; bit++)
        if (beyond >> bit & 1)
            length += (size_t)snprintf(label.text + length, sizeof label.text - length, "%s%s",
                                       length ? ", " : "", gem_beyond_names[bit]);
    return label;
}

void gem_capacity_print_values(const gem_capacity *plan, gem_quantity_id id, FILE *file) {
    const bool of_designs = id >= GEM_Q_OF_DESIGNS;
    unsigned beyond = 0;
    for (int d = 0; d < (of_designs ? GEM_DESIGNS : 1); d++) {
        const gem_estimate estimate = of_designs ? plan->designs[d].of[id] : plan->of[id];
        const unsigned own = isnan(estimate.value) ? 0 : estimate.beyond;
        fprintf(file, " %*s%c", VALUE_WIDTH,
                gem_format_in(gem_quantities[id].unit, estimate.value).text, own ? '*' : ' ');
        beyond |= own;
    }
    fprintf(file, " %s%s%s\n", basis_of(plan, id), beyond ? "; * extrapolated: " : "",
            gem_beyond_text(beyond).text);
}

void gem_capacity_print_designs(const gem_capacity *plan, FILE *file) {
    for (int d = 0; d < GEM_DESIGNS; d++)
        fprintf(file, " %s%*s", d ? " " : "", VALUE_WIDTH, plan->designs[d].name);
    fputc('\n', file);
}

static void print_verdict(const gem_capacity *plan, const gem_design *design, FILE *file) {
    fprintf(file, "\n%s (%s)\n", design->name, design->path);
    if (design->missing) {
        fprintf(file, "  Not planned: %s.\n", design->missing);
        return;
    }
    fprintf(file, "  What binds: %s.\n", design->binds);
    if (design->of[GEM_Q_ROOM_SERVE].beyond & GEM_BEYOND_SERVING)
        fputs("  Parts of serve were not measured this way, and have only rough built-in costs.\n",
              file);
    if (design->servers_set_by)
        fprintf(file, "  What takes more than one server: %s.\n", design->servers_set_by);
    if (design->of[GEM_Q_ROOM_CARD_LINK].value < plan->of[GEM_Q_MARGIN].value)
        fprintf(file,
                "  The busiest card's link %s, and no server mends that: lower "
                "detector.channels_per_card.\n",
                design->keeps_up ? "lacks the margin" : "cannot keep up");
    fprintf(file, "  Slices are %s for plasma control.\n",
            design->is_in_time ? "in time" : "too late");
}

static void print_loss_warning(const gem_capacity *plan, FILE *file) {
    const double limit = plan->of[GEM_Q_RATE_LIMIT].value;
    if (plan->of[GEM_Q_LOST_AT_PEAK].value > GEM_LOSS_LIMIT)
        fprintf(file,
                "\nPile-up and cuts take over %.0f %% of the photons%s. No server mends that.\n",
                100 * GEM_LOSS_LIMIT, limit == 0 ? ", at any rate" : " at the peak");
}

void gem_capacity_print(const gem_capacity *plan, const char *host, FILE *file) {
    static const char *const outputs[] = {"neither publish nor record", "publish", "record",
                                          "publish and record"};
    fprintf(file, "Measured on %s\nFor servers that %s their slices (--duty)\n", host,
            outputs[gem_assumed_outputs(&plan->assumptions)]);
    for (gem_quantity_id id = 0; id < GEM_QUANTITIES; id++) {
        const gem_quantity *quantity = &gem_quantities[id];
        if (id == GEM_Q_OF_DESIGNS) {
            fprintf(file, "\n%-*s", LABEL_WIDTH + 2, "designs, at the peak");
            gem_capacity_print_designs(plan, file);
        } else if (id == 0 || strcmp(quantity->section, quantity[-1].section) != 0) {
            fprintf(file, "\n%s\n", quantity->section);
        }
        fprintf(file, "  %-*s", LABEL_WIDTH, quantity->label);
        gem_capacity_print_values(plan, id, file);
    }
    for (int d = 0; d < GEM_DESIGNS; d++)
        print_verdict(plan, &plan->designs[d], file);
    print_loss_warning(plan, file);
}

json_t *gem_estimate_json(gem_estimate estimate, gem_unit unit, const char *basis) {
    const bool is_known = isfinite(estimate.value);
    json_t *reasons = json_array();
    for (size_t bit = 0; gem_beyond_names[bit]; bit++)
        if (is_known && estimate.beyond >> bit & 1)
            gem_json_append(&reasons, json_string(gem_beyond_names[bit]));
    json_t *value = !is_known ? json_null()
                    : unit == GEM_UNIT_COUNT && estimate.value < 0x1p53
                        ? json_integer((json_int_t)estimate.value)
                        : json_real(estimate.value);
    return json_pack("{so ss ss sb so}", "value", value, "unit", gem_unit_names[unit], "basis",
                     basis, "extrapolated", is_known && estimate.beyond, "beyond", reasons);
}

static json_t *add_section(const gem_capacity *plan, const gem_estimate *of, const char *section,
                           json_t *object) {
    for (gem_quantity_id id = 0; id < GEM_QUANTITIES; id++)
        if (!strcmp(gem_quantities[id].section, section))
            gem_json_put(&object, gem_quantities[id].key,
                         gem_estimate_json(of[id], gem_quantities[id].unit, basis_of(plan, id)));
    return object;
}

static json_t *describe_design(const gem_capacity *plan, const gem_design *design) {
    if (design->missing)
        return json_pack("{ss ss sb ss}", "name", design->name, "path", design->path, "planned",
                         false, "reason", design->missing);
    return add_section(plan, design->of, "designs",
                       json_pack("{ss ss sb ss ss? sb sb}", "name", design->name, "path",
                                 design->path, "planned", true, "binds", design->binds,
                                 "servers_set_by", design->servers_set_by, "keeps_up",
                                 design->keeps_up, "in_time", design->is_in_time));
}

static json_t *describe_cards(const gem_capacity *plan) {
    const unsigned beyond = plan->of[GEM_Q_EVENTS].beyond;
    json_t *cards = json_array();
    for (size_t card = 0; card < plan->demand.cards; card++) {
        const gem_estimate events = {plan->demand.mean.card_events[card], beyond};
        const gem_estimate bytes = {events.value * gem_demand_event_bytes(&plan->demand), beyond};
        gem_json_append(&cards,
                        json_pack("{so so}", "events_per_second",
                                  gem_estimate_json(events, GEM_UNIT_EVENT_RATE, "modelled"),
                                  "bytes_per_second",
                                  gem_estimate_json(bytes, GEM_UNIT_BYTE_RATE, "modelled")));
    }
    return cards;
}

json_t *gem_capacity_json(const gem_capacity *plan, const char *host) {
    json_t *designs = json_array();
    json_t *report = json_pack("{sf so ss}", "events_per_second", plan->of[GEM_Q_EVENTS].value,
                               "measured_on", gem_json_text(host), "outputs",
                               gem_outputs_names[gem_assumed_outputs(&plan->assumptions)]);
    for (gem_quantity_id id = 0; id < GEM_Q_OF_DESIGNS; id++) {
        const char *section = gem_quantities[id].section;
        if (!json_object_get(report, section))
            gem_json_put(&report, section, add_section(plan, plan->of, section, json_object()));
    }
    for (int d = 0; d < GEM_DESIGNS; d++)
        gem_json_append(&designs, describe_design(plan, &plan->designs[d]));
    gem_json_put(&report, "designs", designs);
    gem_json_put(&report, "cards", describe_cards(plan));
    return report;
}
