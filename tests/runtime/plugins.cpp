#include "support/support.hpp"

namespace fs = std::filesystem;
using support::complaint;

namespace {

constexpr const char* probe_ops = R"(
ops:
  echo:
    inputs:
      n: {type: int, default: 3, min: 1}
      mode: {type: word, choices: [fast, slow], optional: true}
    outputs:
      n: {type: int}
  fail: {}
)";

constexpr const char* tools_ops = R"(
formats:
  .word: {load: read, save: write}
ops:
  read: {inputs: {path: {type: path}}, outputs: {value: {type: array}}}
  write: {inputs: {path: {type: path}, value: {type: array}}}
  map: {inputs: {source: {type: path}, to: {type: path}, f: {type: function}}}
  crash: {}
  lie: {outputs: {n: {type: int}}}
)";

// A plugin with one of the libraries that are built for the tests.
void add_plugin(const support::Folder& folder, const std::string& name, const std::string& library,
                const std::string& rest = probe_ops) {
    folder.write(name + "/plugin.yaml", "kiln-plugin: 1\nname: " + name + "\nversion: 1.0\nlibrary: " + library + rest);
    const fs::path built =
        fs::read_symlink("/proc/self/exe").parent_path() / "../lib/for-tests/" / ("lib" + library + ".so");
    if (fs::exists(built)) fs::copy(built, folder.path / name);
}

bool mentions(const std::string& message, const std::string& part) { return message.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("a plugin in plain C gets checked inputs, and reports back") {
    const support::Folder folder;
    add_plugin(folder, "probe", "probe");
    std::string heard;
    bool goes_on = true;
    const kiln::Runtime runtime({.plugin_paths = {folder.path},
                                 .on_warning = [&](std::string_view text) { heard = text; },
                                 .on_progress = [&](std::string_view, double) { return goes_on; }});
    CHECK(runtime.call("probe.echo", {})["n"].as_int() == 3);
    CHECK(complaint([&] { runtime.call("probe.echo", {{"n", 0}}); }) == "'n' must be at least 1, not 0");
    CHECK(complaint([&] { runtime.call("probe.echo", {{"mode", "fasr"}}); }) ==
          "'mode' cannot be 'fasr'; did you mean 'fast'?");
    CHECK(complaint([&] { runtime.call("probe.echo", {{"mod", 1}}); }) ==
          "probe.echo has no input 'mod'; did you mean 'mode'?");
    CHECK(complaint([&] { runtime.call("probe.fail", {}); }) == "it failed");
    CHECK(heard == "probe.fail: about to fail");
    goes_on = false;
    CHECK(support::error_of([&] { runtime.call("probe.echo", {}); }).kind == KILN_ERROR_CANCELLED);
}

TEST_CASE("a broken plugin is named with its file, and the others go on") {
    const support::Folder folder;
    add_plugin(folder, "probe", "probe");
    add_plugin(folder, "stale", "stale");
    add_plugin(folder, "absent", "nothing");
    add_plugin(folder, "misspelt", "probe", "\nopps: {}\n");
    add_plugin(folder, "fewer", "probe", "\nops: {echo: {}}\n");
    add_plugin(folder, "more", "probe", "\nops: {echo: {}, fail: {}, fit: {}}\n");
    add_plugin(folder, "twin", "probe");
    folder.write("other/plugin.yaml", "kiln-plugin: 1\nname: twin\nversion: 1.0\n");
    add_plugin(folder, "garbled", "text");
    folder.write("garbled/libtext.so", "not a library");
    const kiln::Runtime runtime({.plugin_paths = {folder.path}});
    const auto [name, cause] = GENERATE(table<std::string, std::string>({
        {"stale", "libstale.so was built for ABI version 99"},
        {"absent", "libnothing.so is missing"},
        {"misspelt", "plugin.yaml:5:1: unknown key 'opps'; did you mean 'ops'?"},
        {"fewer", "libprobe.so has the op fewer.fail, and"},
        {"more", "plugin.yaml has the op more.fit, and"},
        {"twin", "other/plugin.yaml and"},
        {"garbled", "libtext.so"},
        {"prob", "did you mean 'probe'?"},
    }));
    const kiln::Error error = support::error_of([&, op = name + ".echo"] { runtime.call(op, {}); });
    CAPTURE(error.what());
    CHECK(error.kind == KILN_ERROR_PLUGIN);
    CHECK(mentions(error.what(), "'" + name + "'"));
    CHECK(mentions(error.what(), cause));
    CHECK(runtime.call("probe.echo", {{"n", 5}})["n"].as_int() == 5);
}

TEST_CASE("a plugin may be nothing but functions") {
    const support::Folder folder;
    folder.write("plugin.yaml", "kiln-plugin: 1\nname: units\nversion: 1.0\nfunctions: units.kiln\n");
    folder.write("units.kiln", "_metres = 1609\ndef miles(x):\n    return x * _metres\n");
    CHECK(kiln::Runtime({.plugin_paths = {folder.path}}).eval("units.miles(2)").as_int() == 3218);
}

TEST_CASE("a plugin's own functions can be called, but are not offered") {
    const support::Folder folder;
    folder.write("plugin.yaml", "kiln-plugin: 1\nname: units\nversion: 1.0\nfunctions: units.kiln\n");
    folder.write("units.kiln", "def _yards(x):\n    return x * 1760\ndef miles(x):\n    return x\n");
    const kiln::Runtime runtime({.plugin_paths = {folder.path}});
    CHECK(runtime.eval("units._yards(2)").as_int() == 3520);
    CHECK(complaint([&] { runtime.eval("units.yards(2)"); }).find("_yards") == std::string::npos);
    const std::vector<kiln::Value> listed = runtime.plugins().items()[0]["functions"].items();
    REQUIRE(listed.size() == 1);
    CHECK(listed[0].as_string() == "units.miles");
}

TEST_CASE("a plugin that throws or gives the wrong type is named with its file") {
    const support::Folder folder;
    add_plugin(folder, "tools", "tools", tools_ops);
    const kiln::Runtime runtime({.plugin_paths = {folder.path}});
    const std::string library = folder.path / "tools/libtools.so";
    CHECK(complaint([&] { runtime.call("tools.crash", {}); }) == "tools.crash, of " + library + ", failed: oops");
    CHECK(complaint([&] { runtime.call("tools.lie", {}); }) ==
          "tools.lie, of " + library + ", gave the wrong output: 'n' must be a number, not 'three'");
}

TEST_CASE("a plugin adds a file format") {
    const support::Folder folder;
    add_plugin(folder, "tools", "tools", tools_ops);
    const kiln::Runtime runtime({.plugin_paths = {folder.path}});
    runtime.save(folder.path / "a.word", 20);
    runtime.run(folder.write("p.yaml", "kiln: 1\nsteps: {a: {load: a.word}}\nsave: {b.word: a + 1}"),
                {.out = folder.path});
    CHECK(runtime.load(folder.path / "b.word").as_int() == 21);
}

TEST_CASE("a plugin works through a file in rows, and leaves nothing if it is cancelled", "[device]") {
    const support::Folder folder;
    add_plugin(folder, "tools", "tools", tools_ops);
    bool goes_on = false;
    const kiln::Runtime runtime({.plugin_paths = {folder.path}, .on_progress = [&](auto, auto) { return goes_on; }});
    kiln::save(folder.path / "in.npy", runtime.eval("arange(50).reshape(25, 2)"));
    const kiln::Fields inputs{{"source", (folder.path / "in.npy").string()},
                              {"to", (folder.path / "out.npy").string()},
                              {"f", "lambda x: sum(x, 1)"}};
    CHECK(support::error_of([&] { runtime.call("tools.map", inputs); }).kind == KILN_ERROR_CANCELLED);
    CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 2);
    goes_on = true;
    runtime.call("tools.map", inputs);
    CHECK(kiln::load(folder.path / "out.npy").to_string() == runtime.eval("arange(25) * 4 + 1").to_string());
}

