#include "gen/planes.h"

#include <inttypes.h>
#include <math.h>

#include "base/error.h"

/* The source has a table of the strips' crossings, which are then as many as the most pads. */
enum { MOST_STRIPS = 1024 };

uint32_t gem_planes_delays(const gem_config *config, uint32_t delays[GEM_MOST_PLANES]) {
    const uint32_t count = gem_layout_planes(config->readout.layout);
    int32_t given[GEM_MOST_PLANES] = {0}, least = INT32_MAX;
    uint32_t longest = 0;
    gem_parse_delays(config->detector.plane_delays, given); /* it was checked when it was set */
    for (uint32_t plane = 0; plane < count; plane++)
        least = GEM_MIN(least, given[plane]);
    for (uint32_t plane = 0; plane < GEM_MOST_PLANES; plane++) {
        delays[plane] = plane < count ? (uint32_t)(given[plane] - least) : 0;
        longest = GEM_MAX(longest, delays[plane]);
    }
    return longest;
}

static bool falls_on_u(const gem_planes *planes, double u, double slack) {
    return fabs(u - (planes->strips - 1) / 2.0) <= planes->strips / 2.0 + slack;
}

/* U must cover the middle of the detector or that of the source. An image may light any part. */
static gem_status check_cover(const gem_config *config, const gem_planes *planes) {
    const double strips = planes->strips, middle = (strips - 1) / 2, *u = planes->u;
    const double centre = gem_decimal_to_double(config->source.centre) * strips - 0.5;
    const double at_middle = gem_planes_project(planes, GEM_U_PLANE, (gem_spot){middle, middle}),
                 at_centre = gem_planes_project(planes, GEM_U_PLANE, (gem_spot){centre, centre});
    if (*config->source.image
            ? falls_on_u(planes, at_middle, (fabs(u[0]) + fabs(u[1])) * strips / 2)
            : falls_on_u(planes, at_middle, 0) || falls_on_u(planes, at_centre, 0))
        return GEM_OK;
    gem_error_set("match.u puts the middle of the source at u = %g, off the %" PRIu32
                  " strips of the U plane",
                  *config->source.image ? at_middle : at_centre, planes->strips);
    const double best = u[0] + u[1] != 0 ? ((middle - u[2]) / (u[0] + u[1]) + 0.5) / strips : -1;
    return best >= 0 && best <= 1
               ? gem_fail(GEM_INVALID, "%s; source.centre=%.2f puts it on their middle",
                          gem_error_message(), best)
               : gem_fail(GEM_INVALID,
                          "%s; move source.centre, or cover all with 'match.u=0.5 0.5 0'",
                          gem_error_message());
}

/* U's strips lie 1 / hypot(a, b) pitches apart, so the cloud covers another number of them. */
static gem_status open_u(const gem_config *config, double sigma, gem_planes *planes) {
    const double most_sigma = 8;
    const gem_matching matching = gem_config_rule(config).matching;
    for (size_t i = 0; i < GEM_COUNT(planes->u); i++)
        planes->u[i] = (double)matching.u[i] / GEM_U_SCALE;
    GEM_TRY(check_cover(config, planes));
    sigma *= sqrt(planes->u[0] * planes->u[0] + planes->u[1] * planes->u[1]);
    if (sigma == 0 || sigma > most_sigma)
        return gem_fail(GEM_INVALID,
                        "match.u and detector.cloud_width make the cloud %g strips wide on the U "
                        "plane; it must be above 0 and at most %g",
                        sigma, most_sigma);
    return gem_cloud_open(GEM_ROW, sigma, &planes->clouds[GEM_U_PLANE]);
}

gem_status gem_planes_open(const gem_config *config, gem_planes *planes) {
    const double sigma = gem_decimal_to_double(config->detector.cloud_width);
    planes->count = gem_layout_planes(config->readout.layout);
    planes->strips = config->readout.columns;
    planes->share_spread = gem_decimal_to_double(config->detector.share_spread);
    gem_planes_delays(config, planes->delays);
    if (planes->strips > MOST_STRIPS)
        return gem_fail(GEM_INVALID, "readout.columns: the generator takes up to %d strips a plane",
                        MOST_STRIPS);
    if (config->detector.channels.value != (uint64_t)planes->count * planes->strips)
        return gem_fail(GEM_INVALID,
                        "detector.channels must be %" PRIu32 ", for %" PRIu32
                        " planes of readout.columns strips",
                        planes->count * planes->strips, planes->count);
    for (uint32_t plane = 0; plane < GEM_U_PLANE; plane++)
        GEM_TRY(gem_cloud_open(GEM_ROW, sigma, &planes->clouds[plane]));
    return planes->count > GEM_U_PLANE ? open_u(config, sigma, planes) : GEM_OK;
}

void gem_planes_close(gem_planes *planes) {
    for (uint32_t plane = 0; plane < GEM_MOST_PLANES; plane++)
        gem_cloud_close(&planes->clouds[plane]);
}

void gem_planes_share(const gem_planes *planes, gem_random *random,
                      double shares[GEM_MOST_PLANES]) {
    double sum = 0;
    for (uint32_t plane = 0; plane < planes->count; plane++)
        sum += shares[plane] = gem_random_factor(random, GEM_EFFECT_SHARING, planes->share_spread);
    for (uint32_t plane = 0; plane < planes->count; plane++)
        shares[plane] /= sum;
}
