// A plugin that uses each service of the ABI, and misbehaves in two ways.

#include <fstream>
#include <kiln/plugin.hpp>

namespace {

using kiln::Context;
using kiln::Value;

struct Tools : kiln::Plugin {
    using Plugin::Plugin;

    Value read(Context&, const Value& inputs) const {
        std::string word;
        std::ifstream(inputs["path"].as_string()) >> word;
        return kiln::record({{"value", runtime.tensor(std::vector{std::stoi(word)})}});
    }
    Value write(Context&, const Value& inputs) const {
        std::ofstream(inputs["path"].as_string()) << inputs["value"].as_int();
        return kiln::record({});
    }
    Value map(Context& run, const Value& inputs) const {
        const auto from = kiln::Rows::open(inputs["source"].as_string()),
                   to = kiln::Rows::create(inputs["to"].as_string());
        for (Value rows; !(rows = from.read(10)).is_none(); run.progress(0.5))
            to.write(run(runtime.callable(inputs["f"]), rows));
        to.finish();
        return kiln::record({});
    }
    Value crash(Context&, const Value&) const { throw std::logic_error("oops"); }
    Value lie(Context&, const Value&) const { return kiln::record({{"n", "three"}}); }

    static constexpr kiln::Op<Tools> ops[] = {{"read", &Tools::read},
                                              {"write", &Tools::write},
                                              {"map", &Tools::map},
                                              {"crash", &Tools::crash},
                                              {"lie", &Tools::lie}};
};

}  // namespace

KILN_PLUGIN(Tools)
