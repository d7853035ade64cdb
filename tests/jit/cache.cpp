#include "jit/cache.hpp"

#include <fstream>

#include "support/support.hpp"

namespace fs = std::filesystem;
using kiln::jit::DiskCache;

namespace {

std::vector<fs::path> entries(const fs::path& folder) {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder))
        if (entry.is_regular_file()) found.push_back(entry.path());
    return found;
}

}  // namespace

TEST_CASE("the cache gives back what it was given, to its owner alone") {
    const support::Folder folder;
    const DiskCache cache(folder.path / "cache");
    CHECK_FALSE(cache.find("key"));
    cache.keep("key", std::string("a\0b", 3));
    CHECK(cache.find("key") == std::string("a\0b", 3));
    CHECK_FALSE(cache.find("other"));
    CHECK((fs::status(entries(folder.path).at(0)).permissions() & (fs::perms::group_all | fs::perms::others_all)) ==
          fs::perms::none);
}

TEST_CASE("a damaged entry is a miss, and can be replaced") {
    const support::Folder folder;
    const DiskCache cache(folder.path);
    cache.keep("key", std::string(1000, 'x'));
    const fs::path entry = entries(folder.path).at(0);
    SECTION("cut in half") { fs::resize_file(entry, fs::file_size(entry) / 2); }
    SECTION("emptied") { fs::resize_file(entry, 0); }
    SECTION("one byte changed") { std::fstream(entry).seekp(-9, std::ios::end) << 'y'; }
    CHECK_FALSE(cache.find("key"));
    cache.keep("key", "new");
    CHECK(cache.find("key") == "new");
}

TEST_CASE("a folder that cannot be written costs only speed") {
    const support::Folder folder;
    const DiskCache cache(folder.write("file", "") / "cache");
    cache.keep("key", "binary");
    CHECK_FALSE(cache.find("key"));
}

TEST_CASE("past its bound the cache drops the oldest entries") {
    const support::Folder folder;
    const DiskCache cache(folder.path, 15'000);
    cache.keep("old", std::string(10'000, 'x'));
    fs::last_write_time(entries(folder.path).at(0), fs::file_time_type::clock::now() - std::chrono::hours(48));
    cache.keep("new", std::string(10'000, 'y'));
    cache.trim();
    CHECK_FALSE(cache.find("old"));
    CHECK(cache.find("new"));
}

TEST_CASE("a new scalar, a new number of rows and a new runtime compile nothing", "[device]") {
    const char* text = "lambda x, y, k: (x + y * k, x - y) if x > y else (x * y, x / y)";
    const auto compiled_for = [&](const kiln::Runtime& runtime, int rows, double k) {
        const kiln::Tensor x = runtime.tensor(std::vector(std::size_t(rows) * 64, 3.0F), {rows, 64});
        const kiln::Tensor y = runtime.tensor(std::vector(64, 2.0F));
        runtime.stats(true);
        CHECK(runtime.function(text)(x, y, k)[0].to_vector<float>().back() == 3 + 2 * k);
        CHECK(runtime.stats()["launches"].as_int() == support::compiles());
        return runtime.stats()["compiled"].as_int();
    };
    const kiln::Runtime runtime;
    CHECK(compiled_for(runtime, 1000, 0.5) == support::compiles());
    CHECK(compiled_for(runtime, 1000, 0.25) == 0);
    CHECK(compiled_for(runtime, 1777, 0.25) == 0);
    CHECK(compiled_for(kiln::Runtime(), 1000, 0.5) == 0);
}
