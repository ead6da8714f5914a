/* The library is a good guest in a process that has threads, forks and exits. */

#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void *call_often(void *kit) {
    char arguments[50];
    for (int n = 0; n < 200; n++) {
        snprintf(arguments, sizeof arguments, "{\"mine\":\"%p %d\"}", (void *)arguments, n);
        call_gives(kit, "echo", arguments, arguments);
    }
    return NULL;
}

static void threads_share_a_kit(void) {
    toolhaft_kit *kit = new_kit();
    pthread_t threads[4];
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("echo"), echo, NULL, NULL));
    for (int n = 0; n < 4; n++) assert(!pthread_create(&threads[n], NULL, call_often, kit));
    for (int n = 0; n < 4; n++) assert(!pthread_join(threads[n], NULL));
    toolhaft_kit_free(kit);
}

static void *add_and_call(void *kit) {
    char name[50], spec[100];
    for (int n = 0; n < 30; n++) {
        snprintf(name, sizeof name, "tool_%d_%d", gettid(), n);
        snprintf(spec, sizeof spec, OPEN_SPEC("%s"), name);
        check(toolhaft_kit_add_tool(kit, spec, echo, malloc(1), finalize));
        call_gives(kit, name, NULL, "\"status\":\"ok\"");
    }
    return NULL;
}

static void threads_add_tools_while_others_call(void) {
    toolhaft_kit *kit = new_kit();
    pthread_t threads[4];
    for (int n = 0; n < 4; n++) assert(!pthread_create(&threads[n], NULL, add_and_call, kit));
    for (int n = 0; n < 4; n++) assert(!pthread_join(threads[n], NULL));
    toolhaft_kit_free(kit);
    assert(finalized == 120);
}

static uint64_t wanted;

static void *answer_wanted(void *call) { return toolhaft_call_answer(call, wanted, "{\"value\": 1}"); }

static void *cancel(void *call) { return toolhaft_call_cancel(call); }

static void an_answer_and_a_cancel_from_other_threads_end_a_call_once(void) {
    toolhaft_kit *kit = new_kit();
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("hosted"), NULL, NULL, NULL));
    for (int round = 0; round < 100; round++) {
        toolhaft_call *call = start(kit, CALL("hosted"));
        pthread_t threads[2];
        int outcomes = 0;
        wanted = next_is(call, "\"op\":\"invoke\"");
        for (int n = 0; n < 2; n++) {
            assert(!pthread_create(&threads[n], NULL, (n + round) % 2 ? cancel : answer_wanted, call));
        }
        for (int ended = 0; !ended;) {
            char *request;
            check(toolhaft_call_next(call, -1, &request));
            outcomes += !!strstr(request, "\"op\":\"done\"");
            ended = !strcmp(request, "{\"op\":\"end\"}");
            toolhaft_string_free(request);
        }
        for (int n = 0; n < 2; n++) {
            void *error;
            assert(!pthread_join(threads[n], &error) && !error);
        }
        assert(outcomes == 1);
        toolhaft_call_free(call);
    }
    toolhaft_kit_free(kit);
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void a_plain_call_starts_no_thread(void) {
    int before = count_threads();
    toolhaft_kit *kit;
    check(toolhaft_kit_new(NULL, &kit));
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("echo"), echo, NULL, NULL));
    call_gives(kit, "echo", NULL, "\"status\":\"ok\"");
    assert(count_threads() == before);
    toolhaft_kit_free(kit);
}

/* A child ends with _exit, since what it leaks of its parent's is leaked on purpose. */
static void child_succeeds(pid_t child) {
    int status;
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static pid_t fork_with_alarm(void) {
    pid_t child = fork();
    if (!child) alarm(60);
    return child;
}

static void a_child_sees_its_parents_call_as_ended_and_leaves_it_alone(void) {
    toolhaft_kit *kit = new_kit();
    char *request;
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("hosted"), NULL, NULL, NULL));
    toolhaft_call *call = start(kit, CALL("hosted"));
    uint64_t id = next_is(call, "\"op\":\"invoke\"");
    check(toolhaft_call_answer(call, id, "{\"value\": 42}"));
    pid_t child = fork_with_alarm();
    if (!child) {
        check(toolhaft_call_next(call, -1, &request));
        holds(request, "{\"op\":\"end\"}");
        check(toolhaft_call_cancel(call));
        toolhaft_call_free(call);
        toolhaft_kit_free(kit);
        _exit(0);
    }
    child_succeeds(child);
    next_is(call, "\"value\":42");
    toolhaft_call_free(call);
    toolhaft_kit_free(kit);
}

static void fork_and_call(void *kit, const char *input, toolhaft_reply *reply) {
    (void)input, (void)reply;
    pid_t child = fork_with_alarm();
    if (!child) {
        call_gives(kit, "echo", NULL, "\"status\":\"ok\"");
        _exit(0);
    }
    child_succeeds(child);
}

static void a_child_forked_inside_a_callback_can_use_the_kit(void) {
    toolhaft_kit *kit = new_kit();
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("echo"), echo, NULL, NULL));
    check(toolhaft_kit_add_tool(kit, OPEN_SPEC("forking"), fork_and_call, kit, NULL));
    call_gives(kit, "forking", NULL, "\"status\":\"ok\"");
    toolhaft_kit_free(kit);
}

