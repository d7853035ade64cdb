#include <thread>

#include "support/support.hpp"

using namespace std::chrono_literals;
using support::complaint;

TEST_CASE("definitions are listed, inspected and removed") {
    const kiln::Runtime runtime;
    runtime.define("shift", "def shift(x, by=1):\n    return x + by");
    const kiln::Function shift = runtime.callable(runtime.definitions()["shift"]);
    CHECK(shift.parameters() == std::vector<std::string>{"x", "by"});
    CHECK(shift.source().starts_with("def shift"));
    CHECK(runtime.function("a * sin(b) + a").parameters() == std::vector<std::string>{"a", "b"});
    runtime.define("shift", {});
    CHECK_FALSE(runtime.definitions().contains("shift"));
}

TEST_CASE("a built-in word is replaced only on purpose, and never inside others") {
    const kiln::Runtime runtime;
    CHECK(complaint([&] { runtime.define("exp", "lambda x: 7"); }) == "'exp' is built in; give yours another name");
    runtime.define("exp", "lambda x: 7", kiln::BuiltIn::Replace);
    CHECK(runtime.eval("exp(0) + sigmoid(0) + np.exp(0)").as_float() == 8.5);
}

TEST_CASE("after a redefinition no new call uses the old body", "[device]") {
    const kiln::Runtime runtime;
    runtime.define("version", "lambda: 0");
    const kiln::Runtime scope = runtime.scope();
    std::atomic<int> published = 0, stale = 0;
    {
        std::vector<std::jthread> callers;
        for (const kiln::Runtime* user : {&runtime, &runtime, &scope})
            callers.emplace_back(
                [&, function = user->function("lambda k: version() + k")](const std::stop_token& stop) {
                    while (!stop.stop_requested()) {
                        const int least = published;
                        stale += function(0).as_int() < least;
                    }
                });
        for (int next = 1; next <= 300; ++next) {
            runtime.define("version", "lambda: " + std::to_string(next));
            published = next;
            std::this_thread::yield();
        }
    }
    CHECK(stale == 0);
    CHECK(scope.eval("version()").as_int() == 300);
}

TEST_CASE("a scope has private definitions, and sees what it is allowed", "[device]") {
    const kiln::Runtime host;
    host.define("secret", "lambda: 40");
    host.define("offered", "lambda: secret() + 2");
    const kiln::Runtime first = host.scope({.allow = {"offered", "elm"}}), second = host.scope({.allow = {}});
    CHECK(complaint([&] { first.eval("secret()"); }) == "formula:1:1: unknown name 'secret'");
    first.define("secret", "lambda: 1");
    CHECK(first.eval("offered() + secret()").as_int() == 43);
    CHECK(host.eval("secret()").as_int() == 40);
    CHECK(second.definitions().count() == 0);

    const kiln::Value x = host.eval("arange(9.0)");
    first.define("mine", "lambda z: tanh(z) + secret()");
    CHECK(first.call("elm.fit", {{"x", x}, {"y", x}, {"neurons", 5}, {"activation", "mine"}}).contains("beta"));
    CHECK(complaint([&] { second.call("elm.fit", {}); }) == "this scope does not allow elm.fit");
    CHECK(complaint([&] { first.kernel("k", "{}"); }) == "a scope cannot be given a raw kernel");
    CHECK(complaint([&] { first.run("p.yaml"); }) == "a scope cannot be given a pipeline");

    second.eval("arange(9.0)");
    CHECK(second.stats()["compiled"].as_int() == 0);
}

TEST_CASE("a scope's memory is its own", "[device]") {
    const kiln::Runtime &host = support::runtime(), first = host.scope({.max_bytes = 1 << 20}),
                        second = host.scope({.max_bytes = 1 << 20});
    const auto is_refused = [](auto work) { return complaint(work).ends_with("past its scope's limit of 1048576"); };
    std::vector<kiln::Value> held;
    CHECK(is_refused([&] {
        while (held.size() < 100) held.push_back(first.eval("arange(10_000)"));
    }));
    CHECK(second.eval("arange(10_000)").tensor().size() == 10'000);
    held.clear();
    CHECK(first.eval("arange(10_000)").tensor().size() == 10'000);
    const kiln::Value x = host.eval("arange(9.0)");
    CHECK(is_refused([&] { first.call("elm.fit", {{"x", x}, {"y", x}, {"neurons", 2000}}); }));
}

TEST_CASE("a scope's timeout ends any call", "[device]") {
    const std::string formula =
        GENERATE("def f(x):\n    while x < 2:\n        x = sin(x)\n    return x\nf(ones(1000))",
                 "def f(x):\n    while sum(x) < 1e9:\n        x = sin(cumsum(x))\n    return x\nf(ones(100))",
                 "def f(x):\n    for i in range(10 ** 15):\n        x = sin(cumsum(x))\n    return x\nf(ones(100))",
                 "sum(sin(arange(2 ** 50)))");
    const kiln::Runtime scope = support::runtime().scope({.timeout = 700ms});
    const kiln::Error error = support::error_of([&] { scope.eval(formula); });
    if (support::compiles() || error.kind != KILN_ERROR_MEMORY)
        CHECK(std::string(error.what()).find("past its scope's limit of 0.7 seconds") != std::string::npos);
    CHECK(support::runtime().scope({.timeout = 600s}).eval("sum(arange(100))").as_int() == 4950);
}

TEST_CASE("a scope's timeout bounds compiling", "[device]") {
    std::string formula = "def f(x):\n";
    for (int i = 0; i < 3000; ++i) formula += "    x = sin(x * " + std::to_string(i) + ")\n";
    const kiln::Runtime host;
    const auto call = [&] { host.scope({.timeout = 50ms}).eval(formula + "    return x\nf(arange(4000.0))"); };
    CHECK(complaint(call).ends_with("past its scope's limit of 0.05 seconds"));
}
