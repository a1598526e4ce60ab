#include "plots/titles.h"

#include <string.h>

void gem_result_figure_describe(const gem_summary *summary, const char *what, gem_figure *figure) {
    const json_t *settings = json_object_get(summary->context, "settings");
    const char *title = gem_json_string_at(settings, "dataset.title");
    gem_label heading, size = {""}, caption;
    if (gem_summary_has_one_size(summary))
        snprintf(size.text, sizeof size.text, ", %s million events",
                 gem_format_rounded(summary->entries[0].events * 1e-6).text);
    snprintf(heading.text, sizeof heading.text, "%s%s%s%.99s%s", title, *title ? ": " : "", what,
             size.text, gem_summary_is_incomplete(summary) ? " (incomplete)" : "");
    const gem_label shared = gem_summary_shared_label(summary);
    snprintf(caption.text, sizeof caption.text, "%.200s%s%.300s", shared.text,
             *shared.text ? "; on " : "", gem_summary_host(summary).text);
    gem_figure_text(figure, "heading", heading.text);
    gem_figure_text(figure, "caption", caption.text);
}

unsigned gem_result_figure_width(const gem_summary *summary, const char *axis) {
    enum { USUAL = 960, LEAST_PLOT = 520, A_LETTER = 9 };
    size_t width = USUAL;
    for (size_t i = 0; i < summary->count; i++) {
        const size_t letters = strlen(gem_summary_label(summary, &summary->entries[i], axis).text);
        width = GEM_MAX(width, LEAST_PLOT + A_LETTER * letters);
    }
    return (unsigned)width;
}

bool gem_entry_is_published(const gem_entry *entry) {
    return json_is_true(json_object_get(entry->typical, "published"));
}
