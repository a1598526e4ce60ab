/* The report's tables, each with the study's values beside the measured ones. */
#include <math.h>
#include <string.h>

#include "paper/reporter/study.h"

static bool was_run(bool has_results, FILE *out) {
    if (!has_results)
        fputs("Not run here: it needs a GPU.\n", out);
    return has_results;
}

static void link_figure(const char *name, FILE *out) {
    fprintf(out, "\n![%s](%s.svg)\n", name, name);
}

/* An empty cell for what is not known. */
static void write_cell(double value, FILE *out) {
    fprintf(out, " %s |", value > 0 ? gem_format_rounded(value).text : "");
}

static double ms_of(const gem_entry *entry) {
    return entry ? entry->time.median * 1e-6 : 0;
}

static double gib_a_second_of(const gem_entry *entry) {
    return entry ? gem_entry_gib_a_second(entry, entry->time.median) : 0;
}

/* Fills `sms` with the numbers of multiprocessors that were measured, and counts them. */
static int list_sms(const study *s, double sms[2]) {
    sms[0] = s->few_sms;
    sms[1] = s->all_sms;
    return s->few_sms == s->all_sms ? 1 : 2;
}

static void end_header(int columns, FILE *out) {
    fputs("\n|", out);
    while (columns-- > 0)
        fputs("--:|", out);
    fputc('\n', out);
}

static void write_condition(const char *what, double published, double here, FILE *out) {
    fprintf(out, "| %s | %s | %s |\n", what,
            published > 0 ? gem_format_rounded(published).text : "not given",
            isnormal(here) ? gem_format_rounded(here).text : "not measured");
}

void write_conditions(const study *s, FILE *out) {
    const gem_entry *cuda = study_cuda(s, s->few_sms);
    const double published = study_published(s, NULL, "multiprocessors");
    if (!was_run(cuda, out))
        return;
    if (s->few_sms == published)
        fprintf(out,
                "The verdicts use %g of this card's %g multiprocessors (SMs), as many as the "
                "study's card has.\n",
                s->few_sms, s->all_sms);
    else
        fprintf(out,
                "**This card or its driver could not give the study's %g multiprocessors "
                "(SMs).** The verdicts use the whole card, which has %g.\n",
                published, s->all_sms);
    const json_t *clocks = json_object_get(cuda->typical, "clocks"),
                 *reading = json_object_get(json_object_get(s->result[TABLES].context, "ceilings"),
                                            "device_read");
    fputs("\n| still unequal | study | here |\n|---|--:|--:|\n", out);
    write_condition("the GPU's clock, MHz", 0, gem_json_number_at(clocks, "gpu_mhz"), out);
    write_condition("its memory's clock, MHz", 0, gem_json_number_at(clocks, "gpu_memory_mhz"),
                    out);
    write_condition("reading its memory, GB/s", 0,
                    gem_json_number_at(reading, "bytes") / gem_json_number_at(reading, "real_time"),
                    out);
    write_condition("the link, as the input's upload, GB/s",
                    study_published(s, NULL, "input_mib") * GEM_MIB /
                        (study_published(s, "table2_ms", "upload") * 1e6),
                    cuda->bytes / gem_entry_phase_ns(cuda, GEM_PHASE_UPLOAD), out);
}

static void write_times(const study *s, const gem_summary *result, FILE *out) {
    fputs("| program | study, ms | study, × sequential | here, ms | here, × `seq` | noise "
          "|\n|---|--:|--:|--:|--:|--:|\n",
          out);
    for (const gem_entry *entry = result->entries; entry < result->entries + result->count;
         entry++) {
        if (!study_row_matches(entry->typical, (gem_label){"transfer=pinned"}))
            continue;
        const bool as_in_study =
            strcmp(entry->backend, "cuda-paper") != 0 || entry == study_cuda(s, s->few_sms);
        const double published = as_in_study ? study_published(s, "table1_ms", entry->backend) : 0;
        fprintf(out, "| `%s` |", gem_summary_label(result, entry, "transfer").text);
        write_cell(published, out);
        write_cell(published > 0 ? study_published(s, "table1_ms", "seq") / published : 0, out);
        write_cell(ms_of(entry), out);
        write_cell(gem_summary_speedup(result, entry), out);
        fprintf(out, " %.1f %% |\n", 100 * gem_quartiles_noise(entry->time));
    }
}

