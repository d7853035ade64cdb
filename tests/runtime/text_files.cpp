#include <fstream>
#include <kiln/plugin.hpp>

#include "support/support.hpp"

TEST_CASE("a text file is read without its mark, and cut at any kind of line end") {
    const support::Folder folder;
    std::ofstream(folder.path / "a.txt") << "\xEF\xBB\xBFone\r\n\ntwo\rthr\xC3\xA9";
    const kiln::Value text = kiln::read_text(folder.path / "a.txt");
    std::vector<std::string> lines;
    for (std::string_view rest = text.as_view(); !rest.empty();) lines.emplace_back(kiln::take_line(rest));
    CHECK(kiln::texts(lines).to_strings() == std::vector<std::string>{"one", "", "two", "thr\xC3\xA9"});

    std::ofstream(folder.path / "b.txt") << "one\nthr\xE9\n";
    CHECK(support::complaint([&] {
              kiln::read_text(folder.path / "b.txt");
          }).ends_with("line 2 is not UTF-8; save the file as UTF-8"));
}

TEST_CASE("a tensor takes a vector over without a copy") {
    std::vector<float> elements{1, 2, 3, 4};
    const float* place = elements.data();
    const kiln::Tensor tensor = kiln::own(std::move(elements), {2, 2});
    CHECK(tensor.data() == place);
    CHECK(tensor.to_vector<int>() == std::vector{1, 2, 3, 4});
    CHECK(kiln::own(std::vector<int>{}).shape() == kiln::Shape{0});
}
