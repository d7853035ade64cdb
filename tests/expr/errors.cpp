#include "support/support.hpp"

using support::complaint;
using support::runtime;

namespace {

std::string repeated(std::string_view text, int times) {
    std::string all;
    for (int i = 0; i < times; ++i) all += text;
    return all;
}

}  // namespace

TEST_CASE("an error shows its line with a caret") {
    const kiln::Error error = support::error_of([] { runtime().function("lambda x, y : sqr(x) + y")(1, 2); });
    CHECK(std::string(error.what()) ==
          "formula:1:15: unknown name 'sqr'; did you mean 'sqrt'?\nlambda x, y : sqr(x) + y\n              ^~~");
    CHECK(error.kind == KILN_ERROR_NAME);
    CHECK(std::pair(error.line, error.column) == std::pair(1, 15));
    CHECK(error.is_users_fault());
}

TEST_CASE("each error has its text and position", "[device]") {
    const auto [formula, message] = GENERATE(table<std::string, std::string>({
        {"1 +", "formula:1:4: expected a value, found the end of the line"},
        {"(1, 2", "formula:1:1: '(' is never closed"},
        {"1 2", "formula:1:3: expected an operator or the end of the line, found '2'"},
        {"x = 1", "formula:1:6: expected an expression, a lambda or a def"},
        {"'abc", "formula:1:1: this string is never closed"},
        {"0x", "formula:1:1: '0x' is not a number"},
        {"1 if 2", "formula:1:7: expected 'else', found the end of the line"},
        {"[i for i in range(3)]", "formula:1:4: comprehensions are not supported; write it on whole arrays"},
        {"class A: pass", "formula:1:1: 'class' is not supported in formulas"},
        {"import os\n1", "formula:1:8: cannot import 'os'; formulas know numpy, cupy, scipy and math"},
        {"def f(x):\nreturn x", "formula:2:1: expected an indented block, found 'return'"},
        {"def f(x):\n    return f(x)\nf(1)", "formula:2:12: f() calls itself; recursion is not supported, use a loop"},
        {"np.sinn(1)", "formula:1:1: unknown name 'np.sinn'; did you mean 'sin'?"},
        {"é + 1", "formula:1:1: unknown name 'é'"},
        {"ones(3).shap", "formula:1:1: an array has no attribute 'shap'; did you mean 'shape'?"},
        {"{'a': 1}.b", "formula:1:1: the record has no field 'b'; known: a"},
        {"zeros(3) + zeros((2, 4))", "formula:1:10: shapes (3,) and (2, 4) do not broadcast"},
        {"ones((2, 3)) @ ones((2, 3))", "formula:1:14: shapes (2, 3) and (2, 3) do not multiply as matrices"},
        {"ones(6).reshape(4, 2)", "formula:1:1: cannot reshape (6,) into (4, 2)"},
        {"sum(ones((2, 3)), axis=2)", "formula:1:1: axis 2 is out of range for an array of 2 dimensions"},
        {"sum(ones(3), axes=0)", "formula:1:1: sum() has no parameter 'axes'; did you mean 'axis'?"},
        {"sqrt(1, 2)", "formula:1:1: sqrt() takes 1 argument, but was given 2"},
        {"ones(3) << 1", "formula:1:9: left_shift does not take float64"},
        {"ones(3, uint8) + 300", "formula:1:16: the integer 300 does not fit uint8"},
        {"zeros(2.5)", "formula:1:1: expected a whole number, but got 2.5"},
        {"ones(3)[3]", "formula:1:1: index 3 is out of range for axis 0 of size 3"},
        {"ones(3)[arange(5) // 4 * 7]", "formula:1:1: index 7 is out of range for axis 0 of size 3"},
        {"max(zeros((0, 3)), axis=0)", "formula:1:1: max of an empty axis has no value; the array's shape is (0, 3)"},
        {"solve(ones((2, 2)), ones(2))", "formula:1:1: the matrix is singular: pivot 2 is zero"},
        {"cholesky(-eye(2))", "formula:1:1: the matrix is not positive definite: it fails at row 1"},
        {"def f(x):\n    for i in range(3):\n        x = concatenate((x, x))\n    return x\nf(ones(2))",
         "formula:2:5: 'x' has shape (2,) before this loop and (4,) after one iteration; it must keep its shape"},
        {"def f(x):\n    if x > 0:\n        x = x * 2\n        x = x - sum(x)\n    return x\nf(ones(3))",
         "formula:4:17: cannot reduce a value that is changed under a per-element condition; wrap the condition in "
         "any(...) or all(...) to decide once for the whole array"},
        {"a, b = 1, 2, 3\na", "formula:1:1: cannot unpack a tuple of 3 into 2 names"},
    }));
    CHECK(complaint([&, text = formula] { runtime().eval(text).to_string(); }) == message);
    CHECK(runtime().eval("sum(arange(4))").as_int() == 6);
}

TEST_CASE("input past a limit is refused by name") {
    std::string doubling = "def f0(x):\n    return x + sin(x)\n", parameters;
    for (int i = 1; i < 30; ++i) {
        const std::string earlier = "f" + std::to_string(i - 1);
        doubling += "def f" + std::to_string(i) + "(x):\n    return " + earlier + "(" + earlier + "(x))\n";
    }
    for (int i = 0; i < 257; ++i) parameters += "a" + std::to_string(i) + ",";
    const auto [formula, limit] = GENERATE_COPY(table<std::string, std::string>({
        {"1" + repeated(" ", 1 << 20), "1 MiB"},
        {repeated("(", 201) + "1" + repeated(")", 201), "200 deep"},
        {repeated("-", 5000) + "1", "200 deep"},
        {doubling + "f29(ones(3))", "200,000 nodes"},
        {"zeros((1,) * 17)", "16"},
        {"lambda " + parameters + ": 1", "256"},
    }));
    const kiln::Error error = support::error_of([&, text = formula] { runtime().eval(text); });
    CHECK(error.kind == KILN_ERROR_LIMIT);
    CHECK(std::string(error.what()).find(limit) != std::string::npos);
}
