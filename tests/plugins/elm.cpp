#include "support/support.hpp"

using support::runtime;

TEST_CASE("an ELM regresses with the user's activation, and a saved model needs no definitions", "[device]") {
    const kiln::Runtime own;
    own.define("bump", "lambda z: exp(-z * z)");
    const kiln::Value x = own.eval("linspace(-3, 3, 200)"), y = own.eval("sin(x)", {{"x", x}});
    kiln::Value model = own.call(
        "elm.fit", {{"x", x}, {"y", y}, {"neurons", 40}, {"activation", "bump"}, {"ridge", 1e-9}}, {.seed = 1});
#ifdef KILN_WITH_ZIP
    const support::Folder folder;
    kiln::save(folder.path / "model.npz", model);
    model = kiln::load(folder.path / "model.npz");
#else
    WARN("this build has no libzip, so the model was not saved");
#endif
    const kiln::Value guess = runtime().call("elm.predict", {{"model", model}, {"x", x}})["y"];
    CHECK(support::call("lambda a, b: max(abs(a - b))", {guess, y}).as_float() < 1e-2);
}

TEST_CASE("an ELM classifies with the labels that it was given", "[device]") {
    const kiln::Value x = runtime().eval("[[0, 0], [0, 1], [1, 0], [1, 1]]"), y = runtime().eval("[7, -2, -2, 7]");
    const kiln::Value model =
        runtime().call("elm.fit", {{"x", x}, {"y", y}, {"task", "classify"}, {"neurons", 30}}, {.seed = 1});
    const kiln::Value guess = runtime().call("elm.predict", {{"model", model}, {"x", x}});
    CHECK(guess["y"].to_vector<int>() == std::vector{7, -2, -2, 7});
    CHECK(guess["scores"].tensor().shape() == kiln::Shape{4, 2});
}

TEST_CASE("an ELM refuses data that it cannot learn from") {
    const auto refusal = [](const char* x, const char* y) {
        return support::complaint(
            [&] { runtime().call("elm.fit", {{"x", runtime().eval(x)}, {"y", runtime().eval(y)}}); });
    };
    CHECK(refusal("ones((3, 2))", "ones(4)") ==
          "elm: x has shape (3, 2) and y (4,), but they need the same number of rows");
    CHECK(refusal("[1, nan]", "ones(2)") == "elm: x is NaN in row 1 (counting from 0), but must be finite");
}

TEST_CASE("an ELM learns from sources of rows what it learns from arrays", "[device]") {
    const kiln::Value x = runtime().eval("uniform(size=(50, 3))"), y = runtime().eval("x[:, 0]", {{"x", x}});
    const support::Folder folder;
    kiln::save({{folder.path / "x.npy", x}, {folder.path / "y.npy", y}});
    const auto beta = [](const kiln::Value& rows, const kiln::Value& targets) {
        return runtime()
            .call("elm.fit", {{"x", rows}, {"y", targets}, {"neurons", 8}, {"activation", "rbf_l2"}, {"batch", 16}},
                  {.seed = 1})["beta"]
            .to_vector<double>();
    };
    CHECK(beta(kiln::Rows::open(folder.path / "x.npy"), kiln::Rows::open(folder.path / "y.npy")) == beta(x, y));
}
