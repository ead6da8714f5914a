/* Callers, approval, hooks, credentials and a named sandbox, through the C library. */

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <toolhaft.h>

static toolhaft_kit *kit;
static int finalized;

static void expect(const char *operation, const char *part) {
    char *outcome;
    assert(!toolhaft_kit_run(kit, operation, &outcome));
    if (!strstr(outcome, part)) fprintf(stderr, "%s\n  gave %s\n", operation, outcome);
    assert(strstr(outcome, part));
    toolhaft_string_free(outcome);
}

static void finalize(void *userdata) { finalized += userdata == &finalized; }

static void approve(void *userdata, const char *request, toolhaft_reply *reply) {
    (void)userdata;
    int is_fine = strstr(request, "+fine") || strstr(request, "\"message\":\"Pay?\"");
    assert(strstr(request, "\"user_id\":\"u1\""));
    assert(!toolhaft_reply_value(reply, is_fine ? "true" : "{\"decision\": \"deny\", \"reason\": \"not today\"}"));
}

static void resolve(void *userdata, const char *request, toolhaft_reply *reply) {
    (void)userdata;
    if (strstr(request, "\"name\":\"bank\"")) assert(!toolhaft_reply_value(reply, "\"walnut-77\""));
}

static void guard(void *userdata, const char *request, toolhaft_reply *reply) {
    (void)userdata;
    if (strstr(request, "\"tool\":\"tree\"")) assert(!toolhaft_reply_error(reply, NULL, "over quota"));
}

static void is_large(void *userdata, const char *request, toolhaft_reply *reply) {
    (void)userdata;
    assert(!toolhaft_reply_value(reply, strstr(request, "\"cents\":500") ? "\"Refund 500?\"" : "false"));
}

static void pay(void *userdata, const char *input, toolhaft_reply *reply) {
    (void)userdata, (void)input;
    expect("{\"op\": \"caller\"}", "\"user_id\":\"u1\"");
    expect("{\"op\": \"approve\", \"message\": \"Pay?\"}", "\"status\":\"ok\"");
    expect("{\"op\": \"approve\", \"message\": \"Pay twice?\"}", "\"code\":\"denied\"");
    expect("{\"op\": \"credential\", \"name\": \"bank\"}", "walnut-77");
    expect("{\"op\": \"credential\", \"name\": \"other\"}", "\"code\":\"not_found\"");
    expect("{\"op\": \"execute\", \"sandbox\": \"py\", \"code\": \"print(6 * 7)\"}", "\"stdout\":\"42\\n\"");
    expect("{\"op\": \"call\", \"tool\": \"find\", \"arguments\": {\"pattern\": \"*\"}}", "\"code\":\"denied\"");
    assert(!toolhaft_reply_value(reply, "\"paid with walnut-77\""));
}

#define AS_U1(fields) "{\"callers\": [{\"user_id\": \"u1\", \"principal\": [\"pay\", \"files.write\"]}], " fields "}"
#define WRITE(content) "\"tool\": \"write\", \"arguments\": {\"path\": \"a\", \"content\": \"" content "\"}"

int main(void) {
    assert(!toolhaft_kit_new("{\"toolsets\": [\"files\"], \"ask\": [\"write\"], \"sandboxes\": {\"py\": {}}}", &kit));
    assert(!toolhaft_kit_add_tool(kit, "{\"name\": \"pay\", \"permission\": \"pay\"}", pay, NULL, NULL));
    expect(AS_U1("\"op\": \"call\", " WRITE("fine")), "no approver");

    const char *refund = "{\"name\": \"refund\", \"input_schema\": {\"type\": \"object\"}, \"approval\": {\"by\": \"function\"}}";
    assert(!toolhaft_kit_add_tool(kit, refund, pay, NULL, NULL));
    expect("{\"op\": \"check\", \"tool\": \"refund\", \"arguments\": {\"cents\": 5}}", "\"value\":\"deny\"");
    assert(!toolhaft_kit_add_handler(kit, "needs_approval", is_large, NULL, NULL));
    expect("{\"op\": \"check\", \"tool\": \"refund\", \"arguments\": {\"cents\": 5}}", "\"value\":\"allow\"");
    expect("{\"op\": \"check\", \"tool\": \"refund\", \"arguments\": {\"cents\": 500}}", "\"value\":\"ask\"");

    toolhaft_error *unknown = toolhaft_kit_add_handler(kit, "aprover", approve, &finalized, finalize);
    assert(unknown && finalized == 1);
    toolhaft_error_free(unknown);
    assert(!toolhaft_kit_add_handler(kit, "approver", approve, &finalized, finalize));
    assert(!toolhaft_kit_add_handler(kit, "credentials", resolve, NULL, NULL));
    assert(!toolhaft_kit_add_handler(kit, "before", guard, NULL, NULL));

    expect(AS_U1("\"op\": \"check\", " WRITE("fine")), "\"value\":\"ask\"");
    expect(AS_U1("\"op\": \"call\", " WRITE("other")), "not today");
    expect(AS_U1("\"op\": \"call\", " WRITE("fine")), "\"created\":true");
    expect(AS_U1("\"op\": \"call\", \"tool\": \"pay\""), "\"text\":\"paid with [redacted]\"");
    expect("{\"op\": \"call\", \"tool\": \"tree\"}", "\"code\":\"denied\",\"message\":\"over quota\"");
    expect("{\"op\": \"undo\"}", "\"code\":\"not_found\"");
    expect(AS_U1("\"op\": \"undo\""), "\"files\":[\"a\"]");

    toolhaft_kit_free(kit);
    assert(finalized == 2);
    puts("passed");
    return 0;
}
