// A runtime inside a busy, long-running host.

#include <malloc.h>

#include <atomic>
#include <future>
#include <latch>

#include "support/support.hpp"

using namespace std::chrono_literals;

namespace {

// `KILN_TEST_SCALE=100` makes these trials as long as a host's life.
int scaled(int count) {
    const char* scale = std::getenv("KILN_TEST_SCALE");
    return count * (scale ? std::stoi(scale) : 1);
}

std::size_t heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

// Catch2's assertions are for one thread, so each gives what it found.
template <class Work>
auto on_threads(int count, Work work) {
    std::latch start(count);
    std::vector<std::future<decltype(work(0))>> threads;
    for (int number = 0; number < count; ++number)
        threads.push_back(std::async(std::launch::async, [&, number] {
            start.arrive_and_wait();
            return work(number);
        }));
    std::vector<decltype(work(0))> found;
    for (auto& thread : threads) found.push_back(thread.get());
    return found;
}

constexpr const char* endless_loop = "def f(x):\n    while x < 2:\n        x = sin(x)\n    return x\nf(ones(100000))";

}  // namespace

TEST_CASE("a kernel that 16 threads want is compiled once", "[device]") {
    const kiln::Runtime runtime;
    const kiln::Tensor x = runtime.tensor(std::vector(100'000, 2.0));
    const auto last = on_threads(16, [&](int number) {
        return runtime.function("lambda x, k: x * 16.25 + k")(x, number).to_vector<double>().back();
    });
    for (int number = 0; number < 16; ++number) CHECK(last[number] == 32.5 + number);
    CHECK(runtime.stats()["compiled"].as_int() == support::compiles());
}

TEST_CASE("16 threads define, compile and call on one runtime", "[device]") {
    const kiln::Runtime runtime;
    const kiln::Tensor x = runtime.tensor(std::vector(40'000, 1.0), {200, 200});
    const auto mistakes = on_threads(16, [&](int number) {
        const std::string name = "own" + std::to_string(number);
        int wrong = 0;
        for (int round = 0; round < scaled(3); ++round) {
            const int k = (number + round) % 4 + 2;
            runtime.define(name, "lambda x: x * " + std::to_string(k));
            const kiln::Runtime user = number % 2 == 0 ? runtime : runtime.scope({.timeout = 600s});
            wrong += user.eval("sum(cumsum(" + name + "(x) @ x, 1)[:, -1])", {{"x", x}}).as_float() != k * 8e6;
            wrong += user.call("elm.fit", {{"x", x}, {"y", x}, {"neurons", 4}})["rows"].as_int() != 200;
        }
        return wrong;
    });
    CHECK(mistakes == std::vector(16, 0));
}

TEST_CASE("calls, formulas and runtimes leave memory flat", "[device]") {
    const kiln::Runtime runtime;
    const kiln::Tensor x = runtime.tensor(std::vector(64, 1.0));
    const kiln::Function twice = runtime.function("lambda x, k: x * k");
    int formulas = 0;
    const auto work = [&](int calls, int fresh, int runtimes) {
        for (int call = 0; call < calls; ++call) twice(x, call);
        // Each is new text and a new plan.
        for (const int last = formulas + fresh; formulas < last; ++formulas)
            runtime.eval("x * k # " + std::to_string(formulas), {{"x", x}, {"k", 2}});
        for (int made = 0; made < runtimes; ++made)
            kiln::Runtime().eval("x * k", {{"x", x}, {"k", 2}}).to_vector<double>();
    };
    // The caches hold two generations of 512 plans, so they are equally full at each multiple of that.
    work(1000, 2048, 2);
    runtime.stats(true);
    const std::size_t before = heap_bytes();
    work(scaled(10'000), scaled(2) * 512, scaled(10));
    CHECK(heap_bytes() < before + (1 << 20));
    CHECK(runtime.stats()["peak_bytes"].as_int() < 1 << 16);
}

TEST_CASE("a host cancels whatever is under way, and the next call works", "[device]") {
    const std::string formula = GENERATE(
        as<std::string>{}, endless_loop,
        "def f(x):\n    while sum(x) < 1e9:\n        x = sin(cumsum(x))\n    return x\nf(ones(100))",
        "def f(x):\n    for i in range(10 ** 6):\n        for j in range(10 ** 6):\n            x = sin(x)\n    return "
        "x\nf(ones(64))",
        "sum(sin(arange(2 ** 50)))");
    CAPTURE(formula);
    if (!support::compiles() && formula.starts_with("sum")) return;
    const kiln::Runtime runtime;
    const kiln::Runtime user = runtime.scope();
    auto call = std::async(std::launch::async, [&] { user.eval(formula); });
    while (call.wait_for(300ms) != std::future_status::ready) runtime.cancel();
    CHECK(support::error_of([&] { call.get(); }).kind == KILN_ERROR_CANCELLED);
    CHECK(user.eval("sum(arange(100))").as_int() == 4950);
}

TEST_CASE("a long call asks its host whether to go on, and keeps to its own timeout", "[device]") {
    int questions = 0;
    const kiln::Runtime runtime({.is_cancelled = [&] { return ++questions == 10; }});
    CHECK(support::error_of([&] { runtime.eval(endless_loop); }).kind == KILN_ERROR_CANCELLED);
    CHECK(questions == 10);
    CHECK(support::complaint([&] {
              runtime.eval(endless_loop, {}, {.timeout = 300ms});
          }).ends_with("past its timeout of 0.3 seconds"));
}

TEST_CASE("a plan for a short loop is not used for an endless one", "[device]") {
    const kiln::Runtime runtime;
    const kiln::Function loop =
        runtime.function("def f(x, n):\n    for i in range(n):\n        x = sin(x)\n    return x");
    const kiln::Tensor x = runtime.tensor(std::vector(64, 0.0));
    CHECK(loop(x, 100).to_vector<double>()[0] == 0);
    auto call = std::async(std::launch::async, [&] { loop(x, 1LL << 60); });
    while (call.wait_for(300ms) != std::future_status::ready) runtime.cancel();
    CHECK(support::error_of([&] { call.get(); }).kind == KILN_ERROR_CANCELLED);
}
