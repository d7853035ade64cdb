// Each plugin's CUDA kernels, so that NVRTC meets them on a machine with no GPU too.

#include "support/support.hpp"

TEST_CASE("the plugins' tuned forms give their known answers", "[device]") {
    const auto [formula, expected] = GENERATE(table<std::string, double>({
        {"u = eye(32, dtype=float32)\ny = 3 * u[:2] + u[5]\n"
         "sum(pursuit._matching_pursuit_by_gram(y, sum(y * y, 1), u, y, ones(2, y.dtype), u, 2, -1.0, -1.0, True)[1])",
         8},
        {"u = eye(32)\ny = 3 * u[:2] + u[5]\n"
         "sum(pursuit._orthogonal_pursuit_by_gram(y, sum(y * y, 1), u, y, ones(2, y.dtype), u, 2, -1.0, 0)[1])",
         8},
        {"z, t = ones((2, 8), float32), ones(2, float32)\n"
         "sum(pursuit._fista_update_in_parts(z, z, 0 * z, z, t, t > 0, t, pursuit.soft, 1.0, 0.5)[0])",
         24},
        {"sum(pursuit._add_in_rows(ones((2, 3), int32), ones((2, 3)), 4)[:, 1])", 6},
        {"a = ones((256, 2), float32)\nmax(nmf.weighted_product(ones((256, 256), float32), a, a, lambda v, e: v / e))",
         128},
        {"sum(nmf._sweep(ones((3, 2)), -ones((3, 2)), eye(2))[0])", 12},
        {"origin = zeros(16, float32)\nlengths, directions = neighbors._polar(origin[None] + 3, float16)\n"
         "sum(neighbors._group_bounds(ones((2, 4, 16), float32), origin, lengths, directions, 1.0))",
         128},
    }));
    CAPTURE(formula);
    CHECK(std::abs(support::call(formula).as_float() - expected) < 1e-6 * expected);
}
