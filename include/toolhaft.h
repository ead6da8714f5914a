/*
 * Toolhaft's C interface. Generated: run `UPDATE_HEADER=1 cargo test -p toolhaft-ffi` after changing ffi/src.
 *
 * - Strings are UTF-8 and end in a NUL. Inputs are copied. Settings, specs, operations, requests and
 *   outcomes are JSON: ignore fields that you do not know, and answer a request that you do not know
 *   with the error code "unsupported".
 * - A function returns NULL on success, or an error that you free. A tool that fails or is denied does
 *   not cause such an error: it gives an outcome whose "status" is "error".
 * - What a function puts in an output parameter is yours to free. After an error it is NULL.
 * - Handles may be used from any thread, and freed in any order once no other thread is using them.
 *   Every _free accepts NULL, and any other function reports a NULL that it cannot use.
 */

#ifndef TOOLHAFT_H
#define TOOLHAFT_H

#include <stdint.h>

/**
 * An operation in progress.
 */
typedef struct toolhaft_call toolhaft_call;

/**
 * An error, which says why a function failed.
 */
typedef struct toolhaft_error toolhaft_error;

/**
 * A set of tools.
 */
typedef struct toolhaft_kit toolhaft_kit;

/**
 * Receives a callback's answer. It is valid only until the callback returns.
 */
typedef struct toolhaft_reply toolhaft_reply;

/**
 * Does a tool's or a handler's work. `input` is JSON, valid until the function returns: a tool's
 * arguments, which fit its schema, or a handler's whole request. It answers through `reply`; no answer
 * means the value null.
 *
 * It may be called on any thread, and on several at once. It may use the kit, and what it starts on
 * its own thread belongs to the running call.
 */
typedef void (*toolhaft_callback)(void *userdata, const char *input, toolhaft_reply *reply);

/**
 * Releases a callback's userdata. It runs exactly once, on any thread, when the callback can no
 * longer be called. That includes the case that adding the callback fails.
 */
typedef void (*toolhaft_finalizer)(void *userdata);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Returns the library's version, such as "0.1.0". Do not free it.
 */
const char *toolhaft_version(void);

/**
 * Returns an error's message. The text lives as long as `error`, and is empty for NULL.
 */
const char *toolhaft_error_message(const toolhaft_error *error);

/**
 * Frees an error.
 */
void toolhaft_error_free(toolhaft_error *error);

/**
 * Frees a string that the library put in an output parameter.
 */
void toolhaft_string_free(char *string);

/**
 * Takes the call's next request, as JSON, or NULL if none came within `timeout_ms`. A timeout of 0
 * never blocks, and a negative one waits for ever.
 *
 * Answer a request that has an `id`, unless its `op` is `cancel`. `done` holds the outcome; if it has
 * `more`, a background job or a server sends further requests, up to `end`.
 */
toolhaft_error *toolhaft_call_next(toolhaft_call *call, int timeout_ms, char **request);

/**
 * Answers a request, from any thread: `{"value": ...}` or `{"error": {"code": ..., "message": ...}}`.
 * A late answer is ignored.
 */
toolhaft_error *toolhaft_call_answer(toolhaft_call *call, uint64_t id, const char *answer);

/**
 * Asks the call to stop. Its `done` request still comes, and says whether it stopped.
 */
toolhaft_error *toolhaft_call_cancel(toolhaft_call *call);

/**
 * Gives a descriptor that is readable whenever `toolhaft_call_next` may have a request. Only poll it:
 * it belongs to the call, and closes with it. On Windows it is a `SOCKET`, for `select` or `WSAPoll`.
 */
toolhaft_error *toolhaft_call_fd(toolhaft_call *call, int *fd);

/**
 * Frees a call, and cancels it if it is still running.
 */
void toolhaft_call_free(toolhaft_call *call);

/**
 * Answers with a JSON value. If `value` is refused, the call fails for the same reason.
 */
toolhaft_error *toolhaft_reply_value(toolhaft_reply *reply, const char *value);

/**
 * Answers with a failure that the model reads. `code` is an error code such as "not_found", one of your
 * own, or NULL for "failed".
 */
toolhaft_error *toolhaft_reply_error(toolhaft_reply *reply, const char *code, const char *message);

/**
 * Answers with anything that `toolhaft_call_answer` takes, such as an `output` that holds pictures.
 * If `answer` is refused, the call fails for the same reason.
 */
toolhaft_error *toolhaft_reply_answer(toolhaft_reply *reply, const char *answer);

/**
 * Makes a kit from a JSON object of settings. With NULL, it has the default settings.
 */
toolhaft_error *toolhaft_kit_new(const char *settings, toolhaft_kit **kit);

/**
 * Frees a kit. Its jobs are ended once its last running call is over. To wait for that, first run the
 * operation `close`.
 */
void toolhaft_kit_free(toolhaft_kit *kit);

/**
 * Adds a tool. `spec` is a JSON object with `name`, `description` and `input_schema`.
 *
 * With a NULL `callback`, the tool's calls come out of `toolhaft_call_next` as `invoke` requests.
 */
toolhaft_error *toolhaft_kit_add_tool(toolhaft_kit *kit,
                                      const char *spec,
                                      toolhaft_callback callback,
                                      void *userdata,
                                      toolhaft_finalizer finalizer);

/**
 * Adds a handler. `kind` is "approver", "credentials", "locations", "caller", "needs_approval", "audit" or "tracer",
 * which replace an earlier one, or "before", "around" or "after", which add a hook.
 *
 * With a NULL `callback`, its requests come out of `toolhaft_call_next`.
 */
toolhaft_error *toolhaft_kit_add_handler(toolhaft_kit *kit,
                                         const char *kind,
                                         toolhaft_callback callback,
                                         void *userdata,
                                         toolhaft_finalizer finalizer);

/**
 * Calls a tool and waits for its outcome, as JSON. `arguments` is JSON, or NULL for none. Since they
 * usually come from a model, arguments that are not valid JSON give an outcome, and no error.
 */
toolhaft_error *toolhaft_kit_call(toolhaft_kit *kit, const char *tool, const char *arguments, char **outcome);

/**
 * Runs an operation, such as `{"op": "serve"}`, and waits for its outcome.
 */
toolhaft_error *toolhaft_kit_run(toolhaft_kit *kit, const char *operation, char **outcome);

/**
 * Starts an operation, such as `{"op": "call", "tool": "read", "arguments": {...}}`, and returns at
 * once. It advances through `toolhaft_call_next`.
 */
toolhaft_error *toolhaft_kit_start(toolhaft_kit *kit, const char *operation, toolhaft_call **call);

/**
 * Sends the library's log records of `level` and above to `callback`, in place of an earlier one. The process has one
 * such callback, and NULL removes it. `level` is "error", "warn", "info" or "debug".
 *
 * Its input is `{"level": ..., "message": ...}`, and it needs no reply. It must return quickly, and must not use a kit.
 */
toolhaft_error *toolhaft_on_log(const char *level,
                                toolhaft_callback callback,
                                void *userdata,
                                toolhaft_finalizer finalizer);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TOOLHAFT_H */
