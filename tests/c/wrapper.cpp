// Uses toolhaft.hpp rightly and wrongly. The argument names a case, and test_c_hosts.py runs each.

#include <poll.h>

#include <atomic>
#include <cassert>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <thread>
#include <toolhaft.hpp>
#include <vector>

using namespace std::literals;
using toolhaft::Kit;

static std::string spec(const std::string &name) {
    return R"({"input_schema": {"type": "object"}, "name": )" + toolhaft::quote(name) + "}";
}

static std::string call_of(const std::string &tool) { return R"({"op": "call", "tool": ")" + tool + "\"}"; }

static void holds(const std::string &text, const std::string &part) {
    if (text.find(part) == std::string::npos) throw std::logic_error("wanted " + part + " in " + text);
}

static void refused(const std::function<void()> &work, const std::string &part) {
    try {
        work();
    } catch (const toolhaft::Error &error) {
        return holds(error.what(), part);
    }
    throw std::logic_error("wanted an error with " + part);
}

template <class Function> static std::string outcome_of(Function function, const char *settings = "{}") {
    Kit kit(settings);
    kit.add_tool(spec("tool"), std::move(function));
    return kit.call("tool", R"({"n": 1})");
}

static std::string plain_function(const std::string &input) { return input; }

static void any_callable_is_a_tool() {
    const std::string echoed = R"("value":{"n":1})";
    holds(outcome_of(plain_function), echoed);
    holds(outcome_of(std::function(plain_function)), echoed);
    holds(outcome_of([](const char *input) { return input; }), echoed);
    holds(outcome_of([](std::string_view input) { return input; }), echoed);
    holds(outcome_of([](const auto &input) -> const std::string & { return input; }), echoed);
    holds(outcome_of([owned = std::make_unique<int>(6)]() mutable { return std::to_string(++*owned); }), "\"value\":7");
    holds(outcome_of([] { return false; }), R"("value":false)");
    holds(outcome_of([] {}), R"({"status":"ok","text":"null","value":null})");
    holds(outcome_of([] { return toolhaft::Answer{R"({"value": 8})"}; }), R"("value":8)");
}

static void quoted_text_stays_text() {
    holds(outcome_of([] { return toolhaft::quote("\"\\\n\0\x1f é"s); }), R"("value":"\"\\\n\u0000\u001f é")");
}

static void an_exception_fails_the_call() {
    const auto secret = [] { throw std::out_of_range("the \"secret\""); };
    const char *showing = R"({"show_exceptions": true})";
    holds(outcome_of([] { throw toolhaft::ToolError("gone", "not_found"); }), R"("not_found","message":"gone")");
    holds(outcome_of([] { throw toolhaft::ToolError("no"); }), R"({"code":"failed","message":"no"})");
    holds(outcome_of([] { throw toolhaft::ToolError("no", "declined"); }), R"({"code":"declined","message":"no"})");
    holds(outcome_of([] { throw 7; }), "failed with int.");
    holds(outcome_of(std::function<void()>()), "std::bad_function_call");
    holds(outcome_of(secret), "failed with std::out_of_range.");
    assert(outcome_of(secret).find("secret") == std::string::npos);
    holds(outcome_of(secret, showing), R"(std::out_of_range: the \"secret\")");
    holds(outcome_of([] { throw std::runtime_error("\xff"); }, showing), "failed with std::runtime_error");
}

static void an_exception_on_the_librarys_thread_fails_the_call() {
    Kit kit;
    kit.add_tool(spec("tool"), [] { throw std::runtime_error("no"); });
    holds(kit.start(call_of("tool")).next(), "failed with std::runtime_error.");
}

static void a_handler_that_throws_stops_the_tool() {
    for (const char *kind : {"approver", "before"}) {
        Kit kit;
        int runs = 0;
        kit.add_tool(R"({"name": "tool", "approval": "Sure?"})", [&] { runs++; });
        kit.add_handler("approver", [](const std::string &request) { return request.find("Sure?") != request.npos; });
        holds(kit.call("tool"), R"("status":"ok")");
        kit.add_handler(kind, [] { throw std::runtime_error("no"); });
        holds(kit.call("tool"), R"("status":"error")");
        assert(runs == 1);
    }
}

static void a_destructor_that_throws_is_contained() {
    static int thrown;
    struct Touchy {
        bool used = false;
        void operator()() { used = true; }
        ~Touchy() noexcept(false) {
            if (used) throw ++thrown;
        }
    };
    holds(outcome_of(Touchy{}), R"("status":"ok")");
    assert(thrown == 1);
}

static void a_bad_result_fails_the_call() {
    holds(outcome_of([] { return "not JSON"; }), R"("code":"invalid_output")");
    holds(outcome_of([] { return toolhaft::quote("\xff"); }), R"("code":"invalid_output")");
    holds(outcome_of([] { return toolhaft::Answer{"7"}; }), R"("code":"invalid_output")");
    holds(outcome_of([] { return "1\0 2"s; }), R"("status":"error")");
    holds(outcome_of([]() -> const char * { return nullptr; }), R"("status":"error")");
}

