#include "runtime/cpu/panels.hpp"

#include "support/catch.hpp"

namespace {

using kiln::runtime::Product;

// It ends with its last element, so that a sanitizer sees any access past that.
template <class T>
struct WholeNumbers {
    WholeNumbers(std::int64_t rows, std::int64_t columns, bool transposed)
        : values((transposed ? rows : columns) * ((transposed ? columns : rows) + 3) - 3),
          matrix{reinterpret_cast<char*>(values.data()), transposed, (transposed ? columns : rows) + 3, 0} {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = T(i * i % 251 % 7) - 3;
    }

    std::int64_t place(std::int64_t row, std::int64_t column) const {
        return row * matrix.steps().first + column * matrix.steps().second;
    }

    std::vector<T> values;
    Product::Matrix matrix;
};

template <class T>
void check_panels(kiln::runtime::PanelProduct multiply, bool first_turned, bool second_turned, bool accumulates) {
    for (std::int64_t m = 1; m <= 130; ++m) {
        const std::int64_t n = 1 + m % 13, k = 1 + m * 41 % 600;
        WholeNumbers<T> first(m, k, first_turned), second(k, n, second_turned), result(m, n, false);
        std::vector<T> expected = result.values;
        for (std::int64_t i = 0; i < m; ++i)
            for (std::int64_t j = 0; j < n; ++j) {
                T& total = expected[result.place(i, j)];
                if (!accumulates) total = 0;
                for (std::int64_t l = 0; l < k; ++l)
                    total += first.values[first.place(i, l)] * second.values[second.place(l, j)];
            }
        multiply({first.matrix, second.matrix, result.matrix, m, n, k, 1}, accumulates);
        CAPTURE(m, n, k);
        REQUIRE(result.values == expected);
    }
}

}  // namespace

// A call through the runtime reaches only the widest.
TEST_CASE("panels of each width add every term once, and write only the result") {
    using kiln::expr::DType, kiln::runtime::panel_product_for;
    if (!panel_product_for(DType::F32)) {
        WARN("this processor has no AVX2");
        return;
    }
    const int bytes = GENERATE(32, 64);
    const bool first_turned = GENERATE(false, true), second_turned = GENERATE(false, true);
    const bool accumulates = GENERATE(false, true);
    CAPTURE(bytes, first_turned, second_turned, accumulates);
    check_panels<float>(panel_product_for(DType::F32, bytes), first_turned, second_turned, accumulates);
    check_panels<double>(panel_product_for(DType::F64, bytes), first_turned, second_turned, accumulates);
}
