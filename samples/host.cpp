// Registers a formula that is read at run time, and calls it:  echo 'lambda z: z / (1 + exp(-z))' | host

#include <iostream>
#include <iterator>
#include <kiln/kiln.hpp>

int main() try {
    const kiln::Runtime rt;
    rt.define("activation", std::string(std::istreambuf_iterator<char>(std::cin), {}));

    const auto layer = rt.function("lambda x, gain: activation(gain * x)");
    const auto x = rt.tensor(std::vector{-1.0F, 0.0F, 1.0F, 2.0F});
    for (const float y : layer(x, 2).to_vector<float>()) std::cout << y << '\n';
} catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return error.is_users_fault() ? 2 : 1;
}
