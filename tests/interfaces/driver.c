/* A kit behind the C library, driven from a poll loop. See support/interfaces.py. */

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <toolhaft.h>
#include <unistd.h>

enum { MOST = 256 };
static toolhaft_kit *kit;
static struct pollfd watched[MOST] = {{.fd = 0, .events = POLLIN}};
static struct running {
    toolhaft_call *call;
    long number;
} running[MOST];
static int count = 1;

static void check(toolhaft_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", toolhaft_error_message(error));
        exit(2);
    }
}

static long number_after(const char *json, const char *key) { return atol(strstr(json, key) + strlen(key)); }

static void add(void *userdata, const char *input, toolhaft_reply *reply) {
    char sum[32];
    (void)userdata;
    snprintf(sum, sizeof sum, "%ld", number_after(input, "\"left\":") + number_after(input, "\"right\":"));
    check(toolhaft_reply_value(reply, sum));
}

static void refuse(void *userdata, const char *input, toolhaft_reply *reply) {
    (void)userdata, (void)input;
    check(toolhaft_reply_error(reply, "not_found", "there is no such order."));
}

static void linger(void *userdata, const char *input, toolhaft_reply *reply) {
    (void)userdata, (void)input, (void)reply;
    sleep(2);
}

static void peek(void *userdata, const char *input, toolhaft_reply *reply) {
    char *outcome;
    (void)input;
    check(toolhaft_kit_call(userdata, "read", "{\"path\": \".env\"}", &outcome));
    check(toolhaft_reply_value(reply, strstr(outcome, "\"code\":\"denied\"") ? "\"denied\"" : "null"));
    toolhaft_string_free(outcome);
}

static void add_tools(void) {
    const char *spec = "{\"name\": \"add\", \"description\": \"Add two integers.\", \"input_schema\": {\"type\": \"object\","
                       "\"properties\": {\"left\": {\"type\": \"integer\"}, \"right\": {\"type\": \"integer\"}},"
                       "\"required\": [\"left\", \"right\"], \"additionalProperties\": false}}";
    check(toolhaft_kit_add_tool(kit, spec, add, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, "{\"name\": \"refuse\"}", refuse, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, "{\"name\": \"linger\", \"timeout\": 0.1}", linger, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, "{\"name\": \"peek\"}", peek, kit, NULL));
}

/* Returns whether the input goes on. */
static int start_next(void) {
    char *line = NULL, *operation;
    size_t size = 0;
    int has_line = getline(&line, &size, stdin) > 0 && count < MOST;
    if (has_line) {
        running[count].number = strtol(line, &operation, 10);
        check(toolhaft_kit_start(kit, operation, &running[count].call));
        watched[count] = (struct pollfd){.events = POLLIN};
        check(toolhaft_call_fd(running[count].call, &watched[count].fd));
        count++;
    }
    free(line);
    return has_line;
}

static void advance(int index) {
    static const char done[] = "{\"op\":\"done\",\"outcome\":";
    char *request;
    check(toolhaft_call_next(running[index].call, 0, &request));
    if (request && !strncmp(request, done, sizeof done - 1)) {
        /* The outcome ends at the last brace but one, whether or not "more" follows it. */
        *strrchr(request, '}') = 0;
        strrchr(request, '}')[1] = 0;
        printf("%ld %s\n", running[index].number, request + sizeof done - 1);
        fflush(stdout);
    } else if (request && !strcmp(request, "{\"op\":\"end\"}")) {
        toolhaft_call_free(running[index].call);
        count--;
        running[index] = running[count];
        watched[index] = watched[count];
    }
    toolhaft_string_free(request);
}

static void run(const char *operation) {
    char *outcome;
    check(toolhaft_kit_run(kit, operation, &outcome));
    toolhaft_string_free(outcome);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    check(toolhaft_kit_new(argv[1], &kit));
    if (!strcmp(argv[3], "tools")) add_tools();
    if (!strcmp(argv[2], "serve")) run("{\"op\": \"serve\"}");
    /* Unbuffered, so that poll sees every line that has not been read. */
    setvbuf(stdin, NULL, _IONBF, 0);
    while (poll(watched, count, -1) > 0 && (!watched[0].revents || start_next())) {
        for (int index = count - 1; index > 0; index--) {
            if (watched[index].revents) advance(index);
        }
    }
    run("{\"op\": \"close\"}");
    while (count > 1) toolhaft_call_free(running[--count].call);
    toolhaft_kit_free(kit);
    return 0;
}
