/* gemsxr-mpi-tests, which tests/mpi/mpi.c starts on 5 ranks. Starting ranks is slow, so this one
 * job holds many seeded cases against `staged`, on teams of 1, 2, 3 and 5 and with both splits. */
#include <inttypes.h>

#include "kernels/backends.h"
#include "mpi/input.h"
#include "tests/support/random_local.h"

enum { RANKS = 5, CASES = 96 };

typedef enum pattern {
    BURSTS,
    DENSE,
    ENDLESS,
    ONE_TICK,
    LAST_TICKS,
    FEW,
    NONE,
    ONE_BIN,
    PATTERNS
} pattern;

static uint64_t next_step(pattern kind) {
    if (kind == ONE_BIN) /* which passes what a byte holds */
        return 100;
    if (kind == ENDLESS)
        return random_below(4);
    if (kind == DENSE) /* so that packs cross nearly every edge */
        return random_below(20) ? random_below(4) : 4;
    if (kind == ONE_TICK)
        return random_below(1000) ? 0 : random_of(1, 4, 300);
    return random_below(200) ? random_of(0, 0, 1, 2, 3, 3, 4, 9) : random_of(50, 3000);
}

/* In an endless pack most events go to one hot channel, so that clusters elsewhere pass the cuts.
 */
static void make_scene(scene *s, pattern kind) {
    const size_t streams = random_of(1, 2, 3, 4, 7),
                 busy = kind == ONE_BIN ? 1 : 1 + random_below(streams);
    for (size_t i = 0; i < streams; i++)
        scene_add_stream(s, (uint32_t)(random_below(2) ? 40 * i : 0));
    const size_t events = kind == NONE ? 0 : kind == FEW ? 1 + random_below(4) : 2500;
    uint64_t time =
        kind == LAST_TICKS ? UINT64_MAX - 12000 : random_of(0, 777, (UINT64_C(1) << 63) - 2000);
    for (size_t i = 0; i < events; i++) {
        const bool is_hot =
            (kind == ENDLESS || kind == ONE_TICK || kind == ONE_BIN) && random_below(100);
        const size_t stream = streams - 1 - random_below(busy);
        const uint64_t step = next_step(kind);
        time += GEM_MIN(step, UINT64_MAX - time);
        scene_add(s, stream, time,
                  s->streams.span[stream].first_channel + (is_hot ? 0 : (uint32_t)random_below(40)),
                  (uint32_t)random_below(300));
    }
    scene_trim(s);
}

/* Its slices are a few ticks, or all the time; half of the axes leave events out at both ends. */
static gem_settings make_case_settings(const gem_streams *streams) {
    const uint64_t earliest = gem_streams_events(streams) ? gem_streams_earliest(streams) : 0;
    const uint64_t span = gem_streams_latest(streams) - earliest;
    const uint64_t width = random_of(span / 60 + 1, span / 7 + 1, span / 2 + 1, span + 1);
    char axes[256] = "";
    if (random_below(2))
        snprintf(axes, sizeof axes,
                 "histogram.time_start=%" PRIu64 " histogram.time_bins=%" PRIu64
                 " histogram.channels=30",
                 earliest + span / 4, random_of(1, span / width / 2 + 1, span / width + 20));
    const char *lenient = "clusters.allow_repeats=yes clusters.max_size=1024 clusters.max_span=20";
    return make_settings(NULL,
                         "histogram.time_width=%" PRIu64 " histogram.charge_bins=%" PRIu64
                         " histogram.charge_width=300 packs.max_gap=%" PRIu64 " %s %s",
                         width, random_of(1, 3), random_of(0, 3, 3, 3, 3, 60), axes,
                         random_below(2) ? lenient : "");
}

typedef struct collector {
    size_t slice_bins;
    uint64_t next; /* of rank 0's sink, which gets slices in order */
    uint32_t *bins, *arrivals;
} collector;

