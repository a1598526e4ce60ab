/* The HTTP of `serve --metrics`. The cases are in metrics.py. */
#include "tests/support/support.h"

static void run_case(void **state) {
    run_python_script("tests/live/metrics.py", *state);
}

#define python_test(name)                                                                          \
    { "metrics: " #name, run_case, enter_scratch, leave_scratch, #name }

TEST_GROUP(test_metrics, ORDINARY) {
    const struct CMUnitTest tests[] = {
        python_test(every_form_of_address_works), python_test(ipv6_works),
        python_test(every_request_gets_the_page), python_test(a_slow_client_holds_up_nothing),
        python_test(an_address_that_cannot_be_bound_is_named)};
    return run_tests_of(tests);
}
