/* Numbers, sizes and durations, as they are read and printed. */
#include "base/number.h"
#include "tests/support/support.h"

static void whole_numbers_are_exact(void **state) {
    static const struct {
        const char *text;
        uint64_t value;
    } good[] = {{"0", 0},
                {"007", 7},
                {"+12", 12},
                {"8e7", 80000000},
                {"1.5E3", 1500},
                {"120e-1", 12},
                {"3.000000000000000000000000000000", 3},
                {"9007199254740993", 9007199254740993},
                {"18446744073709551615", UINT64_MAX},
                {"1.8446744073709551615e19", UINT64_MAX},
                {"0e300", 0}};
    static const char *const bad[][2] = {
        {"", "not a number"},     {".", "not a number"},     {"1e", "not a number"},
        {"0x10", "not a number"}, {"1,000", "not a number"}, {"1 000", "not a number"},
        {"nan", "not a number"},  {"-1", "negative"},        {"1.5", "not a whole number"},
        {"2e19", "out of range"}, {"1e999", "out of range"}, {"18446744073709551616", "64 bits"}};
    uint64_t value;
    for (size_t i = 0; i < GEM_COUNT(good); i++) {
        assert_ok(gem_parse_whole(good[i].text, 0, UINT64_MAX, &value));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < GEM_COUNT(bad); i++)
        assert_fails(gem_parse_whole(bad[i][0], 0, UINT64_MAX, &value), GEM_INVALID, bad[i][1]);
}

static void sizes_in_bytes(void **state) {
    uint64_t value;
    assert_ok(gem_parse_bytes("64MiB", &value));
    assert_int_equal(value, 64 << 20);
    assert_ok(gem_parse_bytes("1.5 gb", &value));
    assert_int_equal(value, 1500000000);
    assert_fails(gem_parse_bytes("2G", &value), GEM_INVALID, "such as");
}

static void decimals_survive_formatting(void **state) {
    seed_random(1);
    for (int i = 0; i < 2000; i++) {
        const gem_decimal value = {random_below(random_of(2, 1000, UINT64_MAX)),
                                   (int)random_below(60) - 30};
        gem_decimal back;
        assert_ok(gem_parse_decimal(gem_format_decimal(value).text, &back));
        assert_true(gem_decimal_to_double(back) == gem_decimal_to_double(value));
    }
    assert_string_equal(gem_format_decimal((gem_decimal){10, -1}).text, "1");
    assert_string_equal(gem_format_decimal((gem_decimal){25, -3}).text, "0.025");
    assert_string_equal(gem_format_decimal((gem_decimal){0, 302}).text, "0");
}

static void periods_beyond_a_double_are_refused(void **state) {
    gem_decimal hertz;
    assert_ok(gem_parse_clock("1e300s", &hertz));
    require(hertz.digits == 1 && hertz.exponent == -300);
    assert_fails(gem_parse_clock("1000000000e300s", &hertz), GEM_INVALID, "out of range");
    assert_fails(gem_parse_clock("1e-300ps", &hertz), GEM_INVALID, "'1e-300ps' is out of range");
}

TEST_GROUP(test_numbers, ORDINARY) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(whole_numbers_are_exact),
                                       cmocka_unit_test(sizes_in_bytes),
                                       cmocka_unit_test(decimals_survive_formatting),
                                       cmocka_unit_test(periods_beyond_a_double_are_refused)};
    return run_tests_of(tests);
}
