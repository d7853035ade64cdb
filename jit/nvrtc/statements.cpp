#include "jit/nvrtc/statements.hpp"

#include <algorithm>
#include <bit>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <map>

#include "expr/error.hpp"
#include "jit/compiler.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {
namespace {

bool is_pointer(std::string_view type) { return type.find('*') != std::string_view::npos; }

std::string register_of(const std::string& name) { return "%kiln_" + name; }

// 0 if no register holds it.
int bytes_of(std::string_view type) {
    static const std::map<std::string_view, int> known{{"bool", 1}, {"i8", 1},  {"u8", 1},  {"i16", 2}, {"u16", 2},
                                                       {"idx", 4},  {"i32", 4}, {"u32", 4}, {"f32", 4}, {"i64", 8},
                                                       {"u64", 8},  {"f64", 8}, {"c64", 8}};
    const auto found = known.find(type);
    return is_pointer(type) ? 8 : found == known.end() ? 0 : found->second;
}

struct Number {
    std::string type, bits;
    std::size_t length;
};

// A real number, or a whole one that is a call's last argument. Others may have to be constant.
std::optional<Number> number_at_start(std::string_view code) {
    const char *const first = code.data(), *const last = first + code.size();
    std::int32_t whole = 0;
    float single = 0;
    double real = 0;
    const auto [after_whole, overflow] = std::from_chars(first, last, whole);
    const char* const after = std::from_chars(first, last, real).ptr;
    const auto length = std::size_t(after - first);
    if (after == after_whole && (overflow != std::errc() || !code.substr(length).starts_with(')'))) return std::nullopt;
    if (after == after_whole) return Number{"i32", std::to_string(whole), length};
    if (!code.substr(length).starts_with('F'))
        return Number{"f64", fmt::format("{:#x}", std::bit_cast<std::uint64_t>(real)), length};
    std::from_chars(first, last, single);
    return Number{"f32", fmt::format("{:#x}", std::bit_cast<std::uint32_t>(single)), length + 1};
}

class Reader {
public:
    explicit Reader(StraightKernel& kernel) : kernel_(kernel) {}

    bool read_parameter(std::string_view declaration) {
        const std::size_t space = declaration.rfind(' ');
        const std::string type(declaration.substr(0, space)), name(declaration.substr(space + 1));
        kernel_.parameters.push_back({name, bytes_of(type)});
        // A piece that only reads an array must not conclude that no other writes it.
        types_[name] = type.starts_with("const ") ? type : boost::erase_first_copy(type, " __restrict__");
        if (!is_pointer(type))
            kernel_.statements.push_back(
                {fmt::format("({} a) {{ give(a); }}", type), {name}, {}, Variable{register_of(name), bytes_of(type)}});
        return bytes_of(type) > 0;
    }

    bool read_line(std::string_view line) {
        if (!line.ends_with(';')) return false;
        line.remove_suffix(1);
        if (line.starts_with("if (")) return add(line, "", "");
        if (line.starts_with("const ")) line = line.substr(line.find(' ') + 1);
        const std::size_t space = line.find(' '), equals = line.find(" = ");
        if (equals == std::string_view::npos || space == equals || bytes_of(line.substr(0, space)) == 0) return false;
        return add(line.substr(equals + 3), std::string(line.substr(0, space)),
                   std::string(line.substr(space + 1, equals - space - 1)));
    }

private:
    bool add(std::string_view code, const std::string& type, const std::string& name) {
        Statement& statement = kernel_.statements.emplace_back();
        std::vector<std::string> parameters;
        std::string body;
        const auto take = [&](const std::string& its_type, const std::string& given) {
            body += fmt::format("(operand<{}, {}>())", its_type, statement.operands.size());
            statement.operands.push_back(given);
        };
        for (std::size_t length = 0; !code.empty(); code.remove_prefix(length)) {
            length = std::max<std::size_t>(std::ranges::find_if_not(code, is_word_character) - code.begin(), 1);
            const std::string word(code.substr(0, length));
            const auto known = types_.find(word);
            if (const auto number = std::isdigit(word[0]) ? number_at_start(code) : std::nullopt) {
                take(number->type, number->bits);
                length = number->length;
            } else if (known == types_.end()) {
                body += word == "return" ? "end_thread()" : word;
            } else if (is_pointer(known->second)) {
                body += fmt::format("a{}", parameters.size());
                parameters.push_back(fmt::format("{} a{}", known->second, parameters.size()));
                statement.parameters.push_back(word);
            } else {
                take(known->second, register_of(word));
            }
        }
        if (!name.empty()) {
            body = fmt::format("give<{}>({})", type, body);
            statement.result = Variable{register_of(name), bytes_of(type)};
            types_[name] = type;
        }
        statement.piece = fmt::format("({}) {{ {}; }}", expr::join(parameters), body);
        return !is_pointer(type);
    }

    StraightKernel& kernel_;
    std::map<std::string, std::string> types_;
};

}  // namespace

std::optional<StraightKernel> read_straight_kernel(const std::string& source) {
    const std::size_t mark = source.find(stitching_mark), start = source.rfind("extern \"C\" __global__");
    if (is_raw_kernel(source) || mark == std::string::npos) return std::nullopt;
    StraightKernel kernel{source.substr(0, mark), source.substr(0, start), 0, {}, {}};
    kernel.block = std::stoi(source.substr(source.find_first_of("0123456789", source.find("block = ")), 4));
    const std::size_t open = source.find('(', source.find(" kernel(", start)), close = source.find(") {\n", open);
    const std::size_t body = source.find('\n', close) + 1, end = source.find("\n}", body);
    std::vector<std::string> parameters, lines;
    boost::split(parameters, source.substr(open + 1, close - open - 1), boost::is_any_of(","));
    boost::split(lines, source.substr(body, end - body), boost::is_any_of("\n"));
    Reader reader(kernel);
    for (const std::string& parameter : parameters)
        if (!reader.read_parameter(boost::trim_copy(parameter))) return std::nullopt;
    for (const std::string& line : lines)
        if (!reader.read_line(boost::trim_copy(line))) return std::nullopt;
    return kernel;
}

}  // namespace kiln::jit
