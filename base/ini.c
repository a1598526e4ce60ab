#include "base/ini.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"

typedef struct reader {
    FILE *file;
    const char *name;
    gem_ini_handler *handle;
    void *context;
    char *line;
    size_t capacity;
    int number;
    char origin[GEM_MESSAGE_BYTES / 2];
    gem_status status;
} reader;

/* inih would take an indented key for a continuation, and the tail of a long comment for a line of
 * its own. So indents and comments are removed before it sees a line. */
static const char *content_of(char *line) {
    static const char bom[] = "\xEF\xBB\xBF", no_break_space[] = "\xC2\xA0";
    if (!strncmp(line, bom, strlen(bom)))
        line += strlen(bom);
    for (char *at = line; (at = strstr(at, no_break_space)); *at = ' ')
        memmove(at, at + 1, strlen(at));
    line += strspn(line, " \t");
    if (*line == ';' || *line == '#')
        return "";
    char *end = line;
    for (char *at = line; *at && !(*at == ';' && isspace((unsigned char)at[-1])); at++)
        if (!isspace((unsigned char)*at))
            end = at + 1;
    *end = '\0';
    return line;
}

static char *next_line(char *line_out, int size, void *context) {
    reader *self = context;
    if (self->status != GEM_OK)
        return NULL;
    const ssize_t length = getline(&self->line, &self->capacity, self->file);
    if (length < 0) {
        if (!feof(self->file))
            self->status = gem_fail(GEM_FAILED, "cannot read %s: %m", self->name);
        return NULL;
    }
    snprintf(self->origin, sizeof self->origin, "%s:%d", self->name, ++self->number);
    const char *carriage_return = strchr(self->line, '\r');
    if (memchr(self->line, '\0', (size_t)length))
        self->status = gem_fail(GEM_INVALID, "%s: not UTF-8 text", self->origin);
    else if (carriage_return && carriage_return[strspn(carriage_return, "\r\n")])
        self->status = gem_fail(GEM_INVALID, "%s: lines must end in LF or CRLF", self->origin);
    else if (snprintf(line_out, (size_t)size, "%s\n", content_of(self->line)) >= size)
        self->status = gem_fail(GEM_INVALID, "%s: longer than %d bytes", self->origin, size - 2);
    return self->status == GEM_OK ? line_out : NULL;
}

static void copy_trimmed(const char *text, const char *stops, char copy[INI_MAX_LINE]) {
    text += strspn(text, " \t");
    size_t length = strcspn(text, stops);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    snprintf(copy, INI_MAX_LINE, "%.*s", (int)length, text);
}

static int on_entry(void *context, const char *section, const char *key, const char *text) {
    reader *self = context;
    char name[INI_MAX_LINE], value[INI_MAX_LINE];
    copy_trimmed(section, "", name);
    copy_trimmed(text, ";#", value);
    const size_t length = strlen(value);
    if (length >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == value + length - 1) {
        memmove(value, value + 1, length - 2);
        value[length - 2] = '\0';
    }
    self->status = self->handle(self->context,
                                &(gem_ini_entry){name, key, value, text, self->name, self->origin});
    if (self->status != GEM_OK)
        gem_error_set("%s: %s", self->origin, gem_error_message());
    return 1;
}

gem_status gem_ini_read(FILE *file, const char *name, gem_ini_handler *handle, void *context) {
    reader self = {.file = file, .name = name, .handle = handle, .context = context};
    const int bad_line = ini_parse_stream(next_line, &self, on_entry, &self);
    free(self.line);
    if (bad_line < 0)
        return gem_fail_memory();
    if (bad_line > 0)
        return gem_fail(GEM_INVALID, "%s:%d: expected [section] or key = value", name, bad_line);
    return self.status;
}

gem_status gem_ini_load(const char *kind, const gem_embedded *built_in, const char *name,
                        gem_ini_handler *handle, void *context) {
    const gem_embedded *found = gem_embedded_find(built_in, name);
    if (!found && gem_path_is_folder(name))
        return gem_fail(GEM_INVALID, "%s %s is a folder, not an INI file", kind, name);
    if (!found)
        GEM_TRY(gem_note_input(name));
    FILE *file =
        found ? fmemopen((void *)found->text, strlen(found->text), "r") : fopen(name, "re");
    if (!file) {
        gem_error_set("cannot open %s %s: %m; the built-in ones are", kind, name);
        for (; built_in->name; built_in++)
            gem_error_set("%s %s", gem_error_message(), built_in->name);
        return GEM_INVALID;
    }
    const gem_status result = gem_ini_read(file, name, handle, context);
    fclose(file);
    return result;
}

gem_status gem_ini_path(const gem_ini_entry *entry, char **path) {
    const char *slash = strrchr(entry->file, '/');
    const int folder = slash && entry->text[0] != '/' ? (int)(slash + 1 - entry->file) : 0;
    if (asprintf(path, "%.*s%s", folder, entry->file, entry->text) >= 0)
        return GEM_OK;
    *path = NULL;
    return gem_fail_memory();
}
