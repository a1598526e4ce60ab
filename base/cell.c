#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/table.h"

enum { NUMBER_BYTES = 96 };

static const char digits[] = "0123456789";

static gem_status blame(const gem_cell *cell) {
    return gem_fail(GEM_FAILED, "%s: %s", cell->column, gem_error_message());
}

/* "1,000" is 1 in one country and 1000 in another. So is "1.000", where semicolons part fields. */
static bool may_be_thousands(const gem_cell *cell, size_t length, double max) {
    const char *text = cell->text;
    const size_t whole = length > 4 ? length - 4 : 0;
    if (whole < 1 || whole > 3 || text[0] == '0' || strspn(text, digits) != whole ||
        strspn(text + whole + 1, digits) != 3)
        return false;
    return (text[whole] == ',' || (text[whole] == '.' && cell->delimiter == ';')) &&
           1000.0 * (double)strtoul(text, NULL, 10) <= max;
}

static bool is_hexadecimal(const char *text) {
    const size_t length =
        text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? strlen(text + 2) : 0;
    return length >= 1 && length <= 16 && strspn(text + 2, "0123456789abcdefABCDEF") == length;
}

/* Most cells are a few digits and nothing else, and are worth a short way. */
static bool read_digits(const gem_cell *cell, uint64_t *value) {
    enum { SAFE_DIGITS = 19 };
    const char *text = cell->text;
    size_t length = 0;
    uint64_t whole = text ? 0 : cell->whole;
    for (; text && length < SAFE_DIGITS && text[length] >= '0' && text[length] <= '9'; length++)
        whole = 10 * whole + (uint64_t)(text[length] - '0');
    *value = whole;
    return !text || (length && !text[length]);
}

/* The text in decimal digits, with a decimal point. */
static gem_status spell_plainly(const gem_cell *cell, double max, char text[NUMBER_BYTES]) {
    if (!*cell->text)
        return gem_fail(GEM_FAILED, "%s is empty", cell->column);
    if (!isdigit((unsigned char)*cell->text) && !strpbrk(cell->text, digits))
        return gem_fail(GEM_FAILED, "%s: '%s' is not a number", cell->column, cell->text);
    if (is_hexadecimal(cell->text)) {
        snprintf(text, NUMBER_BYTES, "%llu", strtoull(cell->text, NULL, 16));
        return GEM_OK;
    }
    const size_t length = strlen(cell->text);
    if (may_be_thousands(cell, length, max))
        return gem_fail(GEM_FAILED,
                        "%s: '%s' may have decimals or thousands; save numbers with no "
                        "thousands separator, and with other than three decimals",
                        cell->column, cell->text);
    if (length >= NUMBER_BYTES)
        return gem_fail(GEM_FAILED, "%s: '%.20s...' is not a number", cell->column, cell->text);
    memcpy(text, cell->text, length + 1);
    const char *comma = strchr(cell->text, ',');
    if (comma && !strchr(cell->text, '.') && !strchr(comma + 1, ','))
        text[comma - cell->text] = '.';
    return GEM_OK;
}

/* As a spreadsheet saves a long number: 3.75122E+09. */
static bool was_rounded(const char *text) {
    const char *point = strchr(text, '.'), *exponent = point ? strpbrk(point, "eE") : NULL;
    return exponent && exponent[1] == '+' && strtol(exponent + 1, NULL, 10) > exponent - point - 1;
}

gem_status gem_cell_whole(const gem_cell *cell, uint64_t max, uint64_t *value) {
    if (read_digits(cell, value) && *value <= max)
        return GEM_OK;
    if (!cell->text)
        return gem_fail(GEM_FAILED, "%s: %" PRIu64 " is out of range (0 to %" PRIu64 ")",
                        cell->column, cell->whole, max);
    char text[NUMBER_BYTES];
    GEM_TRY(spell_plainly(cell, (double)max, text));
    if (was_rounded(text))
        return gem_fail(GEM_FAILED, "%s: '%s' has been rounded; save it with all its digits",
                        cell->column, cell->text);
    return gem_parse_whole(text, 0, max, value) == GEM_OK ? GEM_OK : blame(cell);
}

gem_status gem_cell_decimal(const gem_cell *cell, double max, gem_decimal *value) {
    *value = (gem_decimal){cell->whole, 0};
    char text[NUMBER_BYTES];
    if (cell->text) {
        GEM_TRY(spell_plainly(cell, max, text));
        if (gem_parse_decimal(text, value) != GEM_OK)
            return blame(cell);
    }
    /* The conversion is slow, and the digits alone mostly show that it is not needed. */
    if ((value->exponent > 0 || (double)value->digits > max) && gem_decimal_to_double(*value) > max)
        return gem_fail(GEM_FAILED, "%s: %s is out of range (0 to %g)", cell->column,
                        gem_format_decimal(*value).text, max);
    return GEM_OK;
}

gem_status gem_cell_real(const gem_cell *cell, double max, double *value) {
    gem_decimal decimal;
    GEM_TRY(gem_cell_decimal(cell, max, &decimal));
    *value = gem_decimal_to_double(decimal);
    return GEM_OK;
}

gem_status gem_cell_signed(const gem_cell *cell, double max, double *value) {
    gem_cell size = *cell;
    const bool negative = cell->text && cell->text[0] == '-';
    if (negative)
        size.text++;
    GEM_TRY(gem_cell_real(&size, max, value));
    *value = negative ? -*value : *value;
    return GEM_OK;
}

gem_status gem_cell_exact(const gem_cell *cell, gem_signed_decimal *value) {
    gem_cell size = *cell;
    const bool has_minus = cell->text && cell->text[0] == '-' && strpbrk(cell->text, digits);
    if (has_minus)
        size.text++;
    char text[NUMBER_BYTES];
    value->size.exponent = 0;
    if (!read_digits(&size, &value->size.digits)) {
        GEM_TRY(spell_plainly(&size, INFINITY, text));
        if (gem_parse_decimal(text, &value->size) != GEM_OK)
            return blame(cell);
    }
    value->is_negative = has_minus && value->size.digits;
    return GEM_OK;
}

bool gem_cell_is_empty(const gem_cell *cell) {
    return !cell->column || (cell->text && !*cell->text);
}

static bool may_be_number(const char *text) {
    return isdigit((unsigned char)*text) || *text == '+' || *text == '.';
}

bool gem_cell_equals(const gem_cell *cell, const char *value) {
    if (cell->text && !strcasecmp(cell->text, value))
        return true;
    gem_decimal own = {cell->whole, 0}, other;
    char text[NUMBER_BYTES];
    if (!may_be_number(value) || gem_parse_decimal(value, &other) != GEM_OK ||
        (cell->text && (!may_be_number(cell->text) || spell_plainly(cell, 0, text) != GEM_OK ||
                        gem_parse_decimal(text, &own) != GEM_OK)))
        return false;
    for (; own.digits && own.digits % 10 == 0; own.exponent++)
        own.digits /= 10;
    return own.digits == other.digits && (!own.digits || own.exponent == other.exponent);
}