static void bad_text_throws_at_every_entry_point() {
    Kit kit;
    const toolhaft::Call call = kit.start(call_of("tool"));
    const auto everywhere = [&](const auto &text, const char *complaint) {
        refused([&] { Kit{text}; }, complaint);
        refused([&] { kit.add_tool(text); }, complaint);
        refused([&] { kit.add_tool(text, plain_function); }, complaint);
        refused([&] { kit.run(text); }, complaint);
        refused([&] { (void)kit.start(text); }, complaint);
        refused([&] { call.answer(1, text); }, complaint);
        if (complaint == "not valid JSON"s) return;
        refused([&] { kit.add_handler(text); }, complaint);
        refused([&] { kit.add_handler(text, plain_function); }, complaint);
        refused([&] { kit.call(text); }, complaint);
        refused([&] { kit.call("tool", text); }, complaint);
    };
    everywhere(static_cast<const char *>(nullptr), "NULL");
    everywhere("\xff", "not UTF-8");
    everywhere("{}\0 and more"sv, "holds a NUL");
    everywhere("{"s, "not valid JSON");
}

static void a_moved_from_object_throws() {
    Kit kit;
    toolhaft::Call call = kit.start(call_of("tool")), moved_call = std::move(call);
    const Kit moved = std::move(kit);
    refused([&] { kit.call("tool"); }, "`kit` is NULL");
    refused([&] { call.next(); }, "`call` is NULL");
    holds(moved.call("tool"), "unknown_tool");
    holds(moved_call.next(), "unknown_tool");
}

static void captures_are_released_with_the_last_handle() {
    const auto captured = std::make_shared<int>();
    std::optional<Kit> kit{std::in_place};
    kit->add_tool(spec("tool"), [captured] {});
    refused([&] { kit->add_tool(spec("tool"), [captured] {}); }, "already has");
    refused([&] { kit->add_tool("\0"s, [captured] {}); }, "holds a NUL");
    std::optional call = kit->start(call_of("tool"));
    kit.reset();
    assert(captured.use_count() == 2);
    call.reset();
    assert(captured.use_count() == 1);
}

static void an_event_loop_answers_and_cancels() {
    Kit kit;
    kit.add_tool(spec("hosted"));
    const toolhaft::Call answered = kit.start(call_of("hosted")), cancelled = kit.start(call_of("hosted"));
    pollfd watched{answered.fd(), POLLIN, 0};
    assert(poll(&watched, 1, 0) == 1);
    const std::string request = answered.next(std::chrono::milliseconds::max()).value();
    assert(!answered.next(0ms) && !answered.next(-1s) && !answered.next(1ms));
    answered.answer(std::stoull(request.substr(request.find("\"id\":") + 5)), R"({"value": 42})");
    assert(poll(&watched, 1, 0) == 1);
    holds(answered.next(), R"("value":42)");

    holds(cancelled.next(), R"("op":"invoke")");
    cancelled.cancel();
    holds(cancelled.next(), R"("op":"cancel")");
    holds(cancelled.next(), R"("code":"cancelled")");
}

static void threads_make_nested_calls() {
    Kit kit;
    kit.add_tool(spec("inner"), plain_function);
    kit.add_tool(spec("outer"), [&](const std::string &input) { return kit.call("inner", input); });
    std::vector<std::future<void>> threads;
    for (int n = 0; n < 4; n++) {
        threads.push_back(std::async(std::launch::async, [&kit, input = "{\"n\":" + std::to_string(n) + "}"] {
            for (int round = 0; round < 50; round++) holds(kit.call("outer", input), input);
        }));
    }
    for (auto &thread : threads) thread.get();
}

static void a_static_kit_is_destroyed_at_exit_with_a_callback_running() {
    static Kit kit;
    static std::atomic<bool> entered;
    kit.add_tool(spec("tool"), [] {
        entered = true;
        std::this_thread::sleep_for(10min);
    });
    static const toolhaft::Call call = kit.start(call_of("tool"));
    assert(!call.next(0ms));
    while (!entered) std::this_thread::yield();
}

#define CASE(name) {#name, name}
static const std::map<std::string, void (*)()> cases = {
    CASE(any_callable_is_a_tool),
    CASE(quoted_text_stays_text),
    CASE(an_exception_fails_the_call),
    CASE(an_exception_on_the_librarys_thread_fails_the_call),
    CASE(a_handler_that_throws_stops_the_tool),
    CASE(a_destructor_that_throws_is_contained),
    CASE(a_bad_result_fails_the_call),
    CASE(bad_text_throws_at_every_entry_point),
    CASE(a_moved_from_object_throws),
    CASE(captures_are_released_with_the_last_handle),
    CASE(an_event_loop_answers_and_cancels),
    CASE(threads_make_nested_calls),
    CASE(a_static_kit_is_destroyed_at_exit_with_a_callback_running),
};

int main(int argc, char **argv) {
    assert(argc == 2);
    cases.at(argv[1])();
    std::cout << "passed\n";
}
