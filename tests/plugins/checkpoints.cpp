#include "support/support.hpp"

namespace {

// Every bit of every array.
std::string bytes_of(const kiln::Value& value) {
    if (value.kind() == KILN_KIND_TENSOR) {
        const std::vector<double> numbers = value.to_vector<double>();
        return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
    }
    if (value.kind() != KILN_KIND_LIST && value.kind() != KILN_KIND_RECORD) return value.to_string();
    std::string bytes;
    for (const kiln::Value& item : value.items()) bytes += bytes_of(item);
    return bytes;
}

}  // namespace

TEST_CASE("a fit that is interrupted goes on from its checkpoint to the same bits", "[device]") {
    if (!support::compiles()) return;
    const auto [op, formula] = GENERATE(table<std::string, std::string>({
        {"nmf.fit", "{'v': v, 'rank': 2, 'init': 'random', 'max_iter': 40, 'tol': 0}"},
        {"nmf.fit", "{'v': v, 'rank': 2, 'init': 'random', 'max_iter': 40, 'tol': 0, 'batch': 30}"},
        {"nmf.semi", "{'x': v, 'rank': 2, 'init': 'random', 'max_iter': 40, 'tol': 0}"},
        {"nmf.kernel", "{'x': v, 'rank': 2, 'budget': 20, 'batch': 30, 'max_iter': 40, 'tol': 0}"},
        {"elm.fit", "{'x': v, 'y': v[:, 0], 'neurons': 20, 'batch': 10}"},
        {"pursuit.learn", "{'signals': v, 'atoms': 32, 'k': 2, 'epochs': 4, 'batch': 30}"},
    }));
    CAPTURE(op, formula);
    const support::Folder folder;
    const std::string file = folder.path / "kept.npz";
    double stops_at = 2, first_seen = 0;
    const kiln::Runtime runtime({.on_progress = [&](std::string_view, double fraction) {
        if (first_seen == 0) first_seen = fraction;
        return fraction < stops_at;
    }});
    const kiln::Value v = runtime.eval("uniform(size=(60, 40))", {}, {.seed = 1});
    const kiln::Value inputs = runtime.eval(formula, {{"v", v}});
    const kiln::Fields kept = inputs.with_fields({{"checkpoint", file}, {"checkpoint_every", 0}}).fields();
    const kiln::Value whole = runtime.call(op, inputs.fields(), {.seed = 7});

    stops_at = 0.6;
    CHECK(support::error_of([&] { runtime.call(op, kept, {.seed = 7}); }).kind == KILN_ERROR_CANCELLED);
    std::tie(stops_at, first_seen) = std::pair(2, 0);
    // The seed comes from the file.
    CHECK((bytes_of(runtime.call(op, kept)) == bytes_of(whole)));
    CHECK(first_seen > 0.35);
}
