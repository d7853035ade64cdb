// One small case of each schedule, so that every device and NVRTC meet them all.

#include <cmath>

#include "support/support.hpp"

TEST_CASE("each schedule gives its known value", "[device]") {
    const auto [formula, expected] = GENERATE(table<std::string, double>({
        {"(arange(100003) * 2 + 1)[-1]", 200005},
        {"sum(sqrt(linspace(0, 100, 100001, dtype=float32))) / 100001", 6.66665},
        {"sum(arange(6000).reshape(2000, 3), 1)[1999]", 17994},
        {"sum(arange(60000).reshape(200, 300), 0)[299]", 6029800},
        {"argmax(sin(arange(30000.0).reshape(100, 300) / 100), 1)[0]", 157},
        {"sum(softmax(arange(40000).reshape(40, 1000).astype(float16) / 999, 1).astype(float64)) // 0.999", 40},
        {"cumsum(arange(100000) % 2)[-1]", 50000},
        {"cumprod(full((10, 300), 2.0), 0)[9, 299]", 1024},
        {"scatter_add(zeros(3), arange(3000) % 3, 0.5)[2]", 500},
        {"sum(abs(arange(300)[:, None] - arange(400)[None, :]), 1)[0]", 79800},
        {"abs(sum(exp(2j * pi * arange(100) / 100)) + 1)", 1},
        {"(ones((20, 30)) @ ones((30, 40)) + 1)[19, 39]", 31},
        {"solve([[2, 1], [1, 3]], [5, 10])[1]", 3},
        {"sort(-arange(1000))[0]", -999},
        {"def f(n):\n    steps = 0 * n\n    while n != 1:\n        n = n // 2 if n % 2 == 0 else 3 * n + 1\n"
         "        steps += 1\n    return steps\nmax(f(arange(1, 28)))",
         111},
        {"def f(x):\n    for i in range(3000):\n        for j in range(3000):\n            if x >= 700:\n              "
         "  break\n"
         "            x += 1\n        if x >= 700:\n            break\n    return x\nsum(f(arange(40)))",
         28000},
        {"def f(u):\n    for i in range(5):\n        u = u + roll(u, 1)\n    return u\nmax(f(eye(50)[0]))", 10},
    }));
    CAPTURE(formula);
    CHECK(std::abs(support::call(formula).as_float() / expected - 1) < 1e-5);
}

TEST_CASE("the branching lambda is one kernel in any dtype and block size", "[device]") {
    const kiln::Options options{.dtype = GENERATE(kiln::float16, kiln::bfloat16, kiln::float32, kiln::float64),
                                .threads = GENERATE(0, 32)};
    const char* text = "lambda x, y : (x + y, x - y) if x > y else (x * y, x / y)";
    const kiln::Value x = support::runtime().tensor(std::vector{-1.0, -0.25, 0.25, 1.0}, {2, 2}),
                      y = support::runtime().tensor(std::vector{0.5, -0.5});
    const auto [first, second] = support::call(text, {x, y}, options).unpack<2>();
    CHECK(first.tensor().dtype() == options.dtype);
    CHECK(first.to_vector<double>() == std::vector{-0.5, -0.75, 0.125, 0.5});
    CHECK(second.to_vector<double>() == std::vector{-2.0, 0.25, 0.5, 1.5});
    CHECK(support::runtime().function(text).with(options).explain({{x, y}})["steps"].count() == 1);
}
