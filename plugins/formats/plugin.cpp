// The file formats that need a library, or that few runs need.

#include "formats.hpp"

namespace formats {
namespace {

struct Formats : kiln::Plugin {
    using Plugin::Plugin;

    template <auto load>
    Value loading(kiln::Context& run, const Value& inputs) const {
        return kiln::record({{"value", load({*this, run, inputs})}});
    }
    Value loading_sound(kiln::Context& run, const Value& inputs) const { return load_wav({*this, run, inputs}); }
    template <auto save>
    Value saving(kiln::Context& run, const Value& inputs) const {
        save({*this, run, inputs});
        return kiln::record({});
    }

    static constexpr kiln::Op<Formats> ops[] = {{"load_hdf5", &Formats::loading<load_hdf5>},
                                                {"save_hdf5", &Formats::saving<save_hdf5>},
                                                {"load_safetensors", &Formats::loading<load_safetensors>},
                                                {"save_safetensors", &Formats::saving<save_safetensors>},
                                                {"load_mtx", &Formats::loading<load_mtx>},
                                                {"save_mtx", &Formats::saving<save_mtx>},
                                                {"load_png", &Formats::loading<load_png>},
                                                {"save_png", &Formats::saving<save_png>},
                                                {"load_jpeg", &Formats::loading<load_jpeg>},
                                                {"save_jpeg", &Formats::saving<save_jpeg>},
                                                {"load_wav", &Formats::loading_sound},
                                                {"save_wav", &Formats::saving<save_wav>}};
};

}  // namespace
}  // namespace formats

KILN_PLUGIN(formats::Formats)
