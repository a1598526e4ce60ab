/* The report's tables, each with the study's values beside the measured ones, and its figure. */
#include <string.h>

#include "paper/reporter/study.h"

static bool was_run(const study *s, experiment e, FILE *out) {
    if (!s->result[e].count)
        fputs("Not run here: it needs a GPU.\n", out);
    return s->result[e].count > 0;
}

static void write_figure(experiment e, FILE *out) {
    fprintf(out, "\n![%s](%s.svg)\n", experiment_names[e], experiment_names[e]);
}

/* An empty cell for what is not known. */
static void write_cell(double value, FILE *out) {
    fprintf(out, " %s |", value > 0 ? gem_format_rounded(value).text : "");
}

static double ms_of(const gem_entry *entry) {
    return entry ? entry->time.median * 1e-6 : 0;
}

static void write_times(const study *s, const gem_summary *result, FILE *out) {
    fputs("| program | study, ms | study, × sequential | here, ms | here, × `seq` | noise "
          "|\n|---|--:|--:|--:|--:|--:|\n",
          out);
    for (const gem_entry *entry = result->entries; entry < result->entries + result->count;
         entry++) {
        const bool as_in_study = strcmp(gem_json_string_at(entry->axes, "buffers"), "reused") != 0;
        const double published = as_in_study ? study_published(s, "table1_ms", entry->backend) : 0;
        fprintf(out, "| `%s` |", gem_summary_label(result, entry, NULL).text);
        write_cell(published, out);
        write_cell(published > 0 ? study_published(s, "table1_ms", "seq") / published : 0, out);
        write_cell(ms_of(entry), out);
        write_cell(gem_summary_speedup(result, entry), out);
        fprintf(out, " %.1f %% |\n", 100 * gem_quartiles_noise(entry->time));
    }
}

void write_table1(const study *s, FILE *out) {
    write_times(s, &s->result[TABLE1], out);
    const char *backend;
    json_t *reason;
    json_object_foreach(json_object_get(s->result[TABLE1].context, "left_out"), backend, reason) {
        fprintf(out, "\n`%s` is not run here: %s.\n", backend, json_string_value(reason));
    }
    write_figure(TABLE1, out);
    const gem_summary *other = &s->result[OTHER_HOST];
    if (other->count && study_octave_result(s) == other) {
        fprintf(out, "\nOctave was measured on another host (%s), against `seq` on that host:\n\n",
                gem_summary_host(other).text);
        write_times(s, other, out);
    }
}

static void write_share(double ms, double total, FILE *out) {
    if (ms > 0)
        fprintf(out, " %s (%.1f %%)", gem_format_rounded(ms).text, 100 * ms / total);
    fputs(" |", out);
}

void write_table2(const study *s, FILE *out) {
    static const char *const columns[] = {
        "transfer=pinned buffers=fresh", "transfer=pinned buffers=reused",
        "transfer=resident buffers=reused", "transfer=pageable buffers=fresh"};
    static const struct {
        const char *name;
        gem_phase phase;
    } rows[] = {{"input to the GPU", GEM_PHASE_UPLOAD},
                {"merge", GEM_PHASE_MERGE},
                {"range finding", GEM_PHASE_RANGES},
                {"pack, cluster, histogram", GEM_PHASE_ANALYSE},
                {"output from the GPU", GEM_PHASE_DOWNLOAD},
                {"allocation and freeing", GEM_PHASE_ALLOCATE},
                {"total", GEM_PHASES}};
    if (!was_run(s, TABLE2, out))
        return;
    fputs("| phase | study | fresh buffers | reused buffers | reused, resident | fresh, pageable "
          "|\n|---|--:|--:|--:|--:|--:|\n",
          out);
    for (size_t r = 0; r < GEM_COUNT(rows); r++) {
        const gem_phase phase = rows[r].phase;
        fprintf(out, "| %s |", rows[r].name);
        const double published =
            study_published(s, "table2_ms", phase == GEM_PHASES ? "total" : gem_phase_names[phase]);
        fprintf(out, " %.1f (%.1f %%) |", published,
                100 * published / study_published(s, "table2_ms", "total"));
        for (size_t c = 0; c < GEM_COUNT(columns); c++) {
            const gem_entry *entry = study_find(&s->result[TABLE2], "cuda-paper", "%s", columns[c]);
            const double total = entry ? gem_json_number_at(entry->typical, "real_time") : 0;
            double ns = entry && phase < GEM_PHASES ? gem_entry_phase_ns(entry, phase) : total;
            if (entry && phase == GEM_PHASE_ALLOCATE)
                ns += gem_entry_phase_ns(entry, GEM_PHASE_FREE);
            write_share(ns * 1e-6, total * 1e-6, out);
        }
        fputc('\n', out);
    }
    write_figure(TABLE2, out);
}

