/* Returns from `main` in the middle of the patch on its standard input, and makes calls from an exit handler. */

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <toolhaft.h>

static toolhaft_kit *kit;

static int call(const char *tool, const char *arguments) {
    char *outcome;
    assert(!toolhaft_kit_call(kit, tool, arguments, &outcome));
    int is_ok = strstr(outcome, "\"status\":\"ok\"") != NULL;
    toolhaft_string_free(outcome);
    return is_ok;
}

static void *patch(void *arguments) {
    call("patch", arguments);
    return NULL;
}

static void write_at_exit(void) {
    assert(call("write", "{\"path\": \"written-at-exit\", \"content\": \"\"}"));
    assert(call("bash", "{\"command\": \"sleep 0.05\"}"));
}

static int first_letter(const char *path) {
    FILE *file = fopen(path, "r");
    int letter = fgetc(file);
    fclose(file);
    return letter;
}

int main(void) {
    static char arguments[1 << 20];
    pthread_t thread;
    assert(fgets(arguments, sizeof arguments, stdin));
    assert(!toolhaft_kit_new("{\"toolsets\": [\"files\", \"shell\"], \"roots\": [\".\"]}", &kit));
    atexit(write_at_exit);
    pthread_create(&thread, NULL, patch, arguments);
    while (first_letter("000") != 'a') continue;
    return 0;
}
