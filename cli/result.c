#include "cli/result.h"

#include <inttypes.h>

#include "io/json.h"

static gem_status print_json(const gem_histogram_writer *writer, const gem_run_facts *facts) {
    json_t *extents = gem_json_shape(gem_histogram_writer_shape(writer));
    json_t *counted = gem_json_counters(facts->counters, writer->config.readout.layout);
    if (*writer->config.dataset.calibration)
        gem_json_put(&counted, "masked", json_integer((json_int_t)facts->masked));
    json_t *object =
        json_pack("{ss so so so so}", "backend", facts->backend, "title",
                  gem_json_text(writer->config.dataset.title), "shape", extents, "digest",
                  gem_json_digest(gem_histogram_writer_digest(writer)), "counters", counted);
    return gem_json_print(object);
}

gem_status cli_print_run(const gem_histogram_writer *writer, const gem_run_facts *facts,
                         bool json) {
    const gem_shape shape = gem_histogram_writer_shape(writer);
    if (json)
        return print_json(writer, facts);
    if (*writer->config.dataset.title)
        printf("%-16s %s\n", "title", writer->config.dataset.title);
    printf("%-16s %s\n", "backend", facts->backend);
    printf("%-16s", "shape");
    for (size_t axis = 0; axis < shape.axes; axis++)
        printf("%s %" PRIu64, axis ? " x" : "", shape.of[axis].bins);
    printf(" (%s)\n", shape.axes == GEM_AXES ? "time x position x charge" : "time, y, x, charge");
    printf("%-16s %016" PRIx64 "\n", "digest", gem_histogram_writer_digest(writer));
    for (gem_counter c = 0; c < gem_counters_shown(writer->config.readout.layout); c++)
        printf("%-16s %" PRIu64 "\n", gem_counter_name(c), facts->counters[c]);
    if (*writer->config.dataset.calibration)
        printf("%-16s %" PRIu64 "\n", "masked", facts->masked);
    return GEM_OK;
}
