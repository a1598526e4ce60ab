#include "plan/readouts_report.h"

#include <inttypes.h>
#include <math.h>

#include "plan/report.h"

static const struct {
    const char *key;
    gem_unit unit;
} merits[GEM_MERITS] = {{"efficiency", GEM_UNIT_SHARE},
                        {"ghosts", GEM_UNIT_SHARE},
                        {"resolution", GEM_UNIT_FACTOR},
                        {"data_rate", GEM_UNIT_BYTE_RATE},
                        {"servers", GEM_UNIT_COUNT}};

static gem_short_text show(const gem_prospect *prospect, gem_merit merit) {
    const double value = prospect->of[merit].value;
    gem_short_text text = gem_format_in(merits[merit].unit, value);
    if (merit == GEM_RESOLUTION && !isnan(value))
        snprintf(text.text, sizeof text.text, "%.3f", value);
    return text;
}

static gem_short_text show_rate(double rate) {
    return gem_format_in(GEM_UNIT_PHOTON_RATE, rate);
}

static gem_label describe(const gem_config *config) {
    const uint64_t channels = config->detector.channels.value, columns = config->readout.columns;
    gem_label label;
    if (config->readout.layout == GEM_ROW)
        snprintf(label.text, sizeof label.text, "a row of %" PRIu64 " strips", channels);
    else if (gem_layout_has_pads(config->readout.layout))
        snprintf(label.text, sizeof label.text, "%" PRIu64 " x %" PRIu64 " %s pads", columns,
                 (channels + columns - 1) / columns,
                 config->readout.layout == GEM_SQUARE ? "square" : "hexagonal");
    else
        snprintf(label.text, sizeof label.text, "%u planes of %" PRIu64 " strips",
                 gem_layout_planes(config->readout.layout), columns);
    return label;
}

static void print_contender(const gem_contender *own, size_t rates, FILE *file) {
    fprintf(file, "%s: %s on %.0f cards\n%12s", own->name, describe(&own->config).text,
            own->at->cards, "photons");
    for (gem_merit merit = 0; merit < GEM_MERITS; merit++)
        fprintf(file, " %11s", merits[merit].key);
    for (const gem_prospect *at = own->at; at < own->at + rates; at++) {
        fprintf(file, "\n%12s", show_rate(at->rate).text);
        for (gem_merit merit = 0; merit < GEM_MERITS; merit++)
            fprintf(file, " %11s", show(at, merit).text);
        fprintf(file, " %s%s", at->design ? at->design : "", at->of[GEM_SERVERS].beyond ? "*" : "");
        if (at->servers_set_by)
            fprintf(file, " (%s)", at->servers_set_by);
        if (at->link_headroom < 1)
            fputs("  too much for a card's link", file);
    }
    fputs("\n\n", file);
}

static void print_limits(const gem_contest *contest, FILE *file) {
    fprintf(file,
            "A readout holds a rate if it finds %.0f %% of the photons, with at most %.0f %% of "
            "ghosts.\n",
            100 * (1 - GEM_LOSS_LIMIT), 100 * GEM_GHOST_LIMIT);
    for (const gem_contender *own = contest->contenders; own < contest->contenders + contest->count;
         own++) {
        if (isnan(own->limit))
            fprintf(file, "  %s does not hold even %s, where its largest loss is `%s`", own->name,
                    show_rate(own->at->rate).text, gem_loss_names[own->at->main_loss]);
        else
            fprintf(file, "  %s holds %s %s", own->name,
                    own->limit < own->at[contest->rates - 1].rate ? "up to" : "at least",
                    show_rate(own->limit).text);
        fputs(own->config.readout.layout == GEM_ROW ? ", but makes no image.\n" : ".\n", file);
    }
}