TEST_CASE("rows come from a file in Fortran order, and again after a pass") {
    const support::Folder folder;
    const std::string header = "{'descr': '|i1', 'fortran_order': True, 'shape': (3, 2), }\n";
    const kiln::Rows rows = kiln::Rows::open(
        folder.write("f.npy", std::string("\x93NUMPY\1\0", 8) + char(header.size()) + '\0' + header + "\1\2\3\4\5\6"));
    CHECK(rows.row_count() == 3);
    CHECK(rows.read(2).to_vector<int>() == std::vector{1, 4, 2, 5});
    CHECK(rows.read(2).to_vector<int>() == std::vector{3, 6});
    CHECK(rows.read(2).is_none());
    rows.finish();
    CHECK(rows.read(1).to_vector<int>() == std::vector{1, 4});
}

TEST_CASE("a manifest's kernel is the tuned form of its def", "[device]") {
    const support::Folder folder;
    folder.write("f.kiln", "def one(x):\n    return 0 * x + 1\n\ndef two(x):\n    return 2 * one(x)\n");
    folder.write("kernels/one.cu", "__global__ void one(const float* x, float* y, long long n) { y[blockIdx.x] = 1; }");
    folder.write("plugin.yaml", R"(
kiln-plugin: 1
name: tuned
version: 1.0
functions: f.kiln
kernels:
  one: {arguments: {x: "float32[n]"}, results: {y: "float32[n]"}, cuda: {file: kernels/one.cu, grid: n, block: 1}}
)");
    const kiln::Runtime runtime({.plugin_paths = {folder.path}});
    const kiln::Function function = runtime.function("tuned.two(zeros(3, float32))");
    CHECK(function().to_string() == "[2. 2. 2.]");
    CHECK(mentions(function.with({.device = "cuda"}).explain({})["steps"].to_string(), "the raw kernel one"));
}
