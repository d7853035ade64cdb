// Any value as an ordinary .npz. Arrays, numbers and text are members named by their path, such as "model/weights".
// One more member holds JSON that says how they fit together; docs/files.md has the format.

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <set>

#include "expr/limits.hpp"
#include "expr/syntax/parser.hpp"
#include "runtime/calls/engine.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/archive.hpp"
#include "runtime/files/scipy.hpp"

namespace kiln::runtime {
namespace {

constexpr std::string_view outline_member = "__kiln__";
constexpr int format_version = 1;
// In the order of kiln_kind.
constexpr std::array<std::string_view, 11> kind_names{"none", "bool",  "int",  "float",  "string",  "array",
                                                      "csr",  "texts", "list", "record", "function"};

constexpr std::size_t most_outline_bytes = 32 << 20, most_function_bytes = 2 << 20;

struct Members {
    Fields fields;
    std::set<std::string> names{std::string(outline_member)};
    std::set<std::string_view> sources;
    std::size_t source_bytes = 0;
};

[[noreturn]] void refuse_outline() { fail(ErrorKind::File, "has a damaged member '{}'", outline_member); }

void check_sources(std::size_t bytes) {
    if (bytes > most_function_bytes) fail(ErrorKind::Limit, "has functions whose text is past the limit of 2 MiB");
}

// Bounds the parser's work. It reads YAML, so all but plain JSON is kept from it: aliases above all.
void check_outline(std::string_view json) {
    if (json.size() > most_outline_bytes) fail(ErrorKind::Limit, "has an outline that is past the limit of 32 MiB");
    std::size_t items = 0, marks = 0;
    int depth = 0;
    for (std::size_t at = 0; at < json.size(); ++at) {
        const char mark = json[at];
        if (mark == '"') {
            for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\';
        } else if (std::string_view("{}[]:, \t\r\n0123456789").find(mark) == std::string_view::npos) {
            refuse_outline();
        }
        depth += (mark == '{' || mark == '[') - (mark == '}' || mark == ']');
        items += mark == '{';
        marks += mark == ',' || mark == ':' || mark == '[';
        if (depth > 2 * expr::max_nesting + 1 || items > expr::max_nodes || marks > 8 * expr::max_nodes)
            fail(ErrorKind::Limit, "is past the limit of nesting 200 deep or of 200,000 items");
    }
}

std::string outline_of(const Value& value, const std::string& path, Members& members) {
    const kiln_kind kind = kind_of(value);
    if (kind > KILN_KIND_FUNCTION) fail(ErrorKind::Type, "cannot hold {}", describe(value));
    std::string json = fmt::format(R"("kind": "{}")", kind_names.at(kind));
    if (kind == KILN_KIND_NONE) return json;
    if (kind <= KILN_KIND_TENSOR || kind == KILN_KIND_TEXTS) {
        std::string name = path.empty() ? "arr_0" : path;
        while (!members.names.insert(name).second) name += '_';
        members.fields.emplace_back(name, value);
        if (kind == KILN_KIND_TENSOR && value->tensor.dtype == DType::BF16) json += R"(, "dtype": "bfloat16")";
        return json + R"(, "member": )" + json_string(name);
    }
    if (kind == KILN_KIND_FUNCTION && value->formula->program->source->text.empty())
        fail(ErrorKind::Type, "cannot hold the raw kernel {}, which has no definition", value->text);
    if (kind == KILN_KIND_FUNCTION) {
        const std::string& source = value->formula->program->source->text;
        if (members.sources.insert(source).second) check_sources(members.source_bytes += source.size());
        json += fmt::format(R"(, "source": {}, "entry": {})", json_string(source), json_string(value->text));
    }
    std::vector<std::string> items;
    for (std::size_t i = 0; i < value->items.size(); ++i) {
        const std::string name = kind == KILN_KIND_LIST ? fmt::format("arr_{}", i) : value->names[i];
        items.push_back(fmt::format(R"({{"name": {}, {}}})", json_string(name),
                                    outline_of(value->items[i], path.empty() ? name : path + "/" + name, members)));
    }
    return json + R"(, "items": [)" + expr::join(items) + "]";
}

Value as_bfloat16(const Value& stored) {
    const Tensor wide = as_tensor(stored).dense_on_host();
    Tensor narrow = Tensor::empty(host_device(), DType::BF16, wide.shape());
    for (std::int64_t i = 0; i < wide.size(); ++i)
        expr::store(DType::BF16, wide.element(i), static_cast<std::uint16_t*>(narrow.data) + i);
    return make_tensor(std::move(narrow));
}

// What an outline is filled in from.
struct Parts {
    Value take_member(const std::string& name) {
        const auto found = members.extract(name);
        if (!found) fail(ErrorKind::File, "has lost its member '{}'", name);
        return found.mapped();
    }