static void print_build(const gem_advice *advice, FILE *file) {
    const gem_prospect *at = &advice->prospect;
    const gem_config *config = &advice->config;
    fprintf(file, "build %s", describe(config).text);
    if (advice->scale > 1)
        fprintf(file, ",\n%u times as wide as %s at the same pitch", advice->scale,
                advice->choice->name);
    fprintf(file, ". It finds %s of the photons, with %s of ghosts.\n",
            show(at, GEM_EFFICIENCY).text, show(at, GEM_GHOSTS).text);
    fprintf(file, "It sends %s from %.0f cards of %" PRIu64 " channels",
            show(at, GEM_DATA_RATE).text, at->cards, config->detector.channels_per_card);
    if (at->design)
        fprintf(file, ", to %s server%s of the %s design%s", show(at, GEM_SERVERS).text,
                at->of[GEM_SERVERS].value > 1 ? "s" : "", at->design,
                at->of[GEM_SERVERS].beyond ? "*" : "");
    fprintf(file, ".\nThe link of the busiest card %s %s its load.\n",
            at->link_headroom < 1 ? "is too slow: it carries" : "could carry",
            gem_format_in(GEM_UNIT_FACTOR, at->link_headroom).text);
    fprintf(file,
            "For its whole plan, give `gemsxr plan` the profile %s, any --profile and --set of "
            "this command, and\n  --set readout.columns=%u "
            "--set detector.channels=%" PRIu64 " --set detector.channels_per_card=%" PRIu64
            " --set histogram.group=%" PRIu64 " --set source.photon_rate=%.15g",
            advice->choice->name, config->readout.columns, config->detector.channels.value,
            config->detector.channels_per_card, config->histogram.group, at->rate);
    if (config->readout.layout == GEM_XYU)
        fprintf(file, " --set 'match.u=%s'", config->match.u);
    fputc('\n', file);
}

static void print_failure(const gem_advice *advice, FILE *file) {
    const gem_prospect *at = &advice->prospect;
    fprintf(file,
            "none of these will do.\nThe best is %s. With %s it finds %s of the photons, and its "
            "ghosts are %s.\n",
            advice->choice->name, describe(&advice->config).text, show(at, GEM_EFFICIENCY).text,
            show(at, GEM_GHOSTS).text);
    if (!gem_prospect_is_crowded(at))
        fprintf(file,
                "Its largest loss is `%s`, which a larger detector would not mend. Check the "
                "threshold, the cuts,\n"
                "[match] and the histogram's axes against the cloud and the spectrum; `gemsxr "
                "score` lists all losses.\n",
                gem_loss_names[at->main_loss]);
}

void gem_contest_print(const gem_contest *contest, const char *host, FILE *file) {
    const gem_advice *advice = &contest->advice;
    fprintf(
        file,
        "All is modelled. The resolution is sigma along x, in pitches. Servers marked * are\n"
        "extrapolated, and a dash stands for too few photons or no measurement. The servers are "
        "like\n%s.\n\n",
        host);
    for (size_t c = 0; c < contest->count; c++)
        print_contender(&contest->contenders[c], contest->rates, file);
    print_limits(contest, file);
    if (!advice->choice)
        return;
    fprintf(file, "\nFor a camera that takes %s, ", show_rate(advice->prospect.rate).text);
    if (advice->holds)
        print_build(advice, file);
    else
        print_failure(advice, file);
}

static json_t *describe_prospect(const gem_prospect *at) {
    json_t *object = json_pack("{sf ss? sI sf}", "photon_rate", at->rate, "design", at->design,
                               "cards", (json_int_t)at->cards, "link_headroom", at->link_headroom);
    gem_json_put(&object, "largest_loss", json_string(gem_loss_names[at->main_loss]));
    gem_json_put(&object, "servers_set_by", json_pack("s?", at->servers_set_by));
    for (gem_merit merit = 0; merit < GEM_MERITS; merit++)
        gem_json_put(&object, merits[merit].key,
                     gem_estimate_json(at->of[merit], merits[merit].unit, "modelled"));
    return object;
}

json_t *gem_contest_json(const gem_contest *contest, const char *host) {
    const gem_advice *advice = &contest->advice;
    json_t *readouts = json_array();
    for (const gem_contender *own = contest->contenders; own < contest->contenders + contest->count;
         own++) {
        json_t *points = json_array();
        for (size_t r = 0; r < contest->rates; r++)
            gem_json_append(&points, describe_prospect(&own->at[r]));
        gem_json_append(&readouts,
                        json_pack("{so so so}", "name", gem_json_text(own->name), "rate_limit",
                                  gem_estimate_json((gem_estimate){own->limit, 0},
                                                    GEM_UNIT_PHOTON_RATE, "modelled"),
                                  "points", points));
    }
    json_t *advised =
        advice->choice ? json_pack("{so sb si so so}", "name", gem_json_text(advice->choice->name),
                                   "holds", advice->holds, "scale", (int)advice->scale, "point",
                                   describe_prospect(&advice->prospect), "settings",
                                   gem_json_settings(&advice->config))
                       : json_null();
    return json_pack("{so so so}", "host", gem_json_text(host), "readouts", readouts, "advice",
                     advised);
}
