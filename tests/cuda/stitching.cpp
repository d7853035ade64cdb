// Stitched kernels are assembled here. The cases that run on a GPU check what they compute.

#include "jit/nvrtc/stitching.hpp"

#include "jit/nvrtc/assembler.hpp"
#include "jit/nvrtc/compiler.hpp"
#include "support/support.hpp"

namespace {

using namespace kiln::jit;

std::string gpu_source(const std::string& formula, const std::string& dtype = "float32", int size = 1000) {
    const kiln::Value x = support::runtime().eval(fmt::format("ones({}, {})", size, dtype), {}, {.device = "cpu"});
    const kiln::Function function = support::runtime().function("lambda x, y: " + formula);
    return with_prelude(function.with({.device = "cuda"}).explain({{x, x}})["kernels"][0].as_string());
}

// From the pieces on the disk alone.
std::string stitched_without_nvrtc(const std::string& source, const Compiler& compiler, const DiskCache& disk) {
    const Pieces pieces(compiler.identity(), [](const std::string&) -> std::string { throw std::out_of_range("new"); });
    const StraightKernel kernel = read_straight_kernel(source).value();
    return stitch(kernel, pieces.of(kernel, disk));
}

}  // namespace

TEST_CASE("a small kernel is stitched, with the tables and functions that its pieces use") {
    const auto [formula, dtype] = GENERATE(table<std::string, std::string>({
        {"(x + y, x - y) if x > y else (x * y, x / y)", "float32"},
        {"sin(x) + cos(y) * 1e-45", "float32"},
        {"(sin(x), cos(y), x ** y)", "float64"},
        {"exp(x) * y", "float16"},
        {"x * y + 2j", "complex64"},
        {"(max(x, 0) > y, x // y, x << 3)", "int8"},
        {"x[y] - 2147483648", "int64"},
        {"x ^ y", "bool"},
    }));
    CAPTURE(formula);
    const support::Folder folder;
    const DiskCache disk(folder.path);
    const auto nvrtc = make_nvrtc_compiler(90);
    const std::string source = gpu_source(formula, dtype), cubin = nvrtc->compile(source, disk);
    REQUIRE(can_assemble());
    CHECK(assemble(stitched_without_nvrtc(source, *nvrtc, disk), "sm_90a") == cubin);
}

TEST_CASE("another formula of known statements needs no NVRTC, and gives what it would have given first") {
    const support::Folder warm, cold;
    const auto nvrtc = make_nvrtc_compiler(90);
    nvrtc->compile(gpu_source("sin(x) * y + 2"), DiskCache(warm.path));
    const std::string other = gpu_source("sin(sin(y + 0.25) * x) * 7");
    CHECK(assemble(stitched_without_nvrtc(other, *nvrtc, DiskCache(warm.path)), "sm_90a") ==
          make_nvrtc_compiler(90)->compile(other, DiskCache(cold.path)));
    CHECK_THROWS_AS(stitched_without_nvrtc(gpu_source("cos(x)"), *nvrtc, DiskCache(warm.path)), std::out_of_range);
}

TEST_CASE("large kernels, loops and wide values are compiled whole") {
    CHECK(read_straight_kernel(gpu_source("x + y")));
    CHECK(!read_straight_kernel(gpu_source("x + y", "float32", 100'000)));
    CHECK(!read_straight_kernel(gpu_source("sum(x)")));
    CHECK(!read_straight_kernel(gpu_source("x * y", "complex128")));
}

TEST_CASE("the assembler's refusal is no error") { CHECK(!assemble(".version 99.9", "sm_90a")); }
