#include <kiln/plugin.hpp>

#include "support/support.hpp"

TEST_CASE("a dense and a CSR matrix tell their shape and dtype alike") {
    const kiln::Value sparse =
        kiln::csr(kiln::own(std::vector{1.5F}), kiln::own(std::vector{2}), kiln::own(std::vector{0, 1, 1}), 2, 3);
    for (const kiln::Value& matrix : {sparse, kiln::Value(kiln::own(std::vector<float>(6), {2, 3}))}) {
        CHECK(matrix.is_array());
        CHECK(matrix.shape() == kiln::Shape{2, 3});
        CHECK(matrix.dtype() == kiln::float32);
    }
    CHECK_FALSE(kiln::Value("text").is_array());
    CHECK_THROWS_AS(kiln::Value("text").shape(), kiln::Error);
}

TEST_CASE("the working dtype is the one asked for, or else the widest array's") {
    const double number = 1;
    const kiln::Value singles = kiln::own(std::vector{1.0F}), doubles = kiln::own(std::vector{1.0}),
                      integers = kiln::own(std::vector{1});
    CHECK(kiln::working_dtype(KILN_NO_DTYPE, {singles, integers, number, kiln::wrap(&number, {}), {}}) ==
          kiln::float32);
    CHECK(kiln::working_dtype(KILN_NO_DTYPE, {singles, doubles}) == kiln::float64);
    CHECK(kiln::working_dtype(KILN_NO_DTYPE, {integers}) == kiln::float64);
    CHECK(kiln::working_dtype(kiln::float16, {doubles}) == kiln::float32);
}

TEST_CASE("a position is written as an index") {
    CHECK(kiln::index_text(14, {2, 3, 4}) == "[1, 0, 2]");
    CHECK(kiln::index_text(3, {5}) == "[3]");
    CHECK(kiln::index_text(0, {}).empty());
}
