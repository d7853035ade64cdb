#include "support/support.hpp"

using support::complaint;
using support::runtime;

TEST_CASE("arguments go by position or by name, and results come as tuples and records", "[device]") {
    const kiln::Function function = runtime().function("def f(x, scale=2):\n    return {'y': x * scale, 'n': len(x)}");
    const kiln::Tensor x = runtime().tensor(std::vector{1, 2, 3});
    CHECK(function(x)["y"].to_vector<int>() == std::vector{2, 4, 6});
    CHECK(function.call({.named = {{"scale", 3}, {"x", x}}}).to_json() == R"({"y": [3, 6, 9], "n": 3})");
    CHECK(complaint([&] { function(x).unpack<3>(); }) == "cannot unpack 2 values into 3");
}

TEST_CASE("a host's strided memory is read where it lies", "[device]") {
    std::array<float, 6> memory{1, 2, 3, 4, 5, 6};
    const kiln::Tensor columns = runtime().wrap(memory.data() + 2, {3, 2}, {-1, 3});
    CHECK(columns.data() == memory.data() + 2);
    CHECK(support::call("lambda x: x * 2", {columns}).to_vector<float>() == std::vector<float>{6, 12, 4, 10, 2, 8});
}

TEST_CASE("a defined function is a word, and a new definition replaces it", "[device]") {
    const kiln::Runtime own;
    const kiln::Function layer = own.function("lambda x: twice(x) + 1");
    CHECK(support::error_of([&] { layer.check(); }).kind == KILN_ERROR_NAME);
    own.define("twice", "lambda z: 2 * z");
    CHECK(layer(own.tensor(std::vector{4})).as_int() == 9);
    own.define("twice", "lambda z: z * z");
    CHECK(layer(own.tensor(std::vector{4})).as_int() == 17);
}

TEST_CASE("running out of memory leaves the runtime usable", "[device]") {
    if (support::compiles()) {
        const kiln::Error error = support::error_of([] { runtime().eval("arange(2 ** 45) + 1"); });
        CHECK(error.kind == KILN_ERROR_MEMORY);
        CHECK_FALSE(error.is_users_fault());
    }
    CHECK(runtime().eval("sum(arange(5))").as_int() == 10);
}

TEST_CASE("a seed repeats its numbers, and no seed does not", "[device]") {
    const auto drawn = [](std::optional<std::uint64_t> seed) {
        return runtime().eval("integers(0, 2 ** 40, 4)", {}, {.seed = seed}).to_vector<std::int64_t>();
    };
    CHECK(drawn(7) == drawn(7));
    CHECK(
        drawn(7) ==
        runtime().eval("integers(0, 2 ** 40, 4)", {}, {.device = "interpreter", .seed = 7}).to_vector<std::int64_t>());
    CHECK(drawn(7) != drawn(8));
    CHECK(drawn({}) != drawn({}));
}

TEST_CASE("a tensor outlives its runtime") {
    const kiln::Value result = kiln::Runtime().eval("arange(3)");
    CHECK(result.to_string() == "[0 1 2]");
}

TEST_CASE("a struct from an older header is read only as far as it goes") {
    kiln_options options{};
    options.size = offsetof(kiln_options, dtype);
    options.dtype = KILN_INT8;
    const kiln::Function function = runtime().function("ones(2)");
    CHECK(kiln::Value::from(kiln_call, runtime().handle(), function.handle(), nullptr, &options).tensor().dtype() ==
          kiln::float64);
}
