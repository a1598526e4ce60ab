/* Each claim of the study. One that should carry over to other hardware gets a verdict, computed
 * from the results. One that belongs to the study's hardware or data gets only a measurement. */
#include <stdarg.h>
#include <string.h>

#include "paper/reporter/study.h"

typedef enum verdict { DIFFERS, HOLDS, NOT_COMPARABLE, NOT_RUN } verdict;

typedef struct finding {
    verdict verdict;
    gem_label evidence;
} finding;

static const finding not_run = {NOT_RUN, {""}};

static verdict holds_if(bool condition) {
    return condition ? HOLDS : DIFFERS;
}

__attribute__((format(printf, 2, 3))) static finding found(verdict given, const char *format, ...) {
    finding result = {given, {""}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.evidence.text, sizeof result.evidence.text, format, arguments);
    va_end(arguments);
    return result;
}

__attribute__((format(printf, 3, 4))) static void write_claim(FILE *out, finding result,
                                                              const char *format, ...) {
    static const char *const verdicts[] = {"differs here", "holds here", "not comparable",
                                           "not run here"};
    va_list arguments;
    va_start(arguments, format);
    fputs("| ", out);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fprintf(out, " | **%s** | %s |\n", verdicts[result.verdict], result.evidence.text);
}

static bool is_slower(const study *s, const gem_entry *entry, const gem_entry *other) {
    return entry->time.median >
           other->time.median * (1 + study_published(s, "tolerance", "level_percent") / 100);
}

static gem_short_text ms_of(const gem_entry *entry) {
    return gem_format_rounded(entry->time.median * 1e-6);
}

static finding same_histogram(const gem_entry *octave, const gem_entry *seq,
                              const gem_entry *cuda) {
    if (!octave || !seq || !cuda)
        return not_run;
    const char *digest = gem_json_string_at(seq->typical, "digest");
    const bool same = !strcmp(digest, gem_json_string_at(octave->typical, "digest")) &&
                      !strcmp(digest, gem_json_string_at(cuda->typical, "digest"));
    return found(holds_if(same), "%sall have the digest `%s`", same ? "" : "not ", digest);
}

static finding order(const study *s, const gem_entry *slow, const gem_entry *fast) {
    return slow && fast ? found(holds_if(is_slower(s, slow, fast)), "%s ms against %s ms",
                                ms_of(fast).text, ms_of(slow).text)
                        : not_run;
}

static finding speedup(const gem_entry *slow, const gem_entry *fast) {
    return slow && fast ? found(NOT_COMPARABLE, "%s times",
                                gem_format_rounded(slow->time.median / fast->time.median).text)
                        : not_run;
}

static const gem_entry *at_block(const study *s, unsigned block) {
    return study_find(s, FIGURE9, "transfer=resident sms=%g block=%u", s->few_sms, block);
}

/* The fastest and the slowest of Figure 9, from the block of `from` on. */
static void find_extremes(const study *s, const gem_entry *from, const gem_entry **best,
                          const gem_entry **worst) {
    *best = *worst = from;
    for (const gem_entry *at = from; at; at = at_block(s, 2 * (unsigned)study_axis(at, "block"))) {
        *best = at->time.median < (*best)->time.median ? at : *best;
        *worst = at->time.median > (*worst)->time.median ? at : *worst;
    }
}

static void write_block_claims(const study *s, FILE *out) {
    const unsigned block = (unsigned)study_published(s, NULL, "best_block");
    const gem_entry *one = at_block(s, 1), *half = at_block(s, block / 2), *at = at_block(s, block);
    finding falls = not_run, ends = not_run, level = not_run;
    if (one && half && at) {
        const gem_entry *best, *worst;
        find_extremes(s, one, &best, &worst);
        falls = found(holds_if(is_slower(s, one, at) && !is_slower(s, worst, one)),
                      "from %s ms at 1 to %s ms at %u", ms_of(one).text, ms_of(at).text, block);
        ends = found(holds_if(is_slower(s, half, at) && !is_slower(s, at, best)),
                     "%s ms there and %s ms at half that; the best is %s ms, at %.0f",
                     ms_of(at).text, ms_of(half).text, ms_of(best).text, study_axis(best, "block"));
        find_extremes(s, at, &best, &worst);
        level = found(holds_if(!is_slower(s, worst, best)), "from %s to %s ms", ms_of(best).text,
                      ms_of(worst).text);
    }
    write_claim(out, falls, "Time falls as blocks grow from one thread");
    write_claim(out, ends, "The fall ends at %u threads a block", block);
    write_claim(out, level, "Time is level from there on");
}

