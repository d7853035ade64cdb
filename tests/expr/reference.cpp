#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "expr/trace/vocabulary.hpp"
#include "support/support.hpp"

TEST_CASE("the reference has every word of the vocabulary") {
    std::ifstream page(KILN_SOURCE_DIR "/docs/language.md");
    std::set<std::string> documented;
    // Words count where they stand as code: in every second run of text between backquotes.
    for (std::string prose, code; std::getline(std::getline(page, prose, '`'), code, '`');) {
        std::ranges::replace_if(code, [](unsigned char c) { return c != '_' && !std::isalnum(c); }, ' ');
        std::istringstream words(code);
        documented.insert(std::istream_iterator<std::string>(words), {});
    }
    std::vector<std::string> missing = kiln::expr::built_in_names();
    std::erase_if(missing, [&](const std::string& word) { return documented.contains(word); });
    CHECK(missing == std::vector<std::string>{});
}
