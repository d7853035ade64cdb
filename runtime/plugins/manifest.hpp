#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "runtime/calls/names.hpp"
#include "runtime/files/files.hpp"

namespace kiln::runtime {

// An input or an output of an op.
struct Port {
    enum class Type : std::uint8_t { Array, Int, Float, Bool, Word, Function, Record, List, Map, Path, Any };

    std::string name;
    Type type;
    std::string help = {};
    bool optional = false;
    Value fallback = {};
    std::optional<double> least = {}, most = {};
    // The words that a word may be, or that another type takes besides.
    std::vector<std::string> choices = {};
    // Whether it takes lists and records of its type, as well as one.
    bool several = false;
    // Whether it is the path of a file that the op writes.
    bool written = false;

    bool is_required() const { return !optional && !fallback; }
    bool is_choice(const std::string& word) const { return std::ranges::count(choices, word) > 0; }
    // The value in the form that the op receives, or an error that says why it does not fit. A function stays as text.
    Value accept(const Value& value) const;
    [[noreturn]] void refuse_word(const std::string& word) const;
    // Refuses a formula that is an unknown name and nearly one of the choices.
    void refuse_near_miss(const std::string& text, const Vocabulary& vocabulary) const;
};

struct Signature {
    std::string name;
    std::string summary;
    std::vector<Port> inputs, outputs;
    bool has_checkpoints = false;

    // Refuses an unknown name.
    const Port& input(const std::string& name) const;
};

struct Manifest {
    // Reads and checks a plugin.yaml.
    explicit Manifest(const fs::path& path);
    Fields describe() const;
    // Refuses a library whose ops, a list that ends with null, are not the manifest's.
    void require_ops(const char* const* offered) const;

    fs::path file;
    std::string name, version, summary;
    // Empty for a plugin that has only functions.
    fs::path library;
    // By their full names.
    std::map<std::string, Value> functions;
    // The full name of an op, by the extension and whether the op saves.
    std::map<std::pair<std::string, bool>, std::string> formats;
    std::vector<Signature> ops;
};

}  // namespace kiln::runtime
