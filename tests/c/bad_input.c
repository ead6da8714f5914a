/* Gives every entry point NULL, invalid UTF-8 and bad JSON. */

#include "support.h"

/* Each is given to every parameter that takes JSON. */
static const struct bad {
    const char *json, *complaint;
} BAD[] = {
    {"", "is not valid JSON"},
    {"{", "is not valid JSON"},
    {"{\"value\": 1} 2", "is not valid JSON"},
    {"{\"value\": NaN}", "is not valid JSON"},
    {"{\"value\": 1e999}", "is not valid JSON"},
    {"{\"value\": \"\\ud800\"}", "is not valid JSON"},
    {"{\"value\": \"\xff\"}", "is not UTF-8"},
    {"{\"value\": \"\xed\xa0\x80\"}", "is not UTF-8"},
    {"{\"value\": \"\xc3", "is not UTF-8"},
    {0},
};

static void reply_badly(void *userdata, const char *input, toolhaft_reply *reply) {
    (void)userdata, (void)input;
    refused(toolhaft_reply_error(reply, NULL, NULL), "`message` is NULL");
    refused(toolhaft_reply_error(reply, "\xff", "no"), "`code` is not UTF-8");
    refused(toolhaft_reply_error(reply, NULL, "\xff"), "`message` is not UTF-8");
    refused(toolhaft_reply_answer(reply, NULL), "`answer` is NULL");
    refused(toolhaft_reply_answer(reply, "{\"result\": 1}"), "wrong form");
    refused(toolhaft_reply_value(reply, NULL), "`value` is NULL");
    refused(toolhaft_reply_value(reply, "\"\xff\""), "not UTF-8");
    refused(toolhaft_reply_value(reply, "{"), "not valid JSON");
}

static void null_is_reported_or_ignored(void) {
    toolhaft_kit *kit;
    toolhaft_call *call = (toolhaft_call *)&kit;
    char *text = "stale";
    int fd;
    toolhaft_kit_free(NULL), toolhaft_call_free(NULL), toolhaft_error_free(NULL), toolhaft_string_free(NULL);
    assert(!strcmp(toolhaft_error_message(NULL), ""));
    refused(toolhaft_kit_new(NULL, NULL), "`kit` is NULL");
    check(toolhaft_kit_new(NULL, &kit));
    refused(toolhaft_kit_add_tool(kit, NULL, echo, NULL, NULL), "`spec` is NULL");
    refused(toolhaft_kit_call(NULL, "read", NULL, &text), "`kit` is NULL");
    assert(!text);
    refused(toolhaft_kit_call(kit, NULL, NULL, &text), "`tool` is NULL");
    refused(toolhaft_kit_call(kit, "read", NULL, NULL), "`outcome` is NULL");
    refused(toolhaft_kit_run(kit, NULL, &text), "`operation` is NULL");
    refused(toolhaft_kit_start(NULL, CALL("read"), &call), "`kit` is NULL");
    assert(!call);
    refused(toolhaft_call_next(NULL, 0, &text), "`call` is NULL");
    refused(toolhaft_call_answer(NULL, 1, "{\"value\": 1}"), "`call` is NULL");
    refused(toolhaft_call_cancel(NULL), "`call` is NULL");
    refused(toolhaft_call_fd(NULL, &fd), "`call` is NULL");
    refused(toolhaft_reply_value(NULL, "1"), "`reply` is NULL");
    refused(toolhaft_reply_error(NULL, NULL, "no"), "`reply` is NULL");
    refused(toolhaft_reply_answer(NULL, "{\"value\": 1}"), "`reply` is NULL");
    refused(toolhaft_kit_add_tool(NULL, OPEN_SPEC("echo"), echo, NULL, NULL), "`kit` is NULL");
    refused(toolhaft_kit_add_handler(NULL, "before", echo, NULL, NULL), "`kit` is NULL");
    refused(toolhaft_kit_add_handler(kit, NULL, echo, NULL, NULL), "`kind` is NULL");
    refused(toolhaft_kit_run(NULL, CALL("read"), &text), "`kit` is NULL");
    refused(toolhaft_kit_run(kit, CALL("read"), NULL), "`outcome` is NULL");
    refused(toolhaft_kit_start(kit, NULL, &call), "`operation` is NULL");
    refused(toolhaft_kit_start(kit, CALL("read"), NULL), "`call` is NULL");
    call = start(kit, CALL("read"));
    refused(toolhaft_call_next(call, 0, NULL), "`request` is NULL");
    refused(toolhaft_call_answer(call, 1, NULL), "`answer` is NULL");
    refused(toolhaft_call_fd(call, NULL), "`fd` is NULL");
    next_is(call, "\"code\":\"unknown_tool\"");
    toolhaft_call_free(call);
    toolhaft_kit_free(kit);
}

