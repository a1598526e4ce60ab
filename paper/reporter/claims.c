/* Each claim of the study, with a verdict that is computed from the results. */
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "paper/reporter/study.h"

typedef enum verdict { DIFFERS, HOLDS, NOT_RUN } verdict;

typedef struct finding {
    verdict verdict;
    gem_label evidence;
} finding;

static const finding not_run = {NOT_RUN, {""}};

__attribute__((format(printf, 2, 3))) static finding found(bool holds, const char *format, ...) {
    finding result = {holds ? HOLDS : DIFFERS, {""}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.evidence.text, sizeof result.evidence.text, format, arguments);
    va_end(arguments);
    return result;
}

__attribute__((format(printf, 3, 4))) static void write_claim(FILE *out, finding result,
                                                              const char *format, ...) {
    static const char *const verdicts[] = {"differs here", "holds here", "not run here"};
    va_list arguments;
    va_start(arguments, format);
    fputs("| ", out);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fprintf(out, " | **%s** | %s |\n", verdicts[result.verdict], result.evidence.text);
}

static double tolerance(const study *s, const char *key) {
    return study_published(s, "tolerance", key);
}

static bool is_above(const study *s, double value, double other) {
    return value > other * (1 + tolerance(s, "level_percent") / 100);
}

static finding same_histogram(const study *s) {
    const gem_entry *programs[] = {study_find(study_octave_result(s), "octave", " "),
                                   study_find(&s->result[TABLE1], "seq", " "),
                                   study_find(&s->result[TABLE1], "cuda-paper", " ")};
    if (!programs[0] || !programs[1] || !programs[2])
        return not_run;
    const char *digest = gem_json_string_at(programs[1]->typical, "digest");
    const bool same = !strcmp(digest, gem_json_string_at(programs[0]->typical, "digest")) &&
                      !strcmp(digest, gem_json_string_at(programs[2]->typical, "digest"));
    return found(same, same ? "all have the digest `%s`" : "not all have the digest `%s`", digest);
}

static void write_speedup(const study *s, const gem_summary *result, const char *slow,
                          const char *fast, const char *key, const char *wording, FILE *out) {
    const gem_entry *before = study_find(result, slow, " ");
    const gem_entry *after =
        study_find(result, fast, "%s", strcmp(fast, "seq") ? "buffers=fresh" : "");
    const double published = study_published(s, "speedup", key);
    finding speedup = not_run;
    if (before && after) {
        const double ratio = before->time.median / after->time.median;
        speedup = found(fabs(log(ratio / published)) <= log(tolerance(s, "speedup_factor")),
                        "%s times%s", gem_format_rounded(ratio).text,
                        result == &s->result[TABLE1] ? "" : ", on the other host");
    }
    write_claim(out, speedup, wording, published);
}

/* The fastest and the slowest of a curve of Figure 9, from this block size on. */
static void find_extremes(const study *s, double share, double from, const gem_entry **best,
                          const gem_entry **worst) {
    *best = *worst = NULL;
    for (unsigned block = (unsigned)from; block <= 1024; block++) {
        const gem_entry *at =
            study_find(&s->result[FIGURE9], "cuda-paper",
                       "transfer=resident events_per_thread=%.0f block=%u", share, block);
        if (at && (!*best || at->time.median < (*best)->time.median))
            *best = at;
        if (at && (!*worst || at->time.median > (*worst)->time.median))
            *worst = at;
    }
}

static void write_block_claims(const study *s, double share, const char *variant, FILE *out) {
    const double block = study_published(s, NULL, "best_block");
    const char *format = "transfer=resident events_per_thread=%.0f block=%.0f";
    const gem_entry *at = study_find(&s->result[FIGURE9], "cuda-paper", format, share, block);
    const gem_entry *half = study_find(&s->result[FIGURE9], "cuda-paper", format, share, block / 2);
    const gem_entry *best, *worst, *best_after, *worst_after;
    find_extremes(s, share, 1, &best, &worst);
    find_extremes(s, share, block, &best_after, &worst_after);
    finding falls = not_run, level = not_run;
    if (at && half && best && best_after && worst_after) {
        falls = found(!is_above(s, at->time.median, best->time.median) &&
                          is_above(s, half->time.median, at->time.median),
                      "%s ms there and %s ms at half that; the best is %s ms, at %.0f",
                      gem_format_rounded(at->time.median * 1e-6).text,
                      gem_format_rounded(half->time.median * 1e-6).text,
                      gem_format_rounded(best->time.median * 1e-6).text, study_axis(best, "block"));
        level = found(!is_above(s, worst_after->time.median, best_after->time.median),
                      "from %s to %s ms", gem_format_rounded(best_after->time.median * 1e-6).text,
                      gem_format_rounded(worst_after->time.median * 1e-6).text);
    }
    write_claim(out, falls,
                "Time falls until %.0f threads a block, as many as a multiprocessor has cores (%s)",
                block, variant);
    write_claim(out, level, "It is level from there on (%s)", variant);
}

