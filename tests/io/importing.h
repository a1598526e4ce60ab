/* What the tests of import share. What it made is read back with export. */
#ifndef GEM_TESTS_IO_IMPORTING_H
#define GEM_TESTS_IO_IMPORTING_H

#include "tests/support/support.h"

#define IMPORT(...) "import", "--force", "-o", "set", "--clock", "1GHz", __VA_ARGS__
#define assert_imports(rows, ...) (expect_rows(gemsxr(IMPORT(__VA_ARGS__)), rows))
#define assert_imports_quietly(rows, ...) (expect_quiet_rows(gemsxr(IMPORT(__VA_ARGS__)), rows))
#define assert_warns(message, ...) assert_exits(0, message, IMPORT(__VA_ARGS__))
#define assert_refuses(message, ...) assert_exits(1, message, IMPORT(__VA_ARGS__))
#define HEADER "channel,charge,time\n"
#define BOM "\xEF\xBB\xBF"

/* `status` is that of an import into the folder "set". */
void expect_rows(int status, const char *rows);
void expect_quiet_rows(int status, const char *rows);

#endif
