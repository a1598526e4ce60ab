#include "plasma/meetings.h"

#include <math.h>

void gem_meetings_add(gem_meetings *meetings, const gem_listed_cluster *cluster, double share) {
    const double events = share * (double)cluster->size;
    if (cluster->size > cluster->channels) {
        meetings->repeated += events;
    } else if (cluster->outcome == GEM_ACCEPTED || cluster->outcome == GEM_OUT_OF_RANGE) {
        meetings->passed += events;
        meetings->passed_clusters += share;
        meetings->passed_squares += events * (double)cluster->size;
    } else {
        meetings->doubtful += events;
    }
}

gem_correction gem_meetings_correction(const gem_meetings *meetings, const gem_config *config) {
    const double all = meetings->passed + meetings->repeated + meetings->doubtful;
    if (meetings->repeated == 0 || meetings->passed == 0)
        return (gem_correction){1, meetings->repeated > 0};

    /* Two clusters of w channels overlap at 2w - 1 distances, and only adjoin at 2 channel_gap. So
     * the repeats tell how many of the doubtful events can be pile-up, and the rest are single
     * photons that a cut rejects at any rate. The other two factors are empirical: clusters that
     * only adjoin link less often, and in a crowd a third photon adds a repeat. */
    const double width = meetings->passed / meetings->passed_clusters;
    const double distances = 2 * config->readout.channel_gap / (2 * width - 1);
    const double linked = config->packs.kind == GEM_LOCAL_RULE ? 0.65 : 0.9;
    const double adjoining =
        meetings->repeated * distances * linked * pow(1 - meetings->repeated / all, 1.5);
    const double met = meetings->repeated + fmin(meetings->doubtful, adjoining);
    const double factor = all / (all - met);

    /* Cuts that reject single photons make the result rest on that estimate alone. Cuts that pass
     * adjoining pairs count two photons as one. */
    const double excess = (meetings->doubtful - adjoining) / (all - met);
    const double error_of_cuts = excess > 0 ? excess * met / all : -excess / 2;
    /* Small clusters, such as noise hits, survive more often than one factor for all allows. */
    const double variance = meetings->passed_squares / meetings->passed_clusters - width * width;
    const double error_of_sizes = log(factor) * variance / (width * (2 * width + 1));
    return (gem_correction){factor, error_of_cuts > 0.03 || error_of_sizes > 0.04};
}
