// Toolhaft for C++17. Its classes own the handles of toolhaft.h, and take any callable as a callback.
//
// JSON goes in and out as strings, so any JSON library fits. What toolhaft.h returns as an error is thrown as
// toolhaft::Error. A tool that fails or is denied gives an outcome, and throws nothing.

#ifndef TOOLHAFT_HPP
#define TOOLHAFT_HPP

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

#include <chrono>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "toolhaft.h"

namespace toolhaft {

/// Thrown when a function of the library fails, such as for a misspelt setting or text that is not UTF-8.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Throw this in a callback to fail the call with a message that the model reads. Of any other exception the model
/// sees only the type, unless the setting `show_exceptions` is on.
class ToolError : public std::runtime_error {
public:
    /// `code` is an error code, such as "not_found", or one of your own.
    explicit ToolError(const std::string &message, std::string code = "failed")
        : std::runtime_error(message), code_(std::move(code)) {}

    const std::string &code() const noexcept { return code_; }

private:
    std::string code_;
};

/// A whole answer, such as {"output": {...}} with pictures, which a callback may return in place of a value.
struct Answer {
    std::string json;
};

/// Returns `text` as a JSON string.
inline std::string quote(std::string_view text) {
    std::string json = "\"";
    for (char letter : text) {
        if (static_cast<unsigned char>(letter) < 0x20) {
            json += {'\\', 'u', '0', '0', "01"[letter / 16], "0123456789abcdef"[letter % 16]};
        } else {
            if (letter == '"' || letter == '\\') json += '\\';
            json += letter;
        }
    }
    return json += '"';
}

inline std::string_view version() noexcept { return toolhaft_version(); }

namespace detail {

struct Free {
    void operator()(toolhaft_kit *kit) const noexcept { toolhaft_kit_free(kit); }
    void operator()(toolhaft_call *call) const noexcept { toolhaft_call_free(call); }
    void operator()(toolhaft_error *error) const noexcept { toolhaft_error_free(error); }
    void operator()(char *string) const noexcept { toolhaft_string_free(string); }
};

template <class T> using Owned = std::unique_ptr<T, Free>;

inline void check(toolhaft_error *error) {
    if (Owned<toolhaft_error> owned{error}) throw Error(toolhaft_error_message(error));
}

/// Copies a string that the library gave, and frees it.
inline std::string take(char *string) { return Owned<char>(string).get(); }

/// Makes an argument for toolhaft.h from any kind of string.
class Text {
public:
    Text(const char *text) : text_(text ? text : throw Error("a string is NULL")) {}
    Text(std::string_view text) : text_(text) {}
    Text(std::string text) : text_(std::move(text)) {}

    const char *get() const {
        if (text_.find('\0') != std::string::npos) throw Error("a string holds a NUL, which would cut it short");
        return text_.c_str();
    }

private:
    std::string text_;
};

/// Calls `function` with `input` in the form that it takes. The result may be a view of `input`, so the caller must
/// keep that alive.
template <class Function> auto invoke(Function &function, std::string &input) {
    if constexpr (std::is_invocable_v<Function &, std::string>) {
        return function(std::move(input));
    } else if constexpr (std::is_invocable_v<Function &, const char *>) {
        return function(input.c_str());
    } else {
        static_assert(std::is_invocable_v<Function &>, "a callback takes its JSON input as a string, or nothing");
        return function();
    }
}

/// Calls `function`, and replies with its result. A reply that is refused already fails the call with the reason, so
/// its error is only freed.
template <class Function> void reply_with_result(Function &function, std::string input, toolhaft_reply *reply) {
    using Result = decltype(detail::invoke(function, input));
    if constexpr (std::is_void_v<Result>) {
        detail::invoke(function, input);
    } else if constexpr (std::is_same_v<Result, bool>) {
        toolhaft_error_free(toolhaft_reply_value(reply, detail::invoke(function, input) ? "true" : "false"));
    } else if constexpr (std::is_same_v<Result, Answer>) {
        toolhaft_error_free(toolhaft_reply_answer(reply, Text(detail::invoke(function, input).json).get()));
    } else {
        static_assert(std::is_constructible_v<Text, Result>, "a callback returns JSON text, a bool, an Answer or void");
        toolhaft_error_free(toolhaft_reply_value(reply, Text(detail::invoke(function, input)).get()));
    }
}

/// Names the type of the exception that is being handled, where the compiler can tell it.
inline std::string exception_name() {
#if __has_include(<cxxabi.h>)
    const std::type_info *type = abi::__cxa_current_exception_type();
    std::unique_ptr<char, void (*)(void *)> name(
        type ? abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr) : nullptr, std::free);
    if (name) return name.get();
#endif
    return "an exception";
}

/// Replies with the exception that is being handled.
inline void reply_with_exception(const char *message, toolhaft_reply *reply) {
    const std::string start = R"({"exception": {"name": )" + quote(exception_name());
    const std::string whole = start + R"(, "message": )" + quote(message) + "}}";
    // The message need not be UTF-8. If it is refused, reply again without it.
    if (Owned<toolhaft_error>(toolhaft_reply_answer(reply, whole.c_str()))) {
        toolhaft_error_free(toolhaft_reply_answer(reply, (start + "}}").c_str()));
    }
}

template <class Function> void callback(void *function, const char *input, toolhaft_reply *reply) noexcept {
    try {
        try {
            detail::reply_with_result(*static_cast<Function *>(function), input, reply);
        } catch (const ToolError &error) {
            toolhaft_error_free(toolhaft_reply_error(reply, error.code().c_str(), error.what()));
        } catch (const std::exception &error) {
            reply_with_exception(error.what(), reply);
        } catch (...) {
            reply_with_exception("", reply);
        }
    } catch (...) {
        // Even the report ran out of memory. Some reply is still needed, since none would count as success.
        toolhaft_error_free(toolhaft_reply_answer(reply, R"({"exception": {"name": "std::bad_alloc"}})"));
    }
}

template <class Function> void finalizer(void *function) noexcept {
    try {
        delete static_cast<Function *>(function);
    } catch (...) {
        // A destructor threw, but no call is left to report that to.
    }
}

}  // namespace detail