static void bad_text_is_refused(void) {
    toolhaft_kit *kit = new_kit(), *unmade = kit;
    char *outcome;
    refused(toolhaft_kit_new("{", &unmade), "not valid JSON");
    assert(!unmade);
    refused(toolhaft_kit_new("{\"rots\": []}", &unmade), "Did you mean `roots`?");
    refused(toolhaft_kit_new("{\"commands\": {\"deny\": [\"rm\"], \"deny\": []}}", &unmade), "duplicate field `deny`");
    refused(toolhaft_kit_add_tool(kit, "{\"name\": \"a\", \"approval\": true, \"approval\": false}", echo, NULL, NULL),
            "duplicate field `approval`");
    run_gives(kit, "{\"op\": \"caller\", \"events\": true}", "\"status\":\"ok\"");
    refused(toolhaft_kit_new("\xff", &unmade), "not UTF-8");
    refused(toolhaft_kit_call(kit, "\xff", NULL, &outcome), "not UTF-8");
    refused(toolhaft_kit_call(kit, "read", "{\"path\": \"\xff\"}", &outcome), "not UTF-8");
    refused(toolhaft_kit_run(kit, "[]", &outcome), "must be a JSON object");
    refused(toolhaft_kit_add_handler(kit, "\xff", echo, NULL, NULL), "`kind` is not UTF-8");
    refused(toolhaft_kit_add_handler(kit, "during", echo, NULL, NULL), "`before`");
    refused(toolhaft_kit_add_tool(kit, "{\"name\": \"a\\u0000b\"}", echo, NULL, NULL), "name");
    call_gives(kit, "read", "{", "\"code\":\"invalid_arguments\"");
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("say"), echo, NULL, NULL));
    run_gives(kit,
              "{\"op\": \"handle\", \"message\": [{\"type\": \"tool_use\", \"id\": \"a\", \"name\": \"say\","
              " \"input\": {\"text\": \"\\ud83d\"}}]}",
              "surrogate");
    run_gives(kit, "{\"op\": \"dance\"}", "\"code\":\"unsupported\"");
    run_gives(kit, "{\"op\": \"undo\", \"too\": \"x\"}", "\"code\":\"invalid_arguments\"");
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("bad"), reply_badly, NULL, NULL));
    call_gives(kit, "bad", NULL, "\"code\":\"invalid_output\"");
    toolhaft_kit_free(kit);
}

static void pass_on(void *userdata, const char *input, toolhaft_reply *reply) {
    const struct bad *bad = *(const struct bad **)userdata;
    (void)input;
    check(toolhaft_reply_value(reply, "1"));
    refused(toolhaft_reply_value(reply, bad->json), bad->complaint);
    refused(toolhaft_reply_answer(reply, bad->json), bad->complaint);
}

static void refuse_everywhere(const struct bad *bad) {
    toolhaft_kit *kit = new_kit(), *unmade = kit;
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("hosted"), NULL, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("pass_on"), pass_on, &bad, NULL));
    toolhaft_call *call = start(kit, CALL("hosted")), *unstarted = call;
    uint64_t id = next_is(call, "\"op\":\"invoke\"");
    char *outcome = "stale";

    refused(toolhaft_kit_new(bad->json, &unmade), bad->complaint);
    refused(toolhaft_kit_add_tool(kit, bad->json, echo, malloc(1), finalize), bad->complaint);
    refused(toolhaft_kit_run(kit, bad->json, &outcome), bad->complaint);
    refused(toolhaft_kit_start(kit, bad->json, &unstarted), bad->complaint);
    refused(toolhaft_call_answer(call, id, bad->json), bad->complaint);
    assert(!unmade && !outcome && !unstarted);
    call_gives(kit, "pass_on", NULL, "\"code\":\"invalid_output\"");
    if (strstr(bad->complaint, "UTF-8")) {
        refused(toolhaft_kit_call(kit, "read", bad->json, &outcome), bad->complaint);
    } else {
        call_gives(kit, "read", bad->json, "\"code\":\"invalid_arguments\"");
    }

    check(toolhaft_call_answer(call, id, "{\"value\": \"unharmed\"}"));
    next_is(call, "unharmed");
    toolhaft_call_free(call);
    toolhaft_kit_free(kit);
}

static void bad_json_is_refused_everywhere(void) {
    for (const struct bad *bad = BAD; bad->json; bad++) refuse_everywhere(bad);
}

static void deep_json_does_not_overflow_the_stack(void) {
    static char deep[1 << 20] = "{\"value\":";
    memset(deep + strlen(deep), '[', sizeof deep - 20);
    refuse_everywhere(&(struct bad){deep, "recursion limit"});
}

static void json_that_is_no_object_is_refused(void) {
    const char *values[] = {"7", "true", "\"text\"", "[7]", NULL};
    toolhaft_kit *kit = new_kit(), *unmade;
    toolhaft_call *call = start(kit, CALL("tree")), *unstarted;
    char *outcome;
    for (const char **value = values; *value; value++) {
        refused(toolhaft_kit_new(*value, &unmade), "settings");
        refused(toolhaft_kit_add_tool(kit, *value, echo, NULL, NULL), "tool");
        refused(toolhaft_kit_run(kit, *value, &outcome), "must be a JSON object");
        refused(toolhaft_kit_start(kit, *value, &unstarted), "must be a JSON object");
        refused(toolhaft_call_answer(call, 1, *value), "`answer`");
        call_gives(kit, "tree", *value, "\"code\":\"invalid_arguments\"");
    }
    toolhaft_call_free(call);
    toolhaft_kit_free(kit);
}

static const struct test_case cases[] = {
    CASE(null_is_reported_or_ignored),
    CASE(bad_text_is_refused),
    CASE(bad_json_is_refused_everywhere),
    CASE(deep_json_does_not_overflow_the_stack),
    CASE(json_that_is_no_object_is_refused),
    {0},
};

int main(int argc, char **argv) {
    assert(argc == 2);
    return run_case(argv[1], cases);
}
