#include "gen/cloud.h"

#include <gsl/gsl_cdf.h>
#include <math.h>
#include <stdlib.h>

#include "base/error.h"

/* These numbers are part of the data's definition. */
enum { STRIP_PLACES = 256, PAD_PLACES = 64, TAIL_SIGMAS = 4 };

enum { WIDEST_ON_PADS = 4, MOST_PAD_REACH = TAIL_SIGMAS * WIDEST_ON_PADS + 1 };

static const double root_3 = 1.7320508075688772;

static double between(double from, double to, double sigma) {
    return gsl_cdf_gaussian_P(to, sigma) - gsl_cdf_gaussian_P(from, sigma);
}

/* Rounding hides the last bits of libm, which differ from host to host. */
static float rounded(double share) {
    return (float)(rint(share * 0x1p20) * 0x1p-20);
}

static void tabulate_strips(const gem_cloud *cloud, double sigma) {
    const size_t width = gem_cloud_channels(cloud);
    for (size_t place = 0; place < STRIP_PLACES; place++)
        for (size_t i = 0; i < width; i++) {
            const double edge = (double)i - cloud->reach - ((double)place + 0.5) / STRIP_PLACES;
            cloud->shares[place * width + i] = rounded(between(edge, edge + 1, sigma));
        }
}

/* A pad is integrated as upright bands, one for each place. This is each band's share of the cloud
 * in y, for a pad whose centre lies `y` from the photon. A hexagon stands on a corner. */
static void integrate_heights(bool is_hexagon, double y, double sigma, double *shares) {
    for (int band = 0; band < PAD_PLACES; band++) {
        const double x = (band + 0.5) / PAD_PLACES - 0.5;
        const double half_height = is_hexagon ? (1 - fabs(x)) / root_3 : 0.5;
        shares[band] = between(y - half_height, y + half_height, sigma);
    }
}

static float sum_bands(const double *in_x, const double *in_y) {
    double sum = 0;
    for (int band = 0; band < PAD_PLACES; band++)
        sum += in_x[band] * in_y[band];
    return rounded(sum);
}

static void tabulate_pads(const gem_cloud *cloud, bool is_hexagon, double sigma) {
    /* Bands and places have one spacing, so one list serves every place. The photon is in the
     * middle of band `own`. */
    double in_x[(2 * MOST_PAD_REACH + 3) * PAD_PLACES], in_y[PAD_PLACES];
    const size_t own = ((size_t)cloud->reach + 1) * PAD_PLACES;
    for (size_t band = 0; band < GEM_COUNT(in_x); band++) {
        const double edge = (double)band - (double)own - 0.5;
        in_x[band] = between(edge / PAD_PLACES, (edge + 1) / PAD_PLACES, sigma);
    }
    const size_t columns = 2 * (size_t)cloud->reach + 1, rows = 2 * (size_t)cloud->reach_y + 1;
    for (size_t place_y = 0; place_y < PAD_PLACES; place_y++)
        for (size_t row = 0; row < rows; row++) {
            const double down =
                (double)row - cloud->reach_y + 0.5 - ((double)place_y + 0.5) / PAD_PLACES;
            integrate_heights(is_hexagon, is_hexagon ? down * root_3 / 2 : down, sigma, in_y);
            const size_t shift = is_hexagon && (row + cloud->reach_y) % 2 ? PAD_PLACES / 2 : 0;
            for (size_t place = 0; place < PAD_PLACES; place++) {
                float *shares =
                    cloud->shares + ((place_y * PAD_PLACES + place) * rows + row) * columns;
                for (size_t i = 0; i < columns; i++)
                    shares[i] = sum_bands(in_x + (i + 1) * PAD_PLACES + shift - place, in_y);
            }
        }
}

gem_status gem_cloud_open(gem_readout_layout layout, double sigma, gem_cloud *cloud) {
    const double tail = TAIL_SIGMAS * sigma;
    if (layout != GEM_ROW && sigma > WIDEST_ON_PADS)
        return gem_fail(GEM_INVALID, "detector.cloud_width is at most %d on pads", WIDEST_ON_PADS);
    if (layout == GEM_ROW)
        *cloud = (gem_cloud){(uint32_t)ceil(tail), 0, STRIP_PLACES, 1, NULL};
    else if (layout == GEM_SQUARE)
        *cloud =
            (gem_cloud){(uint32_t)ceil(tail), (uint32_t)ceil(tail), PAD_PLACES, PAD_PLACES, NULL};
    else /* Every other row is shifted, and the rows reach into each other by a sixth. */
        *cloud = (gem_cloud){(uint32_t)ceil(tail + 0.5), (uint32_t)ceil(tail * 2 / root_3 + 1. / 6),
                             PAD_PLACES, PAD_PLACES, NULL};
    cloud->shares = calloc((size_t)cloud->places * cloud->places_y * gem_cloud_channels(cloud),
                           sizeof *cloud->shares);
    if (!cloud->shares)
        return gem_fail_memory();
    if (layout == GEM_ROW)
        tabulate_strips(cloud, sigma);
    else
        tabulate_pads(cloud, layout == GEM_HEXAGONAL, sigma);
    return GEM_OK;
}

void gem_cloud_close(gem_cloud *cloud) {
    free(cloud->shares);
}
