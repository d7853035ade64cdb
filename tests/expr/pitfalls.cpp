// Faults that similar libraries have shipped.

#include <clocale>
#include <cmath>
#include <thread>

#include "expr/prelude.hpp"
#include "support/support.hpp"

using support::call;
using support::printed;
using support::runtime;

TEST_CASE("the arithmetic is NumPy's", "[device]") {
    CHECK(printed("array([-7, 7]) % [3, -3]") == "[ 2 -2]");
    CHECK(printed("array([-7, 7]) // [3, -3]") == "[-3 -3]");
    CHECK(printed("array([7, 0]) // [0, 0]") == "[0 0]");
    CHECK(call("3 ** 39").as_int() == 4052555153018976267);
    CHECK(call("full(1, 3) ** 39").as_int() == 4052555153018976267);
    CHECK(call("lambda x, h: x * (0.5 * h)", {runtime().tensor(std::vector{1.0F}), 0.1}).tensor().dtype() ==
          kiln::float32);
    CHECK(call("lambda x: (x + x) // 2", {runtime().tensor(std::vector<std::uint8_t>{200})}).as_int() == 72);
}

TEST_CASE("reductions keep their digits, their NaNs and their empty axes", "[device]") {
    CHECK(call("mean(full(40000, 2, float16))").as_float() == 2);
    CHECK(std::isnan(call("max([2, nan, 5])").as_float()));
    CHECK(call("argmax([2, nan, 5])").as_int() == 1);
    CHECK(printed("sum(zeros((0, 3)), axis=0)") == "[0. 0. 0.]");
    CHECK(printed("var(array([10000, 10001, 10002], float32))") == "0.6666667");
}

TEST_CASE("an output may overlap an input", "[device]") {
    const kiln::Tensor x = runtime().tensor(std::vector{1, 2, 3, 4}, {2, 2});
    runtime().function("lambda x: x + x.T").call({.positional = {x}, .out = {x}});
    CHECK(x.to_vector<int>() == std::vector{2, 5, 5, 8});
}

TEST_CASE("users' names do not reach generated code", "[device]") {
    const auto one = [](int value) { return runtime().tensor(std::vector{value}); };
    CHECK(call("lambda double, new, i, threadIdx: double * new + i - threadIdx", {one(2), one(3), one(4), one(1)})
              .as_int() == 9);
}

TEST_CASE("the host program's locale changes nothing", "[device]") {
    if (!std::setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        WARN("there is no de_DE.UTF-8 locale to test under");
        return;
    }
    const std::locale before = std::locale::global(std::locale("de_DE.UTF-8"));
    const std::string result = printed("lambda x: x * 1.5 + 1234.25", {runtime().tensor(std::vector{2.0})});
    std::locale::global(before);
    CHECK(result == "[1237.25]");
}

TEST_CASE("a function compiled on one thread runs on others", "[device]") {
    const kiln::Function function = runtime().function("lambda x, k: sum(x * k)");
    const kiln::Tensor x = runtime().tensor(std::vector(1000, 1.0));
    CHECK(function(x, 1).as_float() == 1000);
    std::array<double, 4> totals{};
    {
        std::vector<std::jthread> threads;
        for (double& total : totals)
            threads.emplace_back([&] {
                for (int k = 0; k < 50; ++k) total += function(x, k).as_float();
            });
    }
    for (const double total : totals) CHECK(total == 1225000);
}

TEST_CASE("two draws share no numbers", "[device]") {
    CHECK(call("def noise():\n    return normal(size=100)\nall(noise() - noise() != 0)").as_bool());
    CHECK(call("normal(size=5)").tensor().size() == 5);
}

TEST_CASE("Philox gives its published vectors") {
    const auto words = [](std::uint64_t key, std::uint64_t high, std::uint64_t low) {
        const kiln::prelude::Block block = kiln::prelude::philox(key, high, low);
        return std::array{block.x, block.y, block.z, block.w};
    };
    CHECK(words(0, 0, 0) == std::array{0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U});
    CHECK(words(~0ULL, ~0ULL, ~0ULL) == std::array{0x408f276dU, 0x41c83b0eU, 0xa20bc7c6U, 0x6d5451fdU});
    CHECK(words(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88) ==
          std::array{0xd16cfe09U, 0x94fdccebU, 0x5001e420U, 0x24126ea1U});
}

TEST_CASE("all-zero and all-one bits give finite normals") {
    const unsigned bits = GENERATE(0U, ~0U);
    std::array<float, 4> narrow{};
    std::array<double, 2> wide{};
    kiln::prelude::expand({bits, bits, bits, bits}, narrow.data());
    kiln::prelude::expand({bits, bits, bits, bits}, wide.data());
    CHECK(std::isfinite(narrow[0] + narrow[1] + narrow[2] + narrow[3] + wide[0] + wide[1]));
}