void write_figure9(const study *s, FILE *out) {
    if (!was_run(s, FIGURE9, out))
        return;
    const double shares[] = {1, study_long_range(s)};
    fprintf(out,
            "| threads a block | study, no transfers, ms | one event a thread, no transfers | with "
            "transfers | "
            "%.0f events a thread, no transfers | with transfers |\n|--:|--:|--:|--:|--:|--:|\n",
            shares[1]);
    for (unsigned block = 1; block <= 1024; block *= 2) {
        fprintf(out, "| %u |", block);
        write_cell(block == study_published(s, NULL, "best_block")
                       ? study_published(s, NULL, "kernels_ms")
                       : 0,
                   out);
        for (int column = 0; column < 4; column++)
            write_cell(ms_of(study_find(&s->result[FIGURE9], "cuda-paper",
                                        "block=%u events_per_thread=%.0f transfer=%s", block,
                                        shares[column / 2], column % 2 ? "pinned" : "resident")),
                       out);
        fputc('\n', out);
    }
    write_figure(FIGURE9, out);
}

void write_figure10(const study *s, FILE *out) {
    static const char *const backends[] = {"cuda-paper", "cuda-cub", "cuda"};
    if (!was_run(s, FIGURE10, out))
        return;
    fputs("| input | study, GiB/s | `cuda-paper` | `cuda-cub` | `cuda` |\n|--:|--:|--:|--:|--:|\n",
          out);
    for (int tenths = 1; tenths <= 10; tenths++) {
        const double fraction = tenths / 10.0;
        fprintf(out, "| %d %% |", 10 * tenths);
        write_cell(fraction == study_published(s, NULL, "peak_fraction")
                       ? study_published(s, NULL, "peak_gib_a_second")
                   : tenths == 10 ? study_published(s, NULL, "full_gib_a_second")
                                  : 0,
                   out);
        for (size_t b = 0; b < GEM_COUNT(backends); b++) {
            const gem_entry *entry =
                study_find(&s->result[FIGURE10], backends[b], "fraction=%g", fraction);
            write_cell(entry ? gem_entry_gib_a_second(entry, entry->time.median) : 0, out);
        }
        fputc('\n', out);
    }
    write_figure(FIGURE10, out);
}

void write_designs(const study *s, FILE *out) {
    static const char *const designs[][4] = {
        {"1. cards → CPU → storage", "seq", "cpu", ""},
        {"2. cards → CPU → GPU → CPU, over PCIe", "cuda-paper", "cuda", "transfer=pinned"},
        {"3. cards → GPU, by RDMA", "cuda-paper", "cuda", "transfer=resident"}};
    fputs("| design | back end | ms | GiB/s | share of its ceiling |\n|---|---|--:|--:|---|\n",
          out);
    for (size_t d = 0; d < GEM_COUNT(designs); d++)
        for (int tuned = 0; tuned < 2; tuned++) {
            const gem_entry *entry =
                study_find(&s->result[DESIGNS], designs[d][1 + tuned], "%s", designs[d][3]);
            fprintf(out, "| %s | `%s` |", tuned ? "" : designs[d][0], designs[d][1 + tuned]);
            write_cell(ms_of(entry), out);
            write_cell(entry ? gem_entry_gib_a_second(entry, entry->time.median) : 0, out);
            if (entry && entry->floor.ceiling && entry->floor.ns > entry->time.median)
                fprintf(out, " at `%s`, as far as that was measured |\n", entry->floor.ceiling);
            else if (entry && entry->floor.ceiling)
                fprintf(out, " %.1f %% of `%s` |\n", 100 * entry->floor.ns / entry->time.median,
                        entry->floor.ceiling);
            else
                fputs(" not run here |\n", out);
        }
    if (s->result[DESIGNS].count)
        write_figure(DESIGNS, out);
}

void write_launches(const study *s, FILE *out) {
    static const char *const metrics[] = {METRIC_MEMORY, METRIC_ISSUE, METRIC_OCCUPANCY,
                                          METRIC_LANES};
    if (!s->launches) {
        fputs("Not run here: the profile needs a GPU, Nsight Compute and access to its counters.\n",
              out);
        return;
    }
    fputs("Nsight Compute's view of `cuda-paper`, with resident input:\n\n"
          "| ranges | block | kernel | ms | memory, % of peak | issue, % of peak | occupancy, % | "
          "active lanes a warp |\n"
          "|---|--:|---|--:|--:|--:|--:|--:|\n",
          out);
    for (size_t i = 0; i < json_array_size(s->launches); i++) {
        const json_t *launch = json_array_get(s->launches, i);
        fprintf(out, "| %s | %.0f | `%s` |",
                study_launch_is_per_event(s, launch) ? "one event" : "long",
                gem_json_number_at(launch, "block"), gem_json_string_at(launch, "kernel"));
        write_cell(gem_json_number_at(launch, METRIC_NS) * 1e-6, out);
        for (size_t m = 0; m < GEM_COUNT(metrics); m++)
            fprintf(out, " %.1f |", gem_json_number_at(launch, metrics[m]));
        fputc('\n', out);
    }
}