    std::shared_ptr<const Formula> formula(const std::string& source) {
        std::shared_ptr<const Formula>& known = formulas[source];
        if (known) return known;
        check_sources(source_bytes += source.size());
        return known = parse_formula({"a function in " + file, source});
    }

    std::string file;
    std::map<std::string, Value> members;
    std::map<std::string, std::shared_ptr<const Formula>> formulas = {};
    std::size_t source_bytes = 0;
};

Value rebuild(const YAML::Node& outline, Parts& parts) {
    const auto kind = kiln_kind(std::ranges::find(kind_names, outline["kind"].as<std::string>()) - kind_names.begin());
    if (kind > KILN_KIND_FUNCTION)
        fail(ErrorKind::File, "holds a '{}', which this version of kiln does not know",
             outline["kind"].as<std::string>());
    if (kind == KILN_KIND_NONE) return nullptr;
    if (kind <= KILN_KIND_TENSOR || kind == KILN_KIND_TEXTS) {
        Value member = parts.take_member(outline["member"].as<std::string>());
        if (kind == KILN_KIND_BOOL) return make_bool(as_int(member) != 0);
        if (kind == KILN_KIND_INT) return make_int(as_int(member));
        if (kind == KILN_KIND_FLOAT) return make_float(as_float(member));
        return outline["dtype"] ? as_bfloat16(member) : member;
    }
    Fields fields;
    for (const YAML::Node& item : outline["items"])
        fields.emplace_back(item["name"].as<std::string>(), rebuild(item, parts));
    if (kind == KILN_KIND_FUNCTION)
        return make_function(parts.formula(outline["source"].as<std::string>()), outline["entry"].as<std::string>(),
                             std::move(fields));
    Value record = make_record(std::move(fields));
    return kind == KILN_KIND_RECORD ? record : make_container(kind, record->items);
}

}  // namespace

Value read_npz(const fs::path& path) {
    Value members = make_record(read_arrays(path));
    const Value outline = find_field(members, outline_member);
    if (!outline) return is_scipy_matrix(members) ? from_scipy(members) : members;
    check_outline(as_string(outline));
    try {
        const YAML::Node root = YAML::Load(as_string(outline));
        if (const int version = root["version"].as<int>(); version != format_version)
            fail(ErrorKind::File, "has format version {}, and this kiln reads version {}; use a newer kiln", version,
                 format_version);
        const Fields fields = fields_of(members);
        Parts parts{path.string(), {fields.begin(), fields.end()}};
        return rebuild(root, parts);
    } catch (const YAML::Exception&) {
        refuse_outline();
    }
}

void write_npz(const fs::path& path, const Value& value) {
    if (kind_of(value) == KILN_KIND_CSR) return write_arrays(path, to_scipy(value));
    Members members;
    std::string outline = fmt::format(R"({{"version": {}, {}}})", format_version, outline_of(value, "", members));
    // What could not be loaded is not saved.
    check_outline(outline);
    members.fields.emplace_back(outline_member, make_string(std::move(outline)));
    write_arrays(path, members.fields);
}

}  // namespace kiln::runtime
