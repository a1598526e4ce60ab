/* The header is the line before the rows that, split at some delimiter, has the columns wanted.
 * That settles the delimiter, and skips any title. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/csv_line.h"

enum { MAX_TITLE_LINES = 1000 };

static const char delimiters[] = ",;\t| ";

static void on_name(void *field, size_t length, void *context) {
    gem_csv *self = context;
    char name[GEM_CELL_BYTES];
    const long number = gem_csv_take_field(self, field, length, name);
    if (number == GEM_NOWHERE)
        return;
    const size_t used = strlen(self->listed);
    snprintf(self->listed + used, sizeof self->listed - used, "%s%s", number ? ", " : "", name);
    bool is_wanted = false;
    for (size_t i = 0; i < self->query->count; i++)
        if (!strcasecmp(name, self->query->names[i])) {
            is_wanted = true;
            if (self->header.position[i] != GEM_NOWHERE && !(self->query->dispensable >> i & 1))
                self->twice = self->query->names[i];
            self->header.position[i] = number;
        }
    if (!is_wanted && *name)
        memcpy(self->other, name, strlen(name) + 1);
}

/* Tries the line as a header. Gives the number of wanted columns in it, and one that is missing. */
static gem_status try_header(gem_csv *self, size_t *found, const char **missing) {
    size_t skipped = gem_csv_bom_bytes(self);
    skipped += self->line[skipped] == '#'; /* as numpy.savetxt writes it */
    self->twice = NULL;
    self->listed[0] = self->other[0] = '\0';
    for (size_t i = 0; i < self->query->count; i++)
        self->header.position[i] = GEM_NOWHERE;
    GEM_TRY(gem_csv_split_line(self, skipped, on_name));
    *found = 0;
    *missing = NULL;
    for (size_t i = self->query->count; i-- > 0;)
        if (self->header.position[i] != GEM_NOWHERE)
            ++*found;
        else if (!(self->query->optional >> i & 1))
            *missing = self->query->names[i];
    return GEM_OK;
}

/* Tries the line with each delimiter. */
static gem_status match_header(gem_csv *self, bool *matches) {
    *matches = false;
    for (const char *delimiter = delimiters; *delimiter && !*matches; delimiter++) {
        size_t found;
        const char *missing;
        self->header.delimiter = *delimiter;
        GEM_TRY(try_header(self, &found, &missing));
        self->header.columns = self->fields;
        if (!missing && self->twice && *delimiter != ' ')
            return gem_fail(GEM_FAILED, "%s:%" PRIu64 ": two columns are named '%s'", self->name,
                            self->line_number, self->twice);
        *matches = !missing && !self->twice;
        /* A title is easily split into words, so spaces count only where they find a column. */
        const size_t likeness =
            4 * found + (self->filled_fields > 0) + (self->filled_fields > 1 && *delimiter != ' ');
        if (missing && likeness > self->likeness) {
            snprintf(self->complaint, sizeof self->complaint,
                     " has no column '%s'; its header, at line %" PRIu64 ", seems to be: %s%s",
                     missing, self->line_number, self->listed,
                     isdigit((unsigned char)*self->listed)
                         ? "; if that is a row, put the columns' names above it"
                         : "");
            self->likeness = likeness;
        }
    }
    return GEM_OK;
}

/* A DAQ that rotates its files may write the header into the first alone. Gives that, or NULL. */
static const gem_header *header_of_earlier_file(const gem_csv *self) {
    const gem_header *last = self->query->last_header;
    return last && last->delimiter ? last : NULL;
}

/* numpy.savetxt takes the header as free text, so its delimiter may not be that of the rows. */
static gem_status allow_for_other_delimiter(gem_csv *self, gem_header *found) {
    bool is_row;
    GEM_TRY(gem_csv_try_as_row(self, found, &is_row));
    if (self->fields > 1)
        return GEM_OK;
    gem_header other = *found;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        other.delimiter = *delimiter;
        GEM_TRY(gem_csv_try_as_row(self, &other, &is_row));
        if (is_row && self->fields == other.columns) {
            *found = other;
            break;
        }
    }
    return GEM_OK;
}

/* R's write.table begins each row with its number in quotes, and gives that column no name. */
static gem_status allow_for_row_names(gem_csv *self, gem_header *found) {
    const char *end = self->line + 1 + strspn(self->line + 1, "0123456789");
    self->header = *found;
    GEM_TRY(gem_csv_split_line(self, 0, gem_csv_keep_field));
    if (*self->line != '"' || end == self->line + 1 || end[0] != '"' ||
        end[1] != found->delimiter || end[2] == '"' || self->fields != found->columns + 1)
        return GEM_OK;
    found->columns++;
    for (size_t i = 0; i < self->query->count; i++)
        found->position[i] += found->position[i] != GEM_NOWHERE;
    return GEM_OK;
}

static gem_status keep_header_line(gem_csv *self) {
    const char *start = self->line + gem_csv_bom_bytes(self);
    free(self->header_line);
    self->header_length = strcspn(start, "\n");
    self->header_line = strndup(start, self->header_length);
    return self->header_line ? GEM_OK : gem_fail_memory();
}

static gem_status check_spelling(const gem_csv *self, const char *other) {
    for (size_t i = 0; i < self->query->count; i++)
        if (self->header.position[i] == GEM_NOWHERE && *other &&
            !(self->query->dispensable >> i & 1))
            return gem_fail(GEM_FAILED,
                            "%s has a column '%s' but none '%s'; rename it, or add that",
                            self->name, other, self->query->names[i]);
    return GEM_OK;
}

/* A title may have the columns' names among its words. So a header whose names are parted by spaces
 * counts only if the row below it has as many fields. */
gem_status gem_csv_find_header(gem_csv *self) {
    gem_header found = {0};
    char other[GEM_CELL_BYTES] = "";
    bool is_commented = false, has_title = false, matches;
    strcpy(self->complaint, " is empty");
    for (;;) {
        GEM_TRY(gem_csv_read_line(self));
        if (!self->length || (!found.delimiter && self->line_number > MAX_TITLE_LINES))
            break;
        const bool is_remark = gem_csv_is_comment(self);
        const gem_header *known = found.delimiter ? &found : header_of_earlier_file(self);
        if (is_remark && known)
            GEM_TRY(gem_csv_note_comment(self, known));
        if (!self->line[strspn(self->line, " \t\n")] ||
            (is_remark && found.delimiter && !is_commented))
            continue;
        GEM_TRY(match_header(self, &matches));
        if (matches) {
            found = self->header;
            memcpy(other, self->other, sizeof other);
            is_commented = is_remark;
            self->commented_rows = 0;
            GEM_TRY(keep_header_line(self));
        } else if (found.delimiter && !is_remark) {
            GEM_TRY(allow_for_other_delimiter(self, &found));
            GEM_TRY(allow_for_row_names(self, &found));
            if (found.delimiter != ' ' || self->fields == found.columns)
                break;
            snprintf(self->complaint, sizeof self->complaint,
                     ":%" PRIu64 ": %ld fields, under a header of %ld that spaces part",
                     self->line_number, self->fields, found.columns);
            self->likeness = SIZE_MAX;
            found.delimiter = '\0';
        } else if (!is_remark && !has_title && known) {
            GEM_TRY(gem_csv_try_as_row(self, known, &matches));
            if (matches)
                return GEM_OK;
        }
        has_title |= !is_remark;
    }
    self->header = found;
    if (!found.delimiter)
        return gem_fail(GEM_FAILED, "%s%s", self->name, self->complaint);
    return self->query->fears_misspelling ? check_spelling(self, other) : GEM_OK;
}
