#include <cmath>
#include <iostream>
#include <kiln/kiln.hpp>

int main(int count, char** folders) {
    const kiln::Runtime rt({.plugin_paths = {folders + 1, folders + count}});
    const kiln::Value result = rt.call("example.settle", {{"x", 1.0}, {"step", "lambda x: (x + 2 / x) / 2"}});
    std::cout << result.to_string() << '\n';
    return std::abs(result["x"].as_float() - std::sqrt(2.0)) < 1e-9 ? 0 : 1;
}