static gem_status keep(void *context, uint64_t first, uint64_t slices, const uint32_t *bins) {
    collector *c = context;
    memcpy(c->bins + first * c->slice_bins, bins, slices * c->slice_bins * sizeof *bins);
    for (uint64_t i = 0; i < slices; i++)
        c->arrivals[first + i]++;
    return GEM_OK;
}

static gem_status take(void *context, uint64_t first, uint64_t slices, const uint32_t *bins) {
    collector *c = context;
    require(first >= c->next);
    c->next = first + slices;
    return keep(context, first, slices, bins);
}

static uint32_t *find(void *context, uint64_t slice) {
    const collector *c = context;
    return c->arrivals[slice] ? c->bins + slice * c->slice_bins : NULL;
}

static void check_run(gem_team team, gem_team_pass *pass, bool spreads, const outcome *expected) {
    const size_t slices = expected->rule.axes.time_bins;
    uint32_t *all = allocate(expected->bin_count + slices, sizeof *all);
    collector c = {gem_axes_slice_bins(&expected->rule.axes), 0, all, all + expected->bin_count};
    uint64_t counters[GEM_COUNTERS];
    const gem_sink sink = {.take = take, .context = &c};
    const gem_keeper own = {{.take = keep, .context = &c}, find};
    assert_ok(gem_team_pass_run(pass, &sink, spreads ? &own : NULL, counters));
    require(!memcmp(counters, expected->counters, sizeof counters));
    if (spreads)
        MPI_Allreduce(MPI_IN_PLACE, all, (int)(expected->bin_count + slices), MPI_UINT32_T, MPI_SUM,
                      team.comm);
    for (size_t i = 0; team.rank == 0 && i < slices; i++)
        require(c.arrivals[i] == 1);
    require(team.rank > 0 || !memcmp(all, expected->bins, expected->bin_count * sizeof *all));
    free(all);
}

static gem_data *held_data(const scene *s, gem_team team, gem_split split) {
    gem_data *data;
    assert_ok(gem_data_new(&data));
    for (size_t i = 0; i < s->streams.count; i++)
        assert_ok(gem_data_wrap(data, NULL, 0, 0));
    data->streams = s->streams;
    for (size_t i = 0; split == GEM_SPLIT_CARDS && i < data->streams.count; i++)
        if (gem_stream_holder(i, (size_t)team.size) != (size_t)team.rank)
            data->streams.span[i].events = 0;
    return data;
}

typedef struct way {
    gem_split split;
    gem_exchange exchange;
} way;

/* The last one differs only under the local rule, and is tried on one team. */
static const way ways[] = {
    {GEM_SPLIT_TIME}, {GEM_SPLIT_CARDS, GEM_EXCHANGE_EDGES}, {GEM_SPLIT_CARDS, GEM_EXCHANGE_ALL}};

/* With no `expected` outcome, the scene has disorder, which every rank must hear of. */
static void check_team(gem_team team, way w, const scene *s, const gem_config *config,
                       const outcome *expected, bool spreads) {
    const gem_split split = w.split;
    gem_options options = gem_options_default();
    options.threads = 1;
    options.chunk = 4096;
    gem_data *data = held_data(s, team, split);
    gem_input input;
    gem_team_pass *pass;
    assert_ok(gem_team_input_open(team, split, data, config, &input));
    assert_ok(gem_team_pass_open(team, split, w.exchange, &input, &options, &pass));
    if (expected) {
        require(input.rule.axes.time_start == expected->rule.axes.time_start);
        require(input.rule.axes.time_bins == expected->rule.axes.time_bins);
        require(input.rule.axes.channels == expected->rule.axes.channels);
        require(input.rule.axes.y_bins == expected->rule.axes.y_bins);
        check_run(team, pass, spreads, expected);
    } else {
        const size_t slice_bins = gem_axes_slice_bins(&input.rule.axes);
        collector c = {slice_bins, 0,
                       allocate(input.rule.axes.time_bins * slice_bins, sizeof(uint32_t)),
                       allocate(input.rule.axes.time_bins, sizeof(uint32_t))};
        const gem_status status = gem_team_pass_run(pass, &(gem_sink){.take = take, .context = &c},
                                                    NULL, (uint64_t[GEM_COUNTERS]){0});
        assert_fails(gem_team_explain(team, data, status), GEM_FAILED, "backwards at event");
        free(c.bins);
        free(c.arrivals);
    }
    gem_team_pass_close(pass);
    gem_input_close(&input);
    gem_data_free(data);
}

