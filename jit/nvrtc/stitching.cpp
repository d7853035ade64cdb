#include "jit/nvrtc/stitching.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "expr/error.hpp"

namespace kiln::jit {
namespace {

// From the last, since the name of the first is the start of the eleventh's.
void fill_in(std::string& block, const std::string& prefix, const std::vector<std::string>& given) {
    for (std::size_t at = given.size(); at-- > 0;) boost::replace_all(block, prefix + std::to_string(at), given[at]);
}

}  // namespace

std::string stitch(const StraightKernel& kernel, const std::vector<Piece>& pieces) {
    std::string declarations, body;
    std::set<std::string> declared;
    for (std::size_t at = 0; at < pieces.size(); ++at) {
        // One function has other labels in each module.
        for (const std::string& declaration : pieces[at].declarations)
            if (declared.insert(declaration.substr(0, declaration.find('{'))).second) declarations += declaration;
        const Statement& statement = kernel.statements[at];
        std::string block = pieces[at].block;
        fill_in(block, "kiln_param_", statement.parameters);
        fill_in(block, "kiln_operand_", statement.operands);
        if (statement.result) {
            body += fmt::format(".reg .b{} {};\n", statement.result->bytes == 8 ? 64 : 32, statement.result->name);
            boost::replace_all(block, "kiln_result", statement.result->name);
        }
        body += block;
    }
    std::vector<std::string> parameters;
    for (const Variable& parameter : kernel.parameters)
        parameters.push_back(fmt::format(".param .b{} {}", 8 * parameter.bytes, parameter.name));
    return fmt::format("{}.visible .entry kernel({})\n.maxntid {}\n{{\n{}ret;\n}}\n", declarations,
                       expr::join(parameters), kernel.block, body);
}

}  // namespace kiln::jit
