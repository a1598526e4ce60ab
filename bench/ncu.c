/* ncu writes its messages and the program's, a header, and a row for each metric of each launch. */
#include "bench/ncu.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/error.h"
#include "base/table.h"

enum { ID, KERNEL, BLOCK, NAME, UNIT, VALUE, COLUMNS };

/* Those with a unit are counts, and the others are ratios under 1000. */
static const struct {
    const char *name, *unit;
} metrics[GEM_NCU_METRICS] = {
    [GEM_NCU_NS] = {"gpu__time_duration.sum", "ns"},
    [GEM_NCU_BYTES] = {"dram__bytes.sum", "byte"},
    [GEM_NCU_BYTES_PERCENT] = {"dram__bytes.sum.pct_of_peak_sustained_elapsed", NULL},
    [GEM_NCU_INSTRUCTIONS] = {"smsp__inst_executed.sum", "inst"},
    [GEM_NCU_INSTRUCTIONS_PERCENT] = {"smsp__inst_executed.sum.pct_of_peak_sustained_elapsed",
                                      NULL},
    [GEM_NCU_OCCUPANCY_PERCENT] = {"sm__warps_active.avg.pct_of_peak_sustained_active", NULL},
    [GEM_NCU_ACTIVE_LANES] = {"smsp__thread_inst_executed_per_inst_executed.ratio", NULL}};

/* A count is whole, so a mark before each three digits parts thousands, in any country. */
static bool read_thousands(const char *text, double *count) {
    size_t digits = strspn(text, "0123456789");
    const size_t mark = strcspn(text + digits, "0123456789");
    if (digits < 1 || digits > 3 || mark == 0 || strpbrk(text, "eE"))
        return false;
    const char *first_mark = text + digits;
    for (*count = 0;; text += mark, digits = 3) {
        for (; digits > 0; digits--)
            *count = 10 * *count + (*text++ - '0');
        if (strncmp(text, first_mark, mark) != 0 || strspn(text + mark, "0123456789") != 3)
            return !*text;
    }
}

static gem_status read_value(const gem_cell *cells, gem_ncu_metric metric, double *value) {
    const char *unit = metrics[metric].unit;
    if (!unit)
        return gem_cell_real(&cells[VALUE], 999, value);
    /* Older versions spell it "nsecond". */
    if (strncasecmp(cells[UNIT].text, unit, strlen(unit)) != 0)
        return gem_fail(GEM_FAILED, "%s is in '%s', not in %s; give ncu --print-units base",
                        metrics[metric].name, cells[UNIT].text, unit);
    if (read_thousands(cells[VALUE].text, value))
        return GEM_OK;
    GEM_TRY(gem_cell_real(&cells[VALUE], 0x1p64, value));
    return *value == floor(*value)
               ? GEM_OK
               : gem_fail(GEM_FAILED,
                          "%s is '%s', which is not whole; has a spreadsheet taken its thousands "
                          "for decimals?",
                          metrics[metric].name, cells[VALUE].text);
}

static gem_status find_launch(gem_ncu_capture *capture, const gem_cell *cells,
                              gem_ncu_launch **launch) {
    uint64_t id;
    GEM_TRY(gem_cell_whole(&cells[ID], UINT64_MAX, &id));
    for (size_t i = capture->count; i-- > 0;)
        if (capture->launches[i].id == id) {
            *launch = &capture->launches[i];
            return GEM_OK;
        }
    gem_ncu_launch *grown =
        gem_array_with_room(capture->launches, capture->count, &capture->capacity, sizeof *grown);
    if (!grown)
        return gem_fail_memory();
    capture->launches = grown;
    gem_ncu_launch *added = *launch = &grown[capture->count++];
    added->id = id;
    added->block = strtoul(cells[BLOCK].text + strspn(cells[BLOCK].text, "("), NULL, 10);
    snprintf(added->kernel, sizeof added->kernel, "%s", cells[KERNEL].text);
    for (int metric = 0; metric < GEM_NCU_METRICS; metric++)
        added->metric[metric] = NAN;
    return GEM_OK;
}

static gem_status take_row(void *context, const gem_cell *cells) {
    for (int column = 0; column < COLUMNS; column++)
        if (!cells[column].column)
            return gem_fail(GEM_FAILED,
                            "the columns Kernel Name, Block Size, Metric Name, Metric Unit and "
                            "Metric Value are needed, as on ncu's page `details`");
    for (gem_ncu_metric metric = 0; metric < GEM_NCU_METRICS; metric++) {
        if (strcasecmp(cells[NAME].text, metrics[metric].name) != 0)
            continue;
        gem_ncu_launch *launch;
        GEM_TRY(find_launch(context, cells, &launch));
        if (!isnan(launch->metric[metric]))
            return gem_fail(GEM_FAILED, "launch %" PRIu64 " has %s twice; keep one capture a file",
                            launch->id, metrics[metric].name);
        return read_value(cells, metric, &launch->metric[metric]);
    }
    return GEM_OK;
}

gem_status gem_ncu_read(const char *path, gem_ncu_metric last_needed, gem_ncu_capture *capture) {
    *capture = (gem_ncu_capture){0};
    /* A message among the rows is a short row, which passes only if its columns are optional. */
    const gem_query query = {
        .count = COLUMNS,
        .names = {"ID", "Kernel Name", "Block Size", "Metric Name", "Metric Unit", "Metric Value"},
        .optional = ~(1U << ID),
        .handle = take_row,
        .context = capture};
    if (gem_table_read(path, &query) != GEM_OK)
        return gem_fail(GEM_FAILED, "cannot read Nsight Compute's counters: %s",
                        gem_error_message());
    if (!capture->count)
        return gem_fail(GEM_FAILED, "%s has no launch with the metric %s", path,
                        metrics[GEM_NCU_NS].name);
    for (size_t i = 0; i < capture->count; i++)
        for (gem_ncu_metric metric = 0; metric <= last_needed; metric++)
            if (isnan(capture->launches[i].metric[metric]))
                return gem_fail(GEM_FAILED, "%s: launch %" PRIu64 " (%s) lacks the metric %s", path,
                                capture->launches[i].id, capture->launches[i].kernel,
                                metrics[metric].name);
    return GEM_OK;
}

void gem_ncu_release(gem_ncu_capture *capture) {
    free(capture->launches);
}