/* Gives an event within the last stream, which is a busy one, the time of its first or its last. */
static bool spoil(scene *s) {
    const size_t stream = s->streams.count - 1;
    const gem_span *span = &s->streams.span[stream];
    if (span->events < 3)
        return false;
    scene_set_time(s, stream, 1 + random_below(span->events - 2),
                   gem_span_time(span, random_of(0, span->events - 1)));
    return gem_span_find_disorder(span) != 0;
}

/* Masks about a third of the channels, the hot ones among them in some cases. Every rank writes a
 * file of its own, with the same content. */
static void add_calibration(gem_settings *settings, char *path) {
    FILE *file = fdopen(mkstemp(path), "w");
    require(file);
    fputs("channel,gain,mask\n", file);
    for (int channel = 0; channel < 280; channel++)
        fprintf(file, "%d,1.%d,%d\n", channel, (int)random_below(10), !random_below(3));
    require(fclose(file) == 0);
    assert_ok(gem_settings_set(settings, "dataset.calibration", path));
}

/* The outcome of `staged` on a calibrated copy. */
static outcome expect(const scene *s, const gem_settings *settings) {
    const gem_config config = resolve(settings);
    gem_options staged = gem_options_default();
    staged.backend = &gem_backend_staged;
    gem_input input;
    assert_ok(gem_input_open_unfitted(&s->streams, &config, &input));
    assert_ok(gem_input_calibrate_all(&input, 1));
    const outcome expected = analyse(&input.streams, settings, &staged, UINT64_MAX);
    gem_input_close(&input);
    return expected;
}

/* Long clusters that pass the cuts, in slices of a few ticks: one that crosses a part's edge keeps
 * many slices open, in which shorter ones are counted. Each channel's clusters are its own. */
static gem_settings make_long_clusters(scene *s) {
    scene_add_stream(s, 0);
    scene_add_stream(s, 8);
    for (uint64_t i = 0, time = 0; i < 1500; i++, time += random_below(3)) {
        const uint32_t channel = 2 * (uint32_t)random_below(1 + random_below(8));
        scene_add(s, channel / 8, time, channel, 1);
    }
    scene_trim(s);
    return make_settings(NULL,
                         "clusters.rule=local clusters.allow_repeats=yes clusters.max_size=1024 "
                         "histogram.charge_bins=1 histogram.charge_width=2000 "
                         "histogram.time_width=%" PRIu64 " clusters.max_span=%" PRIu64
                         " packs.max_gap=%" PRIu64,
                         random_of(1, 2, 7), random_of(6, 20, 1000), random_of(3, 12));
}

typedef enum family { PACKS, LOCAL_ROW, LOCAL_ANY, FAMILIES } family;

static gem_settings make_case(scene *s, family of, pattern kind) {
    if (of == LOCAL_ANY)
        return random_local_case(random_below(random_of(40, 3000, 3000, 6000)), s);
    s->record = random_below(3) ? GEM_NARROW : GEM_WIDE;
    if (of == LOCAL_ROW && (kind == BURSTS || kind == ONE_BIN))
        return make_long_clusters(s);
    make_scene(s, kind);
    gem_settings settings = make_case_settings(&s->streams);
    assert_ok(gem_settings_set(&settings, "clusters.rule", of == PACKS ? "pack" : "local"));
    return settings;
}

