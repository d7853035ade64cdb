// The seconds that a warm call takes from C++:  bench_call DEVICE ELEMENTS

#include <algorithm>
#include <chrono>
#include <iostream>
#include <kiln/kiln.hpp>

int main(int count, char** arguments) try {
    if (count != 3) throw std::invalid_argument("usage: bench_call DEVICE ELEMENTS");
    constexpr int calls = 2000, timings = 15;
    const kiln::Runtime rt({.device = arguments[1]});
    const auto random = rt.function("lambda n: uniform(size=n, dtype=float32)");
    const kiln::Value x = random(std::stoi(arguments[2])), y = random(std::stoi(arguments[2]));
    const auto add = rt.function("lambda x, y: x + y");

    const auto sums = add(x, y).to_vector<float>(), xs = x.to_vector<float>(), ys = y.to_vector<float>();
    for (std::size_t i = 0; i < xs.size(); ++i)
        if (sums.at(i) != float(double(xs[i]) + ys[i])) throw std::runtime_error("the result is wrong");

    std::vector<double> seconds;
    for (int timing = 0; timing < timings; ++timing) {
        const auto start = std::chrono::steady_clock::now();
        for (int call = 0; call < calls; ++call) add(x, y);
        rt.synchronize();
        seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
    }
    std::ranges::sort(seconds);
    std::cout << seconds[timings / 2] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
