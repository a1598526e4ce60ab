#include "plots/readouts.h"

#include <math.h>

gem_status gem_contest_draw(const gem_contest *contest, const char *host, gem_figure *figure) {
    FILE *data = gem_figure_data(figure);
    double most[GEM_MERITS] = {0};
    gem_figure_array(figure, "name", contest->count);
    for (size_t c = 0; c < contest->count; c++) {
        const gem_contender *own = &contest->contenders[c];
        gem_figure_element(figure, "name", c, own->name);
        for (const gem_prospect *at = own->at; at < own->at + contest->rates; at++) {
            fprintf(data, "%.12g", at->rate);
            for (gem_merit merit = 0; merit < GEM_MERITS; merit++) {
                fprintf(data, " %.9g", isnan(at->of[merit].value) ? NAN : at->of[merit].value);
                most[merit] = fmax(most[merit], at->of[merit].value);
            }
            fputc('\n', data);
        }
        fputs("\n\n", data);
    }
    gem_label caption;
    snprintf(caption.text, sizeof caption.text, "Modelled; servers from %.300s", host);
    gem_figure_text(figure, "caption", caption.text);
    gem_figure_number(figure, "x_from", contest->contenders->at->rate);
    gem_figure_number(figure, "x_to", contest->contenders->at[contest->rates - 1].rate);
    gem_figure_number(figure, "least_found", 1 - GEM_LOSS_LIMIT);
    gem_figure_number(figure, "ghost_limit", GEM_GHOST_LIMIT);
    gem_figure_number(figure, "most_ghosts", most[GEM_GHOSTS]);
    gem_figure_number(figure, "most_resolution", most[GEM_RESOLUTION]);
    gem_figure_number(figure, "most_servers", most[GEM_SERVERS]);
    return gem_figure_draw(figure, "readouts", 1200, 720);
}
