// safetensors: the length of a JSON header, the header, and then the arrays back to back.

#include <nlohmann/json.hpp>

#include "arrays.hpp"
#include "files.hpp"

namespace formats {
namespace {

using Json = nlohmann::json;

constexpr int length_bytes = 8;
constexpr std::uint64_t most_header_bytes = 100'000'000;
constexpr const char* metadata_key = "__metadata__";
constexpr std::pair<const char*, DType> dtype_codes[] = {
    {"BOOL", kiln::boolean}, {"I8", kiln::int8},      {"I16", kiln::int16},     {"I32", kiln::int32},
    {"I64", kiln::int64},    {"U8", kiln::uint8},     {"U16", kiln::uint16},    {"U32", kiln::uint32},
    {"U64", kiln::uint64},   {"F16", kiln::float16},  {"BF16", kiln::bfloat16}, {"F32", kiln::float32},
    {"F64", kiln::float64},  {"C64", kiln::complex64}};

// What the header says of one array. Offsets count from the header's end.
struct Placement {
    std::string name, code;
    Shape shape;
    std::int64_t begin, end;
};

Json parse_header(const std::string& text) {
    try {
        Json header = Json::parse(text);
        if (!header.is_object()) refuse_file("its header, at offset ", length_bytes, ", is not a JSON object");
        return header;
    } catch (const Json::parse_error& error) {
        refuse_file("its header is not valid JSON at offset ", length_bytes + error.byte - 1);
    } catch (const Json::out_of_range&) {
        refuse_file("its header has a number that is too large");
    }
}

Placement read_placement(const std::string& name, const Json& entry) {
    const auto is_counts = [&](const char* key) {
        return entry.contains(key) && entry[key].is_array() &&
               std::all_of(entry[key].begin(), entry[key].end(), std::mem_fn(&Json::is_number_unsigned));
    };
    if (!is_counts("shape") || !is_counts("data_offsets") || entry["data_offsets"].size() != 2 ||
        !entry.contains("dtype") || !entry["dtype"].is_string())
        refuse_file("in its header, '", name, "' needs a dtype, a shape and two data_offsets");
    return {name, entry["dtype"], entry["shape"], entry["data_offsets"][0], entry["data_offsets"][1]};
}

// In the file's order. As none may overlap, together they need no more memory than the file has bytes.
std::vector<Placement> read_placements(const Json& header, const InputFile& file, std::uint64_t start) {
    std::vector<Placement> all;
    for (const auto& item : header.items())
        if (item.key() != metadata_key) all.push_back(read_placement(item.key(), item.value()));
    std::ranges::stable_sort(all, {}, [](const Placement& one) { return std::pair(one.begin, one.end); });
    std::int64_t reached = 0;
    for (const Placement& one : all) {
        if (one.begin != reached || one.end < one.begin)
            refuse_file("'", one.name, "' has data_offsets ", one.begin, " and ", one.end, ", but should start at ",
                        reached);
        file.require_range(start + one.begin, one.end - one.begin);
        reached = one.end;
    }
    return all;
}

Tensor read_placed(InputFile& file, std::uint64_t start, const Placement& one) {
    const auto* known = std::ranges::find(dtype_codes, one.code, &std::pair<const char*, DType>::first);
    if (known == std::end(dtype_codes)) refuse_file("'", one.name, "' has the dtype ", one.code, ", which kiln lacks");
    const std::uint64_t bytes = bytes_of(one.shape, element_bytes(known->second));
    if (bytes != std::uint64_t(one.end - one.begin))
        refuse_file("'", one.name, "' needs ", bytes, " bytes for shape ", one.shape, ", but has ", one.end - one.begin,
                    " at offset ", start + one.begin);
    Tensor array = new_array(known->second, one.shape);
    file.read(start + one.begin, array.data(), bytes);
    normalize_bools(array);
    return array;
}

Value read_metadata(const Json& metadata) {
    if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), std::mem_fn(&Json::is_string)))
        refuse_file("in its header, ", metadata_key, " must map names to text");
    Fields notes;
    for (const auto& item : metadata.items()) notes.emplace_back(item.key(), item.value().get<std::string>());
    return kiln::record(notes);
}

using NamedArrays = std::vector<std::pair<std::string, Tensor>>;

void flatten(const Job& job, const Value& record, const std::string& prefix, NamedArrays& arrays) {
    for (const auto& [own, value] : record.fields()) {
        const std::string name = prefix + own;
        if (name == metadata_key) continue;
        if (value.kind() == KILN_KIND_RECORD)
            flatten(job, value, name + ".", arrays);
        else
            arrays.emplace_back(name, as_array(job, value, "'" + name + "'"));
    }
}

std::string header_for(const NamedArrays& arrays, const Value& metadata) {
    Json header = Json::object();
    require(metadata.is_none() || metadata.kind() == KILN_KIND_RECORD, metadata_key, " must be a record of text");
    for (const auto& [name, note] : metadata.fields()) header[metadata_key][name] = note.as_string();
    std::uint64_t reached = 0;
    for (const auto& [name, array] : arrays) {
        const auto* known = std::ranges::find(dtype_codes, array.dtype(), &std::pair<const char*, DType>::second);
        require(known != std::end(dtype_codes), "'", name, "' is complex128, and safetensors has only complex64");
        require(!header.contains(name), "two arrays would be named '", name, "'");
        const std::uint64_t begin = std::exchange(reached, reached + bytes_of(array));
        header[name] = {{"dtype", known->first}, {"shape", array.shape()}, {"data_offsets", {begin, reached}}};
    }
    std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
    text.append(-text.size() % length_bytes, ' ');
    return text;
}

}  // namespace

Value load_safetensors(const Job& job) {
    InputFile file(job);
    const std::uint64_t length = file.read_number(0, length_bytes), start = length_bytes + length;
    if (length > most_header_bytes)
        refuse_file("is not safetensors: at offset 0 it claims a header of ", length, " bytes");
    const Json header = parse_header(file.read(length_bytes, length));
    const std::vector<Placement> all = read_placements(header, file, start);
    if (job.has("tensor")) {
        const std::string name = job.input("tensor").as_string();
        const auto found = std::ranges::find(all, name, &Placement::name);
        if (found == all.end()) refuse_file("has no tensor '", name, "'");
        return read_placed(file, start, *found);
    }
    Fields fields;
    for (const Placement& one : all) fields.emplace_back(one.name, read_placed(file, start, one));
    if (header.contains(metadata_key) && !header[metadata_key].is_null())
        fields.emplace_back(metadata_key, read_metadata(header[metadata_key]));
    return kiln::record(fields);
}

void save_safetensors(const Job& job) {
    NamedArrays arrays;
    flatten(job, job.input("value"), "", arrays);
    // With the widest first, every array is aligned for a reader that maps the file.
    std::ranges::stable_sort(arrays, std::greater{}, [](const auto& one) { return element_bytes(one.second.dtype()); });
    const std::string header = header_for(arrays, job.input("value").get(metadata_key));
    const std::uint64_t length = header.size();
    OutputFile file(job);
    file.write(&length, length_bytes);
    file.write(header);
    for (const auto& [name, array] : arrays) file.write(on_host(array, array.dtype()).data(), bytes_of(array));
    file.close();
}

}  // namespace formats
