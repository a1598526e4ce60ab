#include "core/ini.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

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

/* inih would read an indented key as a continuation, and the tail of a long comment as a line of
 * its own, so it is shown neither. */
static const char *content_of(char *line) {
    static const char bom[] = "\xEF\xBB\xBF";
    if (!strncmp(line, bom, strlen(bom)))
        line += strlen(bom);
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

static char *next_line(char *buffer, int size, void *context) {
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
    else if (snprintf(buffer, (size_t)size, "%s\n", content_of(self->line)) >= size)
        self->status = gem_fail(GEM_INVALID, "%s: longer than %d bytes", self->origin, size - 2);
    return self->status == GEM_OK ? buffer : NULL;
}

static int on_entry(void *context, const char *section, const char *key, const char *value) {
    reader *self = context;
    char name[INI_MAX_LINE];
    size_t length = (size_t)snprintf(name, sizeof name, "%s", section + strspn(section, " \t"));
    while (length > 0 && isspace((unsigned char)name[length - 1]))
        name[--length] = '\0';
    self->status = self->handle(self->context, &(gem_ini_entry){name, key, value, self->origin});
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
