#include "io/filter.h"

#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/util.h"

enum { BELOW = 1, EQUAL = 2, ABOVE = 4 };

/* Binary files hold a boolean as 0 or 1, and text spells it out. */
static gem_status read_number(const gem_cell *cell, gem_signed_decimal *number) {
    const bool is_true = cell->text && !strcasecmp(cell->text, "true");
    if (!is_true && !(cell->text && !strcasecmp(cell->text, "false")))
        return gem_cell_exact(cell, number);
    *number = (gem_signed_decimal){.size = {is_true, 0}};
    return GEM_OK;
}

static bool is_bound(const gem_filter *filter) {
    return filter->passing != EQUAL && filter->passing != (BELOW | ABOVE);
}

gem_status gem_filter_parse(char *text, gem_filter *filter) {
    static const struct {
        const char *sign;
        unsigned passing;
    } relations[] = {{"<=", BELOW | EQUAL}, {">=", ABOVE | EQUAL}, {"!=", BELOW | ABOVE},
                     {"==", EQUAL},         {"=", EQUAL},          {"<", BELOW},
                     {">", ABOVE}};
    /* If the text has an =, the relation is sought there, so that a column's name may contain < or
     * >. */
    char *sign = strchr(text, '=');
    sign = sign ? sign - (sign > text && strchr("<>!", sign[-1])) : strpbrk(text, "<>");
    if (!sign)
        return gem_fail(GEM_INVALID,
                        "'%s' is not COLUMN=VALUE, or a bound such as 'charge>=1', which the shell "
                        "needs in quotes",
                        text);
    size_t i = 0;
    while (strncmp(sign, relations[i].sign, strlen(relations[i].sign)) != 0)
        i++;
    const char *value = sign + strlen(relations[i].sign);
    *filter = (gem_filter){
        .column = text, .value = value + strspn(value, " "), .passing = relations[i].passing};
    do
        *sign = '\0';
    while (sign > text && *--sign == ' ');
    filter->is_number =
        read_number(&(gem_cell){.column = text, .text = filter->value}, &filter->number) == GEM_OK;
    return filter->is_number || !is_bound(filter) ? GEM_OK : GEM_INVALID;
}

static unsigned order_of_sizes(gem_decimal a, gem_decimal b) {
    /* Once one side passes 64 bits, more powers of ten cannot change the order. */
    gem_u128 left = a.digits, right = b.digits;
    for (; a.exponent > b.exponent && left <= UINT64_MAX; a.exponent--)
        left *= 10;
    for (; b.exponent > a.exponent && right <= UINT64_MAX; b.exponent--)
        right *= 10;
    return left < right ? BELOW : left > right ? ABOVE : EQUAL;
}

static unsigned order_of(gem_signed_decimal a, gem_signed_decimal b) {
    if (a.is_negative != b.is_negative)
        return a.is_negative ? BELOW : ABOVE;
    return a.is_negative ? order_of_sizes(b.size, a.size) : order_of_sizes(a.size, b.size);
}

gem_status gem_filter_test(const gem_filter *filter, const gem_cell *cell, bool *passes,
                           bool *is_no_number) {
    gem_signed_decimal number;
    *is_no_number = filter->is_number && read_number(cell, &number) != GEM_OK;
    if (filter->is_number && !*is_no_number)
        *passes = filter->passing & order_of(number, filter->number);
    else if (!is_bound(filter))
        *passes = gem_cell_equals(cell, filter->value) == (filter->passing == EQUAL);
    else if (gem_cell_is_empty(cell) || !strcasecmp(cell->text + (*cell->text == '-'), "nan"))
        *passes = false; /* a missing value is within no bound */
    else
        return GEM_FAILED;
    return GEM_OK;
}
