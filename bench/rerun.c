#include "bench/rerun.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Bytes that a page cannot show, or a reader cannot copy, are written in octal within $'...'. */
static void write_quoted(FILE *file, const char *separator, const char *word) {
    bool is_plain = *word != '\0', has_controls = false;
    for (const unsigned char *at = (const unsigned char *)word; *at; at++) {
        is_plain &= isalnum(*at) || strchr("%+,-./:=@_", *at);
        has_controls |= iscntrl(*at) != 0;
    }
    json_t *utf8 = json_string(word);
    const bool in_octal = has_controls || !utf8;
    json_decref(utf8);
    fprintf(file, "%s%s", separator, is_plain ? "" : in_octal ? "$'" : "'");
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        if (in_octal && (!isprint(*at) || strchr("\\'", *at)))
            fprintf(file, "\\%03o", *at);
        else if (*at == '\'')
            fputs("'\\''", file);
        else
            fputc(*at, file);
    fputs(is_plain ? "" : "'", file);
}

/* `bench` cannot rerun a result of gemsxr-mpi, so this is the command that made it. */
static void write_mpi_command(FILE *file, const json_t *context, const json_t *ranks) {
    const json_t *words = json_object_get(context, "command_line");
    write_quoted(file, "mpirun -n ",
                 gem_json_string_of(json_array_get(ranks, json_array_size(ranks) - 1)));
    for (size_t i = 0; i < json_array_size(words); i++)
        write_quoted(file, " ", gem_json_string_of(json_array_get(words, i)));
}

/* A result never loads code by itself, so its plug-ins are named on the command line. */
static void write_bench_command(FILE *file, const json_t *context, const char *path) {
    const json_t *backends = json_object_get(context, "backends"),
                 *plugins = json_object_get(context, "plugins");
    write_quoted(file, "gemsxr bench --rerun ", path);
    for (size_t i = 0; json_object_size(plugins) && i < json_array_size(backends); i++) {
        const char *name = gem_json_string_of(json_array_get(backends, i)),
                   *plugin = gem_json_string_at(json_object_get(plugins, name), "path");
        write_quoted(file, i ? "," : " --backend ", *plugin ? plugin : name);
    }
}

char *gem_rerun_command(const json_t *context, const char *path) {
    char *command = NULL;
    size_t length;
    FILE *file = open_memstream(&command, &length);
    if (!file)
        return NULL;
    const json_t *ranks = json_object_get(json_object_get(context, "axes"), "ranks");
    if (ranks && json_object_get(context, "scaling"))
        write_mpi_command(file, context, ranks);
    else
        write_bench_command(file, context, path);
    const bool failed = ferror(file);
    if (fclose(file) == 0 && !failed)
        return command;
    free(command);
    return NULL;
}
