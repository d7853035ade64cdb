#pragma once

#include <list>
#include <map>
#include <set>

#include "runtime/plugins/manifest.hpp"

namespace kiln::runtime {

// The plugins that one runtime can see. Manifests are read on first use, and code only when an op is called.
class Catalogue {
public:
    struct Op {
        const Signature& signature;
        const kiln_plugin& entry;
        void* state;
        const fs::path& library;
    };

    // Plugins are looked for in `folders`, then KILN_PLUGIN_PATH, then beside the library.
    Catalogue(kiln_runtime* runtime, std::vector<fs::path> folders);
    Catalogue(const Catalogue&) = delete;
    void close();

    // A folder is a plugin, or holds plugins.
    void add_folder(const fs::path& folder);
    // `name` is PLUGIN.OP or PLUGIN.FUNCTION.
    const Signature& signature(const std::string& name);
    Op open(const std::string& name);
    Value function(const std::string& name);
    std::vector<std::string> function_names();
    // The op that loads or saves files with this extension, or nothing.
    std::string op_for(const std::string& extension, bool saving);
    Value describe();

    // Counts the folders that were added after the first look.
    std::atomic<std::uint64_t> changes = 0;

private:
    struct Plugin {
        fs::path folder;
        std::string name;
        std::optional<Manifest> manifest = {};
        std::map<std::string, Value> functions = {};
        std::string problem = {};
        const kiln_plugin* entry = nullptr;
        void* state = nullptr;
    };

    std::list<Plugin>& plugins();
    void scan(const fs::path& folder);
    static Plugin read_plugin(const fs::path& folder);
    void add_plugin(Plugin plugin);
    Plugin& owner_of(const std::string& name);

    kiln_runtime* runtime_;
    // A plugin may call the runtime while it opens.
    std::recursive_mutex mutex_;
    std::vector<fs::path> unscanned_;
    std::set<fs::path> scanned_;
    std::list<Plugin> plugins_;
};

const kiln_plugin& load_plugin_library(const fs::path& path);

}  // namespace kiln::runtime
