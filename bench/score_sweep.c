#include "bench/score_sweep.h"

#include <math.h>

#include "base/error.h"
#include "gen/in_memory.h"

static json_t *share_of(uint64_t part, uint64_t whole) {
    return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *count_or_null(gem_optional count) {
    return count.given ? json_integer((json_int_t)count.value) : json_null();
}

static json_t *describe(const gem_experiment *experiment, const gem_point *point,
                        const gem_score *score) {
    const uint64_t judged = score->fakes.given ? score->accepted : 0;
    json_t *axes = json_object(), *losses = json_object(), *silent = json_object();
    for (size_t a = 0; a < experiment->axis_count; a++)
        gem_json_put(&axes, experiment->axes[a].name, gem_json_text(point->value[a]));
    for (int loss = 0; loss < GEM_LOSSES; loss++)
        gem_json_put(&losses, gem_loss_names[loss], json_integer((json_int_t)score->lost[loss]));
    for (int cause = 0; cause < GEM_SILENCES; cause++)
        gem_json_put(&silent, gem_silence_names[cause],
                     json_integer((json_int_t)score->silent[cause]));
    return json_pack(
        "{so sI sI so sb sI so sI so so so so so so so so so so so so}", "axes", axes, "photons",
        (json_int_t)score->photons, "found", (json_int_t)score->found, "efficiency",
        share_of(score->found, score->photons), "by_origin", score->is_by_origin, "found_by_chance",
        (json_int_t)score->found_by_chance, "chance_efficiency",
        share_of(score->found_by_chance, score->photons), "accepted", (json_int_t)score->accepted,
        "fakes", count_or_null(score->fakes), "fake_share", share_of(score->fakes.value, judged),
        "ghosts", count_or_null(score->ghosts), "ghost_share",
        share_of(score->ghosts.value, judged), "losses", losses, "threshold_causes", silent,
        "position_bias", gem_json_figure(score->position_bias), "position_resolution",
        gem_json_figure(score->position_resolution), "y_bias", gem_json_figure(score->y_bias),
        "y_resolution", gem_json_figure(score->y_resolution), "energy_bias",
        gem_json_figure(score->energy_bias), "energy_resolution",
        gem_json_figure(score->energy_resolution));
}

typedef struct sweep {
    const gem_experiment *experiment;
    const gem_scoring *scoring;
    gem_data *generated;
    gem_point generated_at;
    gem_truth truth;
} sweep;

static gem_status score_point(sweep *self, const gem_point *point, json_t **points) {
    const gem_experiment *experiment = self->experiment;
    gem_settings settings;
    gem_config config;
    gem_score score;
    GEM_TRY(gem_point_settings(experiment, point, &settings));
    GEM_TRY(gem_settings_resolve(&settings, &config));
    if (!experiment->data && !(self->generated && gem_points_agree(experiment, &self->generated_at,
                                                                   point, GEM_AXIS_GENERATOR))) {
        gem_data_free(self->generated);
        gem_truth_close(&self->truth);
        self->generated_at = *point;
        GEM_TRY(gem_generate_with_truth(&settings, gem_options_default().threads, &self->generated,
                                        &self->truth));
    }
    GEM_TRY(gem_score_make(experiment->data ? experiment->data : self->generated, &self->truth,
                           &config, self->scoring, &score));
    gem_json_append(points, describe(experiment, point, &score));
    return *points ? GEM_OK : gem_fail_memory();
}

gem_status gem_score_sweep(const gem_experiment *experiment, const gem_scoring *scoring,
                           json_t **points) {
    size_t count;
    *points = json_array();
    for (const gem_axis *axis = experiment->axes; axis < experiment->axes + experiment->axis_count;
         axis++)
        if (axis->kind > GEM_AXIS_SETTING)
            return gem_fail(GEM_INVALID, "axis %s: a score takes settings and profiles as its axes",
                            axis->name);
    GEM_TRY(gem_experiment_check_points(experiment, &count));
    sweep self = {.experiment = experiment, .scoring = scoring};
    gem_status status = experiment->data ? gem_truth_open(experiment->data, &self.truth) : GEM_OK;
    for (size_t number = 0; number < count && status == GEM_OK; number++) {
        const gem_point point = gem_point_at(experiment, number);
        status = score_point(&self, &point, points);
        experiment->progress((double)(number + 1) / (double)count);
    }
    gem_data_free(self.generated);
    gem_truth_close(&self.truth);
    return status;
}
