#include "bench/history_database.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

enum { APPLICATION_ID = 0x47454D53 /* "GEMS" */, SCHEMA_VERSION = 1, PATIENCE_MS = 30000 };

static const char schema[] =
    "CREATE TABLE results (\n"
    "  id TEXT PRIMARY KEY, path TEXT NOT NULL, rerun TEXT NOT NULL, host TEXT NOT NULL,\n"
    "  date TEXT, version TEXT, git_commit TEXT, dirty INTEGER, incomplete INTEGER,\n"
    "  compiler TEXT, build_type TEXT, system TEXT, driver TEXT, context TEXT NOT NULL);\n"
    "CREATE TABLE hosts (\n"
    "  name TEXT PRIMARY KEY, cpu TEXT, cores INTEGER, isa TEXT, memory_gib INTEGER, gpu TEXT);\n"
    "CREATE TABLE configurations (\n"
    "  id INTEGER PRIMARY KEY, result TEXT NOT NULL REFERENCES results, backend TEXT NOT NULL,\n"
    "  label TEXT NOT NULL, input_digest TEXT, digest TEXT, events INTEGER, input_bytes INTEGER,\n"
    "  samples INTEGER, median_ns REAL, lower_quartile_ns REAL, upper_quartile_ns REAL,\n"
    "  latency_p50_ns REAL, latency_p99_ns REAL, latency_max_ns REAL,\n"
    "  gpu_joules REAL, host_joules REAL, gpu_watts REAL, host_watts REAL,\n"
    "  gpu_mhz REAL, gpu_memory_mhz REAL, cpu_mhz REAL, throttled TEXT);\n"
    "CREATE TABLE samples (configuration INTEGER NOT NULL REFERENCES configurations, ns REAL);\n"
    "CREATE TABLE axes (configuration INTEGER NOT NULL REFERENCES configurations,\n"
    "  name TEXT, value NUMERIC, PRIMARY KEY (configuration, name));\n"
    "CREATE TABLE phases (configuration INTEGER NOT NULL REFERENCES configurations,\n"
    "  name TEXT, ns REAL, PRIMARY KEY (configuration, name));\n"
    "CREATE TABLE counters (configuration INTEGER NOT NULL REFERENCES configurations,\n"
    "  name TEXT, value INTEGER, PRIMARY KEY (configuration, name));\n"
    "CREATE INDEX configurations_of_result ON configurations (result);\n"
    "CREATE INDEX samples_of_configuration ON samples (configuration);\n";

/* Each statement takes its values out of one JSON object, ?1, where a missing key gives NULL. */
#define AT(path) "?1 ->> '$." path "'"
#define EACH(path) "json_each(?1, '$." path "')"
#define NEWEST "(SELECT max(id) FROM configurations)"

/* clang-format off */
static const char insert_result[] =
    "INSERT INTO results VALUES (" AT("id") "," AT("path") "," AT("rerun") "," AT("host") ","
    AT("context.date") "," AT("context.version") ", nullif(" AT("context.commit") ", ''),"
    AT("context.dirty") "," AT("context.incomplete") "," AT("context.compiler") ","
    AT("context.library_build_type") "," AT("context.system") ","
    "nullif(" AT("context.gpu.driver") ", '')," AT("context") ") ON CONFLICT (id) DO NOTHING";

static const char insert_host[] =
    "INSERT INTO hosts VALUES (" AT("host") "," AT("context.cpu") "," AT("context.num_cpus") ","
    AT("context.isa") ", round((" AT("context.memory_bytes") ") / 1073741824.0),"
    AT("context.gpu.name") ") ON CONFLICT (name) DO NOTHING";

static const char insert_configuration[] =
    "INSERT INTO configurations VALUES (NULL," AT("result") "," AT("row.backend") "," AT("label") ","
    AT("row.input_digest") "," AT("row.digest") "," AT("row.counters.events") "," AT("bytes") ","
    "json_array_length(?1, '$.ns')," AT("median") "," AT("lower") "," AT("upper") ","
    "nullif(" AT("p50") ", 0), nullif(" AT("p99") ", 0), nullif(" AT("max") ", 0),"
    AT("row.energy.gpu") "," AT("row.energy.host") "," AT("row.power.gpu") "," AT("row.power.host") ","
    AT("row.clocks.gpu_mhz") "," AT("row.clocks.gpu_memory_mhz") "," AT("row.clocks.cpu_mhz") ","
    AT("row.throttled") ");"
    "INSERT INTO samples SELECT " NEWEST ", value FROM " EACH("ns") ";"
    "INSERT INTO axes SELECT " NEWEST ", key, value FROM " EACH("row.axes") ";"
    "INSERT INTO phases SELECT " NEWEST ", key, value FROM " EACH("row.phases") ";"
    "INSERT INTO counters SELECT " NEWEST ", key, value FROM " EACH("row.counters");
/* clang-format on */

static gem_status fail_in(sqlite3 *database) {
    const int code = sqlite3_errcode(database), cause = sqlite3_system_errno(database);
    const bool system_knows = cause && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR);
    return gem_fail(GEM_FAILED, "%s", system_knows ? strerror(cause) : sqlite3_errmsg(database));
}

