#define CATCH_CONFIG_RUNNER
#include <iostream>

#include "support/support.hpp"

int main(int count, char** arguments) try {
    constexpr int skipped = 77;
    const support::Folder cache;
    setenv("KILN_CACHE_DIR", cache.path.c_str(), 1);
    setenv("KILN_DEVICE", "cpu", 0);
    if (std::string_view(std::getenv("KILN_DEVICE")) == "cuda" && !support::is_found("cuda:0")) {
        std::cout << "skipped: there is no GPU\n";
        return skipped;
    }
    return std::min(Catch::Session().run(count, arguments), 1);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
