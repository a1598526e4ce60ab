/* The C example, with the fault that the variable FAULT names. */
#define gemsxr_plugin example
#include "../../examples/plugin.c" // NOLINT(bugprone-suspicious-include)
#undef gemsxr_plugin

gem_plugin gemsxr_plugin;

static unsigned has(const char *fault) {
    const char *chosen = getenv("FAULT");
    return chosen && !strcmp(chosen, fault);
}

static void stay_in_phase(const gem_plugin_work *work, unsigned index) {
    (void)work, (void)index;
}

static const char *run_wrongly(const gem_plugin_work *work, void *state) {
    static int runs;
    gem_plugin_settings settings = *work->settings;
    gem_plugin_work changed = *work;
    settings.max_size -= has("size");
    changed.settings = &settings;
    changed.begin_phase = stay_in_phase;
    work->begin_phase(work, has("phase") ? 2 : 1);
    work->counters[GEM_PACKS] += has("packs");
    work->bins[7] += has("once") && runs++ == 0;
    return has("fails") ? "no luck" : run(&changed, state);
}

__attribute__((constructor)) static void describe(void) {
    static const gem_plugin_axis taken[] = {{"threads", 1, 1, 2}, {NULL, 0, 0, 0}};
    gemsxr_plugin = example;
    gemsxr_plugin.version += has("version");
    gemsxr_plugin.name = has("name") ? "seq" : has("markup") ? "<b>" : "faulty";
    gemsxr_plugin.flags = has("local") ? GEM_PLUGIN_LOCAL_RULE : 0;
    gemsxr_plugin.axes = has("axis") ? taken : axes;
    gemsxr_plugin.run = run_wrongly;
}