static void check_case(const gem_team *teams, size_t team_count, uint64_t number) {
    scene s = {0};
    seed_random(number);
    const uint64_t seed = number / FAMILIES;
    const family of = (family)(number % FAMILIES);
    gem_settings settings = make_case(&s, of, (pattern)(seed % PATTERNS));
    char gains[] = "/tmp/gemsxr-gains-XXXXXX";
    const bool is_calibrated = seed / PATTERNS % 4 == 1;
    if (is_calibrated)
        add_calibration(&settings, gains);
    const gem_config config = resolve(&settings);
    const bool is_spoilt = seed / PATTERNS % 4 == 3 && spoil(&s), spreads = random_below(2);
    const outcome expected = is_spoilt ? (outcome){0} : expect(&s, &settings);
    for (const gem_team *team = teams; team < teams + team_count; team++)
        for (size_t w = 0; team->size && w < GEM_COUNT(ways) - (of == PACKS || team->size != 3);
             w++)
            check_team(*team, ways[w], &s, &config, is_spoilt ? NULL : &expected, spreads);
    require(!is_calibrated || remove(gains) == 0);
    free(expected.bins);
    scene_free(&s);
}

static uint64_t bytes_sent;

/* Stands in front of MPI's own, as its profiling interface allows. */
int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request) {
    int size;
    MPI_Type_size(datatype, &size);
    bytes_sent += (uint64_t)count * (uint64_t)size;
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

/* Four cards of 64 channels, with photons on two channels each. Of their 255 places, 9 touch a
 * card's edge. A few events may come from the card before the one whose channel they are on. */
static gem_settings make_four_cards(scene *s, bool trespasses) {
    seed_random(1);
    for (uint32_t card = 0; card < 4; card++)
        scene_add_stream(s, 64 * card);
    for (uint64_t photon = 0; photon < 6000; photon++) {
        const uint32_t channel = (uint32_t)random_below(255);
        const bool strays = trespasses && channel >= 64 && photon % 500 == 0;
        scene_add(s, channel / 64 - strays, 10 * photon, channel, 100);
        scene_add(s, (channel + 1) / 64, 10 * photon, channel + 1, 100);
    }
    scene_trim(s);
    return make_settings(NULL, "clusters.rule=local histogram.time_width=100000 "
                               "histogram.charge_bins=1 histogram.charge_width=1000");
}

/* The counts travel too. Trespassers make their own parts travel whole, but no others. */
static void check_that_only_edges_travel(gem_team team, bool trespasses) {
    scene s = {0};
    const gem_settings settings = make_four_cards(&s, trespasses);
    const gem_config config = resolve(&settings);
    const outcome expected = expect(&s, &settings);
    bytes_sent = 0;
    check_team(team, (way){GEM_SPLIT_CARDS, GEM_EXCHANGE_EDGES}, &s, &config, &expected, false);
    MPI_Allreduce(MPI_IN_PLACE, &bytes_sent, 1, MPI_UINT64_T, MPI_SUM, team.comm);
    const uint64_t percent = 100 * bytes_sent / gem_streams_bytes(&s.streams);
    require(trespasses ? percent > 20 && percent < 50 : percent > 3 && percent < 20);
    free(expected.bins);
    scene_free(&s);
}

int main(int argc, char **argv) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    const gem_team all = gem_team_of(MPI_COMM_WORLD);
    require(all.size == RANKS);
    gem_team teams[] = {gem_team_front(all, 5), gem_team_front(all, 3), gem_team_front(all, 2),
                        gem_team_front(all, 1)};
    const uint64_t cases = argc > 1 ? strtoull(argv[1], NULL, 10) : CASES;
    for (uint64_t seed = 0; seed < cases; seed++) {
        if (all.rank == 0)
            fprintf(stderr, "case %" PRIu64 "\n", seed);
        check_case(teams, GEM_COUNT(teams), seed);
        gem_team_rest(all);
    }
    check_that_only_edges_travel(all, false);
    check_that_only_edges_travel(all, true);
    for (size_t i = 0; i < GEM_COUNT(teams); i++)
        gem_team_free(&teams[i]);
    if (all.rank == 0)
        puts("all cases agree");
    MPI_Finalize();
    return 0;
}
