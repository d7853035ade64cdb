// The one file that includes Boost.DLL.

#define BOOST_DLL_USE_STD_FS
#include <boost/dll/shared_library.hpp>

#include "runtime/plugins/catalogue.hpp"

namespace kiln::runtime {

const kiln_plugin& load_plugin_library(const fs::path& path) {
    if (!fs::exists(path)) fail(ErrorKind::Plugin, "its library {} is missing", path.string());
    try {
        // Values that a plugin made may call back into it long after their runtime is gone, so it is never unloaded.
        const auto mode = boost::dll::load_mode::type(RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        const boost::dll::shared_library library(path, mode);
        if (!library.has("kiln_plugin_entry"))
            fail(ErrorKind::Plugin, "its library {} does not export kiln_plugin_entry", path.string());
        const auto& entry = library.get<const kiln_plugin>("kiln_plugin_entry");
        if (entry.abi_version != KILN_ABI_VERSION)
            fail(ErrorKind::Plugin,
                 "its library {} was built for ABI version {}, and this kiln has version {}; rebuild it", path.string(),
                 entry.abi_version, KILN_ABI_VERSION);
        if (entry.size < offsetof(kiln_plugin, call) + sizeof entry.call || !entry.open || !entry.close || !entry.call)
            fail(ErrorKind::Plugin, "the kiln_plugin_entry of {} is incomplete", path.string());
        return entry;
    } catch (const std::system_error& error) {
        fail(ErrorKind::Plugin, "its library cannot be loaded: {}", error.what());
    }
}

}  // namespace kiln::runtime