/// Sends the library's log records of `level` and above to `function`, as toolhaft_on_log does.
template <class Function> void on_log(const detail::Text &level, Function function) {
    const char *name = level.get();
    detail::check(toolhaft_on_log(name, detail::callback<Function>, new Function(std::move(function)),
                                  detail::finalizer<Function>));
}

/// An operation in progress. It keeps its kit alive, and destroying it cancels it.
class Call {
public:
    /// Waits for the next request, as JSON.
    std::string next() const { return *next_within(-1); }

    /// Returns the next request, unless none comes within `timeout`. A timeout of zero or less never blocks.
    std::optional<std::string> next(std::chrono::milliseconds timeout) const {
        const auto count = timeout.count();
        return next_within(count < 0 ? 0 : count > INT_MAX ? INT_MAX : static_cast<int>(count));
    }

    /// Answers the request `id`, from any thread: {"value": ...} or {"error": {"code": ..., "message": ...}}.
    void answer(std::uint64_t id, const detail::Text &json) const {
        detail::check(toolhaft_call_answer(get(), id, json.get()));
    }

    /// Asks the call to stop. Its `done` request still comes, and says whether it stopped.
    void cancel() const { detail::check(toolhaft_call_cancel(get())); }

    /// Returns a descriptor that is readable whenever `next` may have a request. Only poll it: it closes with the call.
    int fd() const {
        int descriptor;
        detail::check(toolhaft_call_fd(get(), &descriptor));
        return descriptor;
    }

    /// Returns the handle, for use with toolhaft.h. This object still owns it.
    toolhaft_call *get() const noexcept { return call_.get(); }

private:
    friend class Kit;
    explicit Call(toolhaft_call *call) noexcept : call_(call) {}

    std::optional<std::string> next_within(int milliseconds) const {
        char *request;
        detail::check(toolhaft_call_next(get(), milliseconds, &request));
        if (!request) return std::nullopt;
        return detail::take(request);
    }

    detail::Owned<toolhaft_call> call_;
};

/// A set of tools. Threads may share it.
class Kit {
public:
    Kit() : Kit("{}") {}

    /// Makes a kit from a JSON object of settings.
    explicit Kit(const detail::Text &settings) {
        toolhaft_kit *kit;
        detail::check(toolhaft_kit_new(settings.get(), &kit));
        kit_.reset(kit);
    }

    /// Adds a tool. `spec` is a JSON object with `name`, `description` and `input_schema`.
    ///
    /// `function` takes the arguments as JSON text, or nothing. It returns JSON text, a bool, an Answer, or nothing
    /// for null. It may run on any thread, and on several at once. It is destroyed, on any thread, once the kit and
    /// its calls are gone.
    template <class Function> void add_tool(const detail::Text &spec, Function function) {
        add(toolhaft_kit_add_tool, spec.get(), std::move(function));
    }

    /// Adds a tool whose calls come out of Call::next as `invoke` requests.
    void add_tool(const detail::Text &spec) {
        detail::check(toolhaft_kit_add_tool(get(), spec.get(), nullptr, nullptr, nullptr));
    }

    /// Adds a handler of a `kind` that toolhaft_kit_add_handler takes, such as "approver" or the hook "around".
    /// `function` is like a tool's, and takes the whole request.
    template <class Function> void add_handler(const detail::Text &kind, Function function) {
        add(toolhaft_kit_add_handler, kind.get(), std::move(function));
    }

    /// Adds a handler whose requests come out of Call::next.
    void add_handler(const detail::Text &kind) {
        detail::check(toolhaft_kit_add_handler(get(), kind.get(), nullptr, nullptr, nullptr));
    }

    /// Calls a tool and waits for its outcome, as JSON.
    std::string call(const detail::Text &tool, const detail::Text &arguments = "{}") const {
        char *outcome;
        detail::check(toolhaft_kit_call(get(), tool.get(), arguments.get(), &outcome));
        return detail::take(outcome);
    }

    /// Runs an operation, such as {"op": "serve"}, and waits for its outcome.
    std::string run(const detail::Text &operation) const {
        char *outcome;
        detail::check(toolhaft_kit_run(get(), operation.get(), &outcome));
        return detail::take(outcome);
    }

    /// Starts an operation, such as {"op": "call", "tool": "read", "arguments": {...}}, and returns at once.
    [[nodiscard]] Call start(const detail::Text &operation) const {
        toolhaft_call *started;
        detail::check(toolhaft_kit_start(get(), operation.get(), &started));
        return Call(started);
    }

    /// Returns the handle, for use with toolhaft.h. This object still owns it.
    toolhaft_kit *get() const noexcept { return kit_.get(); }

private:
    /// Hands a heap copy of `function` to the library, whose finalizer deletes it even if adding fails.
    template <class Add, class Function> void add(Add adder, const char *what, Function function) {
        if constexpr (std::is_pointer_v<Function>) {
            if (!function) throw Error("the function is NULL");
        }
        detail::check(adder(get(), what, detail::callback<Function>, new Function(std::move(function)),
                            detail::finalizer<Function>));
    }

    detail::Owned<toolhaft_kit> kit_;
};

}  // namespace toolhaft

#endif  // TOOLHAFT_HPP
