// A libFuzzer target for each of kiln's parsers; KILN_FUZZ_PARSER picks one. Any input may be refused, but none may
// crash, leak, hang or give an internal error.

#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <kiln/kiln.hpp>
#include <list>
#include <map>

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Two deep, so that even ".." is inside it.
struct Folder {
    Folder() { fs::create_directories(root / "work"); }
    Folder(const Folder&) = delete;
    ~Folder() { fs::remove_all(root); }

    fs::path root = fs::temp_directory_path() / ("kiln-fuzz-" + std::to_string(getpid()));
};

fs::path place(const std::string& name) {
    static const Folder folder;
    return folder.root / "work" / name;
}

fs::path written(const std::string& name, std::string_view bytes) {
    fs::remove(place(name));
    std::ofstream(place(name), std::ios::binary) << bytes;
    return place(name);
}

kiln::Runtime new_runtime(std::vector<std::string> plugin_paths = {}) {
    return kiln::Runtime({.device = "interpreter", .plugin_paths = std::move(plugin_paths), .on_warning = [](auto) {}});
}

const kiln::Runtime& host() {
    static const kiln::Runtime runtime = new_runtime();
    return runtime;
}

// The text up to the next `mark`, which is taken off `rest` with it.
std::string_view take(std::string_view& rest, char mark) {
    const std::string_view part = rest.substr(0, rest.find(mark));
    rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    return part;
}

// With no slash, plain or escaped, YAML can name only files in its own folder.
std::string confined(std::string_view input) {
    std::string text(input);
    std::ranges::replace(text, '/', '%');
    for (std::size_t at = 1; at < text.size(); ++at)
        if (text[at - 1] == '\\' && (text[at] == 'x' || text[at] == 'u' || text[at] == 'U')) text[at] = 't';
    return text;
}

void write_neighbours() {
    written("defs.kiln", "def twice(x):\n    return 2 * x\n");
    written("table.csv", "a,b\n1,2\n");
}

void show(const kiln::Value& value) {
    value.to_string();
    value.to_json();
}

void fuzz_formula(std::string_view input) {
    static const kiln::Fields arrays{{"x", host().eval("linspace(-1, 1, 40)")},
                                     {"m", host().eval("float32(arange(12).reshape(3, 4))")},
                                     {"i", host().eval("array([2, 0, 1])")},
                                     {"n", 3},
                                     {"r", kiln::record({{"a", 0.5}, {"names", kiln::texts({"u", "v"})}})}};
    const kiln::Runtime scope = host().scope({.max_bytes = 1 << 24, .timeout = 2s});
    const kiln::Function function = scope.function(input);
    kiln::Arguments arguments;
    for (const std::string& name : function.parameters()) {
        const auto found = std::ranges::find(arrays, name, &kiln::Fields::value_type::first);
        arguments.named.emplace_back(name, (found == arrays.end() ? arrays[0] : *found).second);
    }
    function.explain(arguments);
    // A build without CUDA still plans for a GPU.
    function.with({.device = "cuda"}).explain(arguments);
}

void fuzz_npy(std::string_view input) {
    const fs::path path = written("array.npy", input);
    show(kiln::load(path));
    const kiln::Rows rows = kiln::Rows::open(path);
    for (int batch = 0; batch < 4; ++batch) show(rows.read(2));
}

// A first line such as "?skip=1&decimal=," gives the options.
void fuzz_csv(std::string_view input) {
    kiln::Fields options;
    for (std::string_view line = input.starts_with('?') ? take(input, '\n').substr(1) : ""; !line.empty();) {
        std::string_view option = take(line, '&');
        const std::string name(take(option, '=')), text(option);
        options.emplace_back(name, name == "skip" || name == "header" ? kiln::Value(std::ssize(text)) : text);
    }
    const kiln::Value table = host().load(written("table.csv", input), options);
    show(table);
    kiln::save(place("saved.csv"), table);
}

void fuzz_pipeline(std::string_view input) {
    write_neighbours();
    host().check_pipeline(written("pipeline.yaml", confined(input)), {.out = place("out")});
}

// Listing plugins loads none of their libraries.
void fuzz_manifest(std::string_view input) {
    write_neighbours();
    written("libkiln_absent.so", "");
    show(new_runtime({written("plugin.yaml", confined(input)).parent_path()}).plugins());
}

std::string as_npy(std::string_view type, std::string_view shape, std::string_view elements) {
    const std::string header =
        "{'descr': '" + std::string(type) + "', 'fortran_order': False, 'shape': (" + std::string(shape) + ")}";
    return std::string("\x93NUMPY\1\0", 8) + char(header.size()) + char(header.size() >> 8) + header +
           std::string(elements);
}

// Checksums would stop nearly every mutation of an archive, so one is made from the input. Each line is a member:
// NAME=TEXT, or NAME:DTYPE:SHAPE=ELEMENTS with a byte for each digit.
fs::path archive_of(std::string_view input) {
    std::list<std::string> members;
    zip_t* archive = zip_open(place("record.npz").c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    while (!input.empty()) {
        std::string_view line = take(input, '\n'), label = take(line, '=');
        const std::string name = std::string(take(label, ':')) + ".npy", type(take(label, ':'));
        std::string elements(line);
        for (char& byte : elements) byte = char(byte - '0');
        const std::string& bytes = members.emplace_back(
            type.empty() ? as_npy("|S" + std::to_string(line.size()), "", line) : as_npy(type, label, elements));
        zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
        const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_OVERWRITE);
        index < 0 ? zip_source_free(source) : void(zip_set_file_compression(archive, index, ZIP_CM_STORE, 0));
    }
    if (zip_close(archive) != 0) zip_discard(archive);
    return place("record.npz");
}

void fuzz_record(std::string_view input) {
    const kiln::Value record = kiln::load(input.starts_with("PK") ? written("record.npz", input) : archive_of(input));
    show(record);
    kiln::save(place("saved.npz"), record);
}

auto chosen_parser() {
    const std::map<std::string, void (*)(std::string_view)> parsers{
        {"formula", fuzz_formula},   {"npy", fuzz_npy},           {"csv", fuzz_csv},
        {"pipeline", fuzz_pipeline}, {"manifest", fuzz_manifest}, {"record", fuzz_record}};
    const char* name = std::getenv("KILN_FUZZ_PARSER");
    if (name && parsers.contains(name)) return parsers.at(name);
    std::cerr << "set KILN_FUZZ_PARSER to formula, npy, csv, pipeline, manifest or record\n";
    std::_Exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    static const auto fuzz = chosen_parser();
    try {
        fuzz({bytes, size});
    } catch (const kiln::Error& error) {
        if (error.kind == KILN_ERROR_INTERNAL) throw;
    }
    return 0;
}