static gem_status execute(sqlite3 *database, const char *sql) {
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK ? GEM_OK : fail_in(database);
}

/* Takes over `values`, which may be the NULL of a failed construction. */
static gem_status insert(sqlite3 *database, const char *sql, json_t *values) {
    char *text = json_dumps(values, JSON_COMPACT);
    json_decref(values);
    gem_status status = text ? GEM_OK : gem_fail_memory();
    while (status == GEM_OK && *sql) {
        sqlite3_stmt *statement = NULL;
        if (sqlite3_prepare_v2(database, sql, -1, &statement, &sql) != SQLITE_OK ||
            sqlite3_bind_text(statement, 1, text, -1, SQLITE_STATIC) != SQLITE_OK ||
            sqlite3_step(statement) != SQLITE_DONE)
            status = fail_in(database);
        sqlite3_finalize(statement);
    }
    free(text);
    return status;
}

static json_t *values_of_run(const gem_run *run) {
    return json_pack("{ss so ss so sO}", "id", run->id, "path", gem_json_text(run->path), "rerun",
                     run->rerun, "host", gem_json_text(run->host.text), "context",
                     run->summary.context);
}

static json_t *values_of_entry(const gem_run *run, const gem_entry *entry) {
    json_t *ns = json_array();
    for (size_t i = 0; i < entry->count; i++)
        gem_json_append(&ns, json_real(entry->ns[i]));
    return json_pack("{ss so sO so sf sf sf sf sf sf sf}", "result", run->id, "label",
                     gem_json_text(gem_entry_label(entry, NULL).text), "row", entry->typical, "ns",
                     ns, "bytes", entry->bytes, "median", entry->time.median, "lower",
                     entry->time.lower, "upper", entry->time.upper, "p50", entry->latency.p50,
                     "p99", entry->latency.p99, "max", entry->latency.max);
}

static gem_status add_run(sqlite3 *database, const gem_run *run, size_t *added) {
    GEM_TRY(insert(database, insert_result, values_of_run(run)));
    if (!sqlite3_changes(database))
        return GEM_OK;
    ++*added;
    GEM_TRY(insert(database, insert_host, values_of_run(run)));
    for (size_t i = 0; i < run->summary.count; i++)
        GEM_TRY(
            insert(database, insert_configuration, values_of_entry(run, &run->summary.entries[i])));
    return GEM_OK;
}

static gem_status create_schema(sqlite3 *database) {
    char marks[96];
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, SCHEMA_VERSION);
    GEM_TRY(execute(database, marks));
    return execute(database, schema);
}

static gem_status check_schema(sqlite3 *database) {
    sqlite3_stmt *marks = NULL;
    gem_status status = GEM_OK;
    if (sqlite3_prepare_v2(database, "SELECT * FROM pragma_application_id, pragma_user_version", -1,
                           &marks, NULL) != SQLITE_OK ||
        sqlite3_step(marks) != SQLITE_ROW)
        status = fail_in(database);
    else if (sqlite3_column_int(marks, 0) != APPLICATION_ID)
        status = gem_fail(GEM_FAILED, "it is not a database of `gemsxr report`");
    else if (sqlite3_column_int(marks, 1) != SCHEMA_VERSION)
        status = gem_fail(GEM_FAILED, "its schema has version %d, and this gemsxr knows only %d",
                          sqlite3_column_int(marks, 1), SCHEMA_VERSION);
    sqlite3_finalize(marks);
    return status;
}

static bool is_empty(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && file.st_size == 0;
}

/* The lock is taken first, so that programs which add at the same time take turns. */
static gem_status add_all(sqlite3 *database, const char *path, const gem_history *history,
                          size_t *added) {
    sqlite3_busy_timeout(database, PATIENCE_MS);
    GEM_TRY(execute(database, "BEGIN IMMEDIATE"));
    GEM_TRY(is_empty(path) ? create_schema(database) : check_schema(database));
    for (size_t i = 0; i < history->count; i++)
        GEM_TRY(add_run(database, &history->runs[i], added));
    return execute(database, "COMMIT");
}

gem_status gem_history_store(const gem_history *history, const char *path, size_t *added) {
    *added = 0;
    const bool existed = access(path, F_OK) == 0;
    char *name; /* SQLite would read a name that begins with "file:" as a URI. */
    if (asprintf(&name, "%s%s", *path == '/' ? "" : "./", path) < 0)
        return gem_fail_memory();
    sqlite3 *database = NULL;
    const gem_status status = sqlite3_open(name, &database) == SQLITE_OK
                                  ? add_all(database, path, history, added)
                                  : fail_in(database);
    /* Closing rolls back. After a failed write, though, only the next read restores the file. */
    if (status != GEM_OK && database)
        sqlite3_exec(database, "PRAGMA user_version", NULL, NULL, NULL);
    sqlite3_close(database);
    free(name);
    if (status != GEM_OK && !existed && is_empty(path))
        unlink(path);
    return status == GEM_OK ? GEM_OK
                            : gem_fail(status, "cannot add to %s: %s", path, gem_error_message());
}