void write_table1(const study *s, FILE *out) {
    write_times(s, &s->result[TABLES], out);
    const char *backend;
    json_t *reason;
    json_object_foreach(json_object_get(s->result[TABLES].context, "left_out"), backend, reason) {
        fprintf(out, "\n`%s` is not run here: %s.\n", backend, json_string_value(reason));
    }
    link_figure("table1", out);
    if (!s->result[OCTAVE].count) {
        fputs("\nThe MATLAB script is not run here: it needs Octave.\n", out);
        return;
    }
    fprintf(out, "\nOctave has a run of its own, beside `seq`, on %s host (%s):\n\n",
            study_is_on_main_host(s, OCTAVE) ? "the same" : "another",
            gem_summary_host(&s->result[OCTAVE]).text);
    write_times(s, &s->result[OCTAVE], out);
    link_figure("octave", out);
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
    if (!was_run(study_cuda(s, s->few_sms), out))
        return;
    fprintf(out,
            "| phase, on %g SMs | study | fresh buffers | reused buffers | reused, resident | "
            "fresh, pageable |\n|---|--:|--:|--:|--:|--:|\n",
            s->few_sms);
    for (size_t r = 0; r < GEM_COUNT(rows); r++) {
        const gem_phase phase = rows[r].phase;
        fprintf(out, "| %s |", rows[r].name);
        const double published =
            study_published(s, "table2_ms", phase == GEM_PHASES ? "total" : gem_phase_names[phase]);
        fprintf(out, " %.1f (%.1f %%) |", published,
                100 * published / study_published(s, "table2_ms", "total"));
        for (size_t c = 0; c < GEM_COUNT(columns); c++) {
            const gem_entry *entry =
                study_find(s, TABLES, "backend=cuda-paper sms=%g %s", s->few_sms, columns[c]);
            double ms = entry && phase < GEM_PHASES ? gem_entry_phase_ns(entry, phase) * 1e-6
                                                    : ms_of(entry);
            if (entry && phase == GEM_PHASE_ALLOCATE)
                ms += gem_entry_phase_ns(entry, GEM_PHASE_FREE) * 1e-6;
            write_share(ms, ms_of(entry), out);
        }
        fputc('\n', out);
    }
    link_figure("table2", out);
}

void write_figure9(const study *s, FILE *out) {
    double sms[2];
    const int sizes = list_sms(s, sms);
    if (!was_run(s->result[FIGURE9].count, out))
        return;
    fputs("| threads a block | study, no transfers, ms |", out);
    for (int i = 0; i < sizes; i++)
        fprintf(out, " %g SMs, no transfers | with transfers |", sms[i]);
    end_header(2 + 2 * sizes, out);
    for (unsigned block = 1; block <= 1024; block *= 2) {
        fprintf(out, "| %u |", block);
        write_cell(block == study_published(s, NULL, "best_block")
                       ? study_published(s, NULL, "kernels_ms")
                       : 0,
                   out);
        for (int column = 0; column < 2 * sizes; column++)
            write_cell(ms_of(study_find(s, FIGURE9, "block=%u sms=%g transfer=%s", block,
                                        sms[column / 2], column % 2 ? "pinned" : "resident")),
                       out);
        fputc('\n', out);
    }
    link_figure("figure9", out);
}

void write_figure10(const study *s, FILE *out) {
    double sms[2];
    const int sizes = list_sms(s, sms);
    if (!was_run(s->result[FIGURE10].count, out))
        return;
    fputs("| input | study, GiB/s |", out);
    for (int i = 0; i < sizes; i++)
        fprintf(out, " %g SMs |", sms[i]);
    end_header(2 + sizes, out);
    for (int tenths = 1; tenths <= 10; tenths++) {
        const double fraction = tenths / 10.0;
        fprintf(out, "| %d %% |", 10 * tenths);
        write_cell(fraction == study_published(s, NULL, "peak_fraction")
                       ? study_published(s, NULL, "peak_gib_a_second")
                   : tenths == 10 ? study_published(s, NULL, "full_gib_a_second")
                                  : 0,
                   out);
        for (int i = 0; i < sizes; i++)
            write_cell(
                gib_a_second_of(study_find(s, FIGURE10, "sms=%g fraction=%g", sms[i], fraction)),
                out);
        fputc('\n', out);
    }
    link_figure("figure10", out);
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
            const gem_entry *entry = study_find(s, TABLES, "backend=%s buffers=reused sms=%g %s",
                                                designs[d][1 + tuned], s->all_sms, designs[d][3]);
            fprintf(out, "| %s | `%s` |", tuned ? "" : designs[d][0], designs[d][1 + tuned]);
            write_cell(ms_of(entry), out);
            write_cell(gib_a_second_of(entry), out);
            if (entry && entry->floor.ceiling && entry->floor.ns > entry->time.median)
                fprintf(out, " at `%s`, as far as that was measured |\n", entry->floor.ceiling);
            else if (entry && entry->floor.ceiling)
                fprintf(out, " %.1f %% of `%s` |\n", 100 * entry->floor.ns / entry->time.median,
                        entry->floor.ceiling);
            else
                fputs(" not run here |\n", out);
        }
    link_figure("designs", out);
}

void write_launches(const study *s, FILE *out) {
    static const gem_ncu_metric metrics[] = {GEM_NCU_BYTES_PERCENT, GEM_NCU_INSTRUCTIONS_PERCENT,
                                             GEM_NCU_OCCUPANCY_PERCENT, GEM_NCU_ACTIVE_LANES};
    if (!s->profile.count) {
        fputs("Not run here: the profile needs a GPU, Nsight Compute and access to its counters.\n",
              out);
        return;
    }
    fputs("Nsight Compute's view of `cuda-paper`, on the whole card and with resident input:\n\n"
          "| block | kernel | ms | memory, % of peak | issue, % of peak | occupancy, % | "
          "active lanes a warp |\n|--:|---|--:|--:|--:|--:|--:|\n",
          out);
    for (size_t i = 0; i < s->profile.count; i++) {
        const gem_ncu_launch *launch = &s->profile.launches[i];
        fprintf(out, "| %lu | `%s` |", launch->block, launch->kernel);
        write_cell(launch->metric[GEM_NCU_NS] * 1e-6, out);
        for (size_t m = 0; m < GEM_COUNT(metrics); m++)
            fprintf(out, " %.1f |", launch->metric[metrics[m]]);
        fputc('\n', out);
    }
}