static finding memory_share(const study *s) {
    double ns = 0, weighted = 0;
    for (size_t i = 0; i < s->profile.count; i++) {
        const gem_ncu_launch *launch = &s->profile.launches[i];
        if ((double)launch->block != study_published(s, NULL, "best_block"))
            continue;
        ns += launch->metric[GEM_NCU_NS];
        weighted += launch->metric[GEM_NCU_NS] * launch->metric[GEM_NCU_BYTES_PERCENT];
    }
    return ns > 0 ? found(NOT_COMPARABLE,
                          "on the whole card, they use %.1f %% of the memory's peak", weighted / ns)
                  : not_run;
}

static void write_share_claims(const study *s, const gem_entry *cuda, FILE *out) {
    const gem_entry *least = study_find(
        s, TABLES, "backend=cuda-paper transfer=resident buffers=reused sms=%g", s->few_sms);
    finding transfers = not_run, removable = not_run;
    if (cuda && least) {
        const double moving = gem_entry_phase_ns(cuda, GEM_PHASE_UPLOAD) +
                              gem_entry_phase_ns(cuda, GEM_PHASE_DOWNLOAD);
        transfers = found(NOT_COMPARABLE, "%.1f %%", 100 * moving / cuda->time.median);
        removable =
            found(NOT_COMPARABLE, "%.1f %%", 100 * (1 - least->time.median / cuda->time.median));
    }
    write_claim(out, transfers, "Transfers take %g %% of the time",
                study_published(s, NULL, "transfers_percent"));
    write_claim(out, removable, "Reused buffers and RDMA can remove %g %%",
                study_published(s, NULL, "removable_percent"));
}

static finding throughput_at(const study *s, double fraction) {
    const gem_entry *part = study_find(s, FIGURE10, "sms=%g fraction=%g", s->few_sms, fraction);
    const gem_entry *full = study_find(s, FIGURE10, "sms=%g fraction=1", s->few_sms);
    return part && full
               ? found(NOT_COMPARABLE, "%s GiB/s there, and %s with all of it",
                       gem_format_rounded(gem_entry_gib_a_second(part, part->time.median)).text,
                       gem_format_rounded(gem_entry_gib_a_second(full, full->time.median)).text)
               : not_run;
}

void write_claims(const study *s, FILE *out) {
    const gem_entry *octave = study_find(s, OCTAVE, "backend=octave"),
                    *seq_beside_octave = study_find(s, OCTAVE, "backend=seq"),
                    *seq = study_find(s, TABLES, "backend=seq"), *cuda = study_cuda(s, s->few_sms);
    fputs("| what should carry over | verdict | measured |\n|---|---|---|\n", out);
    write_claim(out, same_histogram(octave, seq, cuda),
                "The three programs give the same histogram");
    write_claim(out, order(s, octave, seq_beside_octave), "Sequential code is faster than MATLAB");
    write_claim(out, order(s, seq, cuda), "CUDA is faster than sequential code");
    write_block_claims(s, out);

    fputs(
        "\n| what belongs to the study's hardware or data | verdict | measured |\n|---|---|---|\n",
        out);
    write_claim(out, speedup(octave, seq_beside_octave),
                "Sequential code is %g times as fast as MATLAB",
                study_published(s, "speedup", "seq_over_matlab"));
    write_claim(out, speedup(seq, cuda), "CUDA is %g times as fast as sequential code",
                study_published(s, "speedup", "cuda_over_seq"));
    write_claim(out, study_is_on_main_host(s, OCTAVE) ? speedup(octave, cuda) : not_run,
                "CUDA is %g times as fast as MATLAB",
                study_published(s, "speedup", "cuda_over_matlab"));
    write_claim(out, memory_share(s), "The kernels are memory-bound");
    write_share_claims(s, cuda, out);
    const double peak = study_published(s, NULL, "peak_fraction");
    write_claim(out, throughput_at(s, peak), "Throughput peaks at %g %% of the input", 100 * peak);
}