static finding memory_bound(const study *s, bool per_event) {
    double ns = 0, weighted = 0;
    for (size_t i = 0; i < json_array_size(s->launches); i++) {
        const json_t *launch = json_array_get(s->launches, i);
        if (study_launch_is_per_event(s, launch) != per_event ||
            gem_json_number_at(launch, "block") != study_published(s, NULL, "best_block"))
            continue;
        ns += gem_json_number_at(launch, METRIC_NS);
        weighted +=
            gem_json_number_at(launch, METRIC_NS) * gem_json_number_at(launch, METRIC_MEMORY);
    }
    return ns > 0 ? found(weighted / ns >= tolerance(s, "memory_bound_percent"),
                          "they use %.1f %% of the memory's peak throughput", weighted / ns)
                  : not_run;
}

static finding near_share(const study *s, double share, const char *key) {
    return found(fabs(100 * share - study_published(s, NULL, key)) <=
                     tolerance(s, "percent_points"),
                 "%.1f %%", 100 * share);
}

static void write_share_claims(const study *s, FILE *out) {
    const gem_entry *whole =
        study_find(&s->result[TABLE2], "cuda-paper", "transfer=pinned buffers=fresh");
    const gem_entry *least =
        study_find(&s->result[TABLE2], "cuda-paper", "transfer=resident buffers=reused");
    finding transfers = not_run, removable = not_run;
    if (whole && least) {
        const double moving = gem_entry_phase_ns(whole, GEM_PHASE_UPLOAD) +
                              gem_entry_phase_ns(whole, GEM_PHASE_DOWNLOAD);
        transfers = near_share(s, moving / gem_json_number_at(whole->typical, "real_time"),
                               "transfers_percent");
        removable = near_share(s, 1 - least->time.median / whole->time.median, "removable_percent");
    }
    write_claim(out, transfers, "Transfers take %g %% of the time",
                study_published(s, NULL, "transfers_percent"));
    write_claim(out, removable, "Reused buffers and RDMA can remove %g %%",
                study_published(s, NULL, "removable_percent"));
}

static double throughput(const gem_entry *entry) {
    return gem_entry_gib_a_second(entry, entry->time.median);
}

static finding throughput_peak(const study *s) {
    const gem_summary *result = &s->result[FIGURE10];
    const gem_entry *full = study_find(result, "cuda-paper", "fraction=1"), *peak = full;
    const gem_entry *claimed =
        study_find(result, "cuda-paper", "fraction=%g", study_published(s, NULL, "peak_fraction"));
    if (!full || !claimed)
        return not_run;
    for (const gem_entry *at = result->entries; at < result->entries + result->count; at++)
        if (!strcmp(at->backend, "cuda-paper") && throughput(at) > throughput(peak))
            peak = at;
    return found(is_above(s, throughput(claimed), throughput(full)) &&
                     !is_above(s, throughput(peak), throughput(claimed)),
                 "%s GiB/s there and %s with all of it; the most is %s, at %.0f %%",
                 gem_format_rounded(throughput(claimed)).text,
                 gem_format_rounded(throughput(full)).text,
                 gem_format_rounded(throughput(peak)).text, 100 * study_axis(peak, "fraction"));
}

void write_claims(const study *s, FILE *out) {
    fputs("| the study finds | verdict | measured |\n|---|---|---|\n", out);
    write_claim(out, same_histogram(s), "The three programs give the same histogram");
    write_speedup(s, study_octave_result(s), "octave", "seq", "seq_over_matlab",
                  "Sequential code is %g times as fast as MATLAB", out);
    write_speedup(s, &s->result[TABLE1], "seq", "cuda-paper", "cuda_over_seq",
                  "CUDA is %g times as fast as sequential code", out);
    write_speedup(s, &s->result[TABLE1], "octave", "cuda-paper", "cuda_over_matlab",
                  "CUDA is %g times as fast as MATLAB", out);
    write_block_claims(s, 1, "one event a thread", out);
    write_block_claims(s, study_long_range(s), "long ranges", out);
    write_claim(out, memory_bound(s, true), "The kernels are memory-bound (one event a thread)");
    write_claim(out, memory_bound(s, false), "The kernels are memory-bound (long ranges)");
    write_share_claims(s, out);
    write_claim(out, throughput_peak(s), "Throughput peaks at %g %% of the input",
                100 * study_published(s, NULL, "peak_fraction"));
}
