/* The log, audit records, spans and around-hooks, from C. */

#include "support.h"

static char heard[16384];

static void hear(void *userdata, const char *input, toolhaft_reply *reply) {
    strncat(heard, input, sizeof heard - strlen(heard) - 1);
    if (userdata) check(toolhaft_reply_value(reply, userdata));
}

static void the_log_goes_to_a_callback_until_it_is_removed(void) {
    toolhaft_kit *kit = new_kit();
    refused(toolhaft_on_log("all", hear, malloc(1), finalize), "unknown variant `all`");
    assert(finalized == 1);
    check(toolhaft_on_log("info", hear, NULL, NULL));
    call_gives(kit, "tree", NULL, "\"ok\"");
    assert(!*heard);

    check(toolhaft_on_log("debug", hear, NULL, finalize));
    call_gives(kit, "tree", NULL, "\"ok\"");
    holds(heard, "{\"level\":\"debug\",\"message\":\"call {");
    check(toolhaft_on_log("debug", NULL, NULL, NULL));
    assert(finalized == 2);
    *heard = 0;
    call_gives(kit, "tree", NULL, "\"ok\"");
    assert(!*heard);
    toolhaft_kit_free(kit);
}

static void a_tracer_and_an_audit_handler_hear_of_each_call_even_one_that_is_freed(void) {
    toolhaft_kit *kit;
    check(toolhaft_kit_new("{\"tracing\": true}", &kit));
    check(toolhaft_kit_add_handler(kit, "tracer", hear, "{\"traceparent\": \"00-1-2-01\"}", NULL));
    check(toolhaft_kit_add_handler(kit, "audit", hear, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("manual"), NULL, NULL, NULL));

    call_gives(kit, "nothing", NULL, "unknown_tool");
    holds(heard, "\"name\":\"execute_tool nothing\"");
    holds(strstr(heard, "\"op\":\"audit\""), "\"code\":\"unknown_tool\"");
    holds(strstr(heard, "\"op\":\"end_span\""), "\"error.type\":\"unknown_tool\"");

    *heard = 0;
    toolhaft_call *call = start(kit, CALL("manual"));
    next_is(call, "\"trace\":{\"traceparent\":\"00-1-2-01\"}");
    toolhaft_call_free(call);
    holds(strstr(heard, "\"op\":\"audit\""), "\"code\":\"cancelled\"");
    holds(strstr(heard, "\"op\":\"end_span\""), "\"error.type\":\"cancelled\"");
    toolhaft_kit_free(kit);
}

static void fail_once(void *userdata, const char *input, toolhaft_reply *reply) {
    check(++*(int *)userdata == 1 ? toolhaft_reply_error(reply, NULL, "busy") : toolhaft_reply_value(reply, input));
}

static void retry(void *kit, const char *input, toolhaft_reply *reply) {
    char *outcome;
    holds(input, "\"stage\":\"around\"");
    run_gives(kit, "{\"op\": \"next\"}", "busy");
    check(toolhaft_kit_run(kit, "{\"op\": \"next\"}", &outcome));
    check(toolhaft_reply_value(reply, outcome));
    toolhaft_string_free(outcome);
}

static void an_around_hook_retries(void) {
    int runs = 0;
    toolhaft_kit *kit = new_kit();
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("flaky"), fail_once, &runs, NULL));
    check(toolhaft_kit_add_handler(kit, "around", retry, kit, NULL));
    call_gives(kit, "flaky", "{\"n\": 1}", "\"value\":{\"n\":1}");
    assert(runs == 2);
    run_gives(kit, "{\"op\": \"next\"}", "only an around-hook");
    toolhaft_kit_free(kit);
}

/* test_c_hosts.py puts the app in the working directory. */
static void mount_an_app(void) {
    toolhaft_kit *kit = new_kit();
    check(toolhaft_kit_add_handler(kit, "approver", hear, "true", NULL));
    run_gives(kit, "{\"op\": \"mount\", \"server\": {\"app\": \"shop_tools.mjs:kit\"}}", "\"ok\"");
    run_gives(kit, "{\"op\": \"call\", \"tool\": \"whoami\", \"callers\": [{\"user_id\": \"ann\"}]}", "\"user\":\"ann\"");
    call_gives(kit, "ship", NULL, "shipped");
    holds(heard, "Ship it?");
    run_gives(kit, "{\"op\": \"close\"}", "\"ok\"");
    toolhaft_kit_free(kit);
}

int main(int count, char **arguments) {
    assert(count == 2);
    const struct test_case cases[] = {
        CASE(the_log_goes_to_a_callback_until_it_is_removed),
        CASE(a_tracer_and_an_audit_handler_hear_of_each_call_even_one_that_is_freed),
        CASE(an_around_hook_retries),
        {"mount_an_app", mount_an_app},
        {NULL, NULL},
    };
    return run_case(arguments[1], cases);
}