/* Starts a command that holds a lock on the file `held` for as long as it lives, and returns once it does. */
static toolhaft_call *start_holder(toolhaft_kit *kit) {
    toolhaft_call *call = start(kit, "{\"op\": \"call\", \"tool\": \"bash\", \"events\": true, \"arguments\": {"
                                     "\"command\": \"flock held sh -c 'echo up; exec sleep 600'\", \"timeout\": 0}}");
    next_is(call, "\"op\":\"output\"");
    return call;
}

/* `how` is 0 to wait for that, or LOCK_NB. */
static int holder_is_gone(int how) {
    int held = open("held", O_RDONLY), gone = !flock(held, LOCK_EX | how);
    assert(!close(held));
    return gone;
}

static void freeing_a_call_ends_its_command(void) {
    toolhaft_kit *kit = new_kit();
    toolhaft_call_free(start_holder(kit));
    assert(holder_is_gone(0));
    toolhaft_kit_free(kit);
}

static void a_child_runs_commands_and_leaves_its_parents_alone(void) {
    toolhaft_kit *kit = new_kit();
    toolhaft_call *call = start_holder(kit);
    pid_t child = fork_with_alarm();
    if (!child) {
        call_gives(kit, "bash", "{\"command\": \"echo child\"}", "\"stdout\":\"child\\n\"");
        run_gives(kit, "{\"op\": \"close\"}", "\"status\":\"ok\"");
        toolhaft_call_free(call);
        toolhaft_kit_free(kit);
        _exit(0);
    }
    child_succeeds(child);
    assert(!holder_is_gone(LOCK_NB));
    call_gives(kit, "bash", "{\"command\": \"echo parent\"}", "\"stdout\":\"parent\\n\"");
    run_gives(kit, "{\"op\": \"close\"}", "\"status\":\"ok\"");
    assert(holder_is_gone(LOCK_NB));
    toolhaft_call_free(call);
    toolhaft_kit_free(kit);
}

static void *call_block(void *kit) {
    call_gives(kit, "block", NULL, "never");
    return NULL;
}

static void exit_with_calls_in_flight_is_clean_and_ends_commands(void) {
    pid_t child = fork_with_alarm();
    if (!child) {
        /* Volatile, so that LeakSanitizer finds the handles that a host would still hold. */
        static void *volatile kept[3];
        pthread_t thread;
        char *request;
        toolhaft_kit *kit = kept[0] = new_kit();
        check(toolhaft_kit_add_tool(kit, OPEN_SPEC("block"), block, "1", NULL));
        kept[1] = start_holder(kit);
        kept[2] = start(kit, CALL("block"));
        check(toolhaft_call_next(kept[2], 0, &request));
        assert(!pthread_create(&thread, NULL, call_block, kit));
        sem_wait(&entered), sem_wait(&entered);
        exit(0);
    }
    child_succeeds(child);
    assert(holder_is_gone(0));
}

static void a_server_that_gets_no_thread_keeps_no_port(void) {
    pid_t child = fork_with_alarm();
    if (child) {
        child_succeeds(child);
        return;
    }
    toolhaft_kit *kit = new_kit();
    char *outcome, serve[100], stop[100];
    int port;
    check(toolhaft_kit_run(kit, "{\"op\": \"serve\", \"port\": 0, \"wait\": false}", &outcome));
    assert(sscanf(strstr(outcome, "127.0.0.1:"), "127.0.0.1:%d", &port) == 1);
    snprintf(serve, sizeof serve, "{\"op\": \"serve\", \"port\": %d, \"wait\": false}", port);
    snprintf(stop, sizeof stop, "{\"op\": \"stop\", \"url\": \"http://127.0.0.1:%d/mcp\"}", port);
    run_gives(kit, stop, "\"status\":\"ok\"");

    /* No limit on threads binds root. */
    assert(geteuid() != 0 || !setuid(54329));
    struct rlimit usual;
    assert(!getrlimit(RLIMIT_NPROC, &usual));
    assert(!setrlimit(RLIMIT_NPROC, &(struct rlimit){1, usual.rlim_max}));
    refused(toolhaft_kit_run(kit, serve, &outcome), "temporarily unavailable");
    assert(!setrlimit(RLIMIT_NPROC, &usual));
    run_gives(kit, serve, "\"status\":\"ok\"");
    _exit(0);
}

static const struct test_case cases[] = {
    CASE(threads_share_a_kit),
    CASE(threads_add_tools_while_others_call),
    CASE(an_answer_and_a_cancel_from_other_threads_end_a_call_once),
    CASE(a_plain_call_starts_no_thread),
    CASE(a_child_sees_its_parents_call_as_ended_and_leaves_it_alone),
    CASE(a_child_forked_inside_a_callback_can_use_the_kit),
    CASE(freeing_a_call_ends_its_command),
    CASE(a_child_runs_commands_and_leaves_its_parents_alone),
    CASE(a_server_that_gets_no_thread_keeps_no_port),
    CASE(exit_with_calls_in_flight_is_clean_and_ends_commands),
    {0},
};

int main(int argc, char **argv) {
    assert(argc == 2);
    return run_case(argv[1], cases);
}
