#include "tests/io/importing.h"

void expect_rows(int status, const char *rows) {
    if (status != 0)
        stop_test("exit status %d: %s", status, complained);
    assert_runs("export", "set");
    assert_string_equal(printed + strlen(HEADER), rows);
}

void expect_quiet_rows(int status, const char *rows) {
    assert_string_equal(complained, "");
    expect_rows(status, rows);
}
