// NumPy's .npy format, versions 1 to 3. Its header is a Python dict, which our own parser reads.

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <fstream>
#include <istream>
#include <unordered_map>

#include "expr/syntax/parser.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/mapping.hpp"
#include "runtime/files/npy.hpp"

namespace kiln::runtime {
namespace {

constexpr std::uintmax_t least_mapped_bytes = 16 << 20;
using Form = expr::Expression::Kind;
using boost::locale::conv::utf_to_utf;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t longest_header = 1 << 16, most_shared_texts = 1 << 16;
// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, expr::dtype_count> codes{"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                                                "u8", "f2", "",   "f4", "f8", "c8", "c16"};

void read_exactly(std::istream& in, void* to, std::size_t bytes) {
    if (!in.read(static_cast<char*>(to), std::streamsize(bytes)))
        fail(ErrorKind::File, "ends too soon; it may have been cut off");
}

NpyHeader parse_header(std::string text) {
    const auto damaged = [] { fail(ErrorKind::File, "has a damaged .npy header"); };
    std::shared_ptr<const expr::Program> program;
    try {
        program = expr::parse({"header", std::move(text)});
    } catch (const expr::Error&) {
        damaged();
    }
    if (program->result.kind != Form::Record || program->result.children.size() != 3) damaged();
    NpyHeader header;
    for (const expr::Expression& field : program->result.children) {
        const expr::Expression& value = field.children[0];
        if (field.text == "descr") {
            if (value.kind != Form::String)
                fail(ErrorKind::File, "holds a structured array; save its fields as arrays of their own");
            header.type = value.text;
        } else if (field.text == "fortran_order" && value.kind == Form::Number) {
            header.fortran_order = value.number.integer != 0;
        } else if (field.text == "shape" && value.kind == Form::Tuple) {
            for (const expr::Expression& extent : value.children) {
                if (extent.kind != Form::Number || extent.dtype != DType::I64) damaged();
                header.shape.push_back(extent.number.integer);
            }
        } else {
            damaged();
        }
    }
    if (header.type.size() < 2) damaged();
    expr::check_shape(header.shape);
    return header;
}

void require_bytes(const NpyHeader& header, std::size_t width) {
    const std::uintmax_t left = header.bytes_left;
    const double needed = double(expr::element_count(header.shape)) * double(width);
    if (needed > double(left))
        fail(ErrorKind::File, "needs {:.0f} bytes for its shape {} but has {}; it may have been cut off", needed,
             expr::describe(header.shape), left);
}

std::string read_bytes(std::istream& in, std::size_t length) {
    std::string bytes(length, 0);
    read_exactly(in, bytes.data(), length);
    return utf_to_utf<char>(bytes.c_str());
}

std::string read_letters(std::istream& in, const NpyHeader& header, std::size_t length) {
    std::u32string letters(length, 0);
    header.read_elements(in, letters.data(), 4 * length, 4);
    letters.erase(letters.find_last_not_of(U'\0') + 1);
    return utf_to_utf<char>(letters);
}

Value read_strings(std::istream& in, const NpyHeader& header) {
    std::uint32_t length = 0;
    std::from_chars(&header.type[2], std::to_address(header.type.end()), length);
    if (header.shape.size() > 1) fail(ErrorKind::File, "holds a table of text; kiln reads one text, or one column");
    const std::size_t width = header.type[1] == 'U' ? 4 : 1;
    require_bytes(header, std::max<std::size_t>(width * length, !header.shape.empty()));
    Values texts;
    // A value takes far more room than a short text, and labels recur.
    std::unordered_map<std::string_view, Value> known;
    for (std::int64_t i = 0; i < expr::element_count(header.shape); ++i) {
        std::string text = width == 1 ? read_bytes(in, length) : read_letters(in, header, length);
        const auto found = known.find(text);
        texts.push_back(found != known.end() ? found->second : make_string(std::move(text)));
        if (found == known.end() && known.size() < most_shared_texts) known.emplace(texts.back()->text, texts.back());
    }
    return header.shape.empty() ? texts[0] : make_container(KILN_KIND_TEXTS, std::move(texts));
}

void write_header(std::ostream& out, std::string_view type, const Shape& shape, int block = 64) {
    std::string text =
        fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': {}, }}", type, expr::describe(shape));
    const std::size_t lead = magic.size() + 4;
    text.resize(expr::round_up(std::int64_t(lead + text.size() + 1), block) - lead - 1, ' ');
    text += '\n';
    out << magic << '\1' << '\0' << char(text.size() % 256) << char(text.size() / 256) << text;
}

void write_strings(std::ostream& out, const Values& texts, const Shape& shape) {
    std::vector<std::u32string> wide;
    std::size_t length = 1;
    for (const Value& text : texts)
        length = std::max(length, wide.emplace_back(utf_to_utf<char32_t>(text->text)).size());
    write_header(out, fmt::format("U{}", length), shape);
    for (std::u32string& letters : wide) {
        letters.resize(length);
        out.write(reinterpret_cast<const char*>(letters.data()), std::streamsize(4 * length));
    }
}

}  // namespace

void NpyHeader::read_elements(std::istream& in, void* to, std::size_t bytes, std::size_t word) const {
    read_exactly(in, to, bytes);
    if (type[0] != '>') return;
    for (char* at = static_cast<char*>(to); at < static_cast<char*>(to) + bytes; at += word)
        std::reverse(at, at + word);
}

DType NpyHeader::dtype() const {
    if (type[1] == 'O') fail(ErrorKind::File, "holds pickled Python objects, which kiln does not load");
    const auto* code = std::ranges::find(codes, std::string_view(type).substr(1));
    if (code == codes.end()) fail(ErrorKind::File, "has the dtype '{}', which kiln does not have", type);
    require_bytes(*this, size_of(DType(code - codes.begin())));
    return DType(code - codes.begin());
}

NpyHeader read_npy_header(std::istream& in, std::uintmax_t bytes) {
    std::string lead(magic.size() + 2, '\0');
    in.read(lead.data(), std::ssize(lead));
    if (!lead.starts_with(magic))
        fail(ErrorKind::File, "{}",
             bytes == 0               ? "is empty"
             : lead.starts_with("PK") ? "is a zip archive; name it .npz"
                                      : "is not a .npy file");
    const int version = static_cast<unsigned char>(lead[magic.size()]);
    if (version < 1 || version > 3) fail(ErrorKind::File, "is .npy version {}, and kiln reads 1 to 3", version);
    std::uint32_t header_bytes = 0;
    const std::size_t length_bytes = version == 1 ? 2 : 4;
    read_exactly(in, &header_bytes, length_bytes);
    if (header_bytes > longest_header) fail(ErrorKind::File, "has a damaged .npy header");
    std::string text(header_bytes, '\0');
    read_exactly(in, text.data(), text.size());
    NpyHeader header = parse_header(std::move(text));
    header.bytes_left = bytes - lead.size() - length_bytes - header_bytes;
    return header;
}

Value read_npy(std::istream& in, std::uintmax_t bytes) {
    const NpyHeader header = read_npy_header(in, bytes);
    if (header.is_text()) return read_strings(in, header);
    const Tensor tensor = Tensor::empty(host_device(), header.dtype(), header.shape);
    header.read_elements(in, tensor.data, tensor.bytes(), size_of(real_of(tensor.dtype)));
    return make_tensor(header.fortran_order ? tensor.in_fortran_order() : tensor);
}

Value load_npy(const fs::path& path, const Value& options) {
    std::ifstream in = open_to_read(path);
    const std::uintmax_t bytes = fs::file_size(path);
    if (const Value map = find_field(options, "map"); map && as_float(map) != 0 && bytes >= least_mapped_bytes) {
        const NpyHeader header = read_npy_header(in, bytes);
        if (header.type[0] != '>' && !header.is_text() && (bytes - header.bytes_left) % 16 == 0) {
            Tensor tensor{&host_device(), header.dtype(), nullptr,
                          std::make_shared<const Geometry>(Geometry{header.shape, expr::dense_strides(header.shape)}),
                          map_file(path)};
            tensor.data = static_cast<char*>(tensor.owner.get()) + (bytes - header.bytes_left);
            return make_tensor(header.fortran_order ? tensor.in_fortran_order() : tensor);
        }
        in.seekg(0);
    }
    return read_npy(in, bytes);
}

// float32 holds every bfloat16 exactly.
void write_npy_header(std::ostream& out, DType dtype, const Shape& shape, int block) {
    write_header(out, codes.at(std::size_t(dtype == DType::BF16 ? DType::F32 : dtype)), shape, block);
}

void write_npy_elements(std::ostream& out, const Tensor& tensor) {
    const Tensor dense = tensor.dense_on_host();
    if (dense.dtype != DType::BF16) out.write(static_cast<const char*>(dense.data), std::streamsize(dense.bytes()));
    for (std::int64_t i = 0; dense.dtype == DType::BF16 && i < dense.size(); ++i) {
        const auto widened = float(dense.element(i).real);
        out.write(reinterpret_cast<const char*>(&widened), sizeof widened);
    }
}

void write_npy(std::ostream& out, const Value& value) {
    if (kind_of(value) == KILN_KIND_STRING) return write_strings(out, {value}, {});
    if (kind_of(value) == KILN_KIND_TEXTS) return write_strings(out, value->items, {std::ssize(value->items)});
    if (kind_of(value) != KILN_KIND_TENSOR && !is_number(value))
        fail(ErrorKind::Type, "holds one array, not {}; use .npz", describe(value));
    const Tensor tensor = to_tensor(value);
    write_npy_header(out, tensor.dtype, tensor.shape());
    write_npy_elements(out, tensor);
}

}  // namespace kiln::runtime
