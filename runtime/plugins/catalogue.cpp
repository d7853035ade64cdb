#include "runtime/plugins/catalogue.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <sstream>
#include <utility>

#include "expr/syntax/parser.hpp"
#include "runtime/abi/boundary.hpp"
#include "runtime/calls/engine.hpp"
#include "runtime/shared_library.hpp"

namespace kiln::runtime {
namespace {

void append_public_names(std::vector<std::string>& names, const std::map<std::string, Value>& functions) {
    for (const auto& [name, function] : functions)
        if (name.find("._") == std::string::npos) names.push_back(name);
}

}  // namespace

Catalogue::Catalogue(kiln_runtime* runtime, std::vector<fs::path> folders)
    : runtime_(runtime), unscanned_(std::move(folders)) {
    const char* path = std::getenv("KILN_PLUGIN_PATH");
    std::istringstream parts(path ? path : "");
    for (std::string part; std::getline(parts, part, ':');) unscanned_.emplace_back(part);
    // An empty part would mean the working directory, which is never searched unasked.
    std::erase(unscanned_, fs::path());
    unscanned_.push_back(own_folder() / "kiln" / "plugins");
    for (fs::path& folder : unscanned_) folder = fs::absolute(folder);
}

void Catalogue::close() {
    for (const Plugin& plugin : plugins_)
        if (plugin.entry) plugin.entry->close(plugin.state);
}

std::list<Catalogue::Plugin>& Catalogue::plugins() {
    for (const fs::path& folder : std::exchange(unscanned_, {})) scan(folder);
    return plugins_;
}

void Catalogue::add_folder(const fs::path& folder) {
    const std::lock_guard lock(mutex_);
    const std::size_t before = plugins().size();
    scan(fs::absolute(folder));
    changes += plugins_.size() > before;
}

void Catalogue::scan(const fs::path& folder) {
    std::error_code unreadable;
    std::set<fs::path> candidates{folder};
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) candidates.insert(entry.path());
    std::vector<fs::path> folders;
    for (const fs::path& candidate : candidates)
        if (fs::exists(candidate / "plugin.yaml", unreadable) && scanned_.insert(fs::canonical(candidate)).second)
            folders.push_back(fs::canonical(candidate));

    // Reading the manifests is most of a short command's time, so a second thread shares it.
    std::vector<Plugin> found(folders.size());
    std::atomic<std::size_t> next = 0;
    const auto read_some = [&] {
        for (std::size_t at = next++; at < folders.size(); at = next++) found[at] = read_plugin(folders[at]);
    };
    std::future<void> helper = std::async(read_some);
    read_some();
    helper.get();
    for (Plugin& plugin : found) add_plugin(std::move(plugin));
}

Catalogue::Plugin Catalogue::read_plugin(const fs::path& folder) {
    Plugin plugin{folder, folder.filename()};
    try {
        const Manifest& manifest = plugin.manifest.emplace(folder / "plugin.yaml");
        plugin.name = manifest.name;
        plugin.functions = manifest.functions;
        if (!manifest.library.empty() && !fs::exists(manifest.library))
            plugin.problem = fmt::format("its library {} is missing", manifest.library.string());
    } catch (const expr::Error& error) {
        plugin.problem = error.what();
    }
    return plugin;
}

void Catalogue::add_plugin(Plugin plugin) {
    if (const auto first = std::ranges::find(plugins_, plugin.name, &Plugin::name); first != plugins_.end()) {
        plugin.problem = first->problem =
            fmt::format("both {} and {} have that name; remove one", (first->folder / "plugin.yaml").string(),
                        (plugin.folder / "plugin.yaml").string());
        plugin.functions = first->functions = {};
    }
    plugins_.push_back(std::move(plugin));
}

Catalogue::Plugin& Catalogue::owner_of(const std::string& name) {
    const std::string wanted = name.substr(0, name.find('.'));
    const auto found = std::ranges::find(plugins(), wanted, &Plugin::name);
    if (found == plugins_.end()) {
        std::vector<std::string> names(plugins_.size());
        std::ranges::transform(plugins_, names.begin(), &Plugin::name);
        fail(ErrorKind::Plugin, "there is no plugin '{}'{}", wanted,
             names.empty() ? "; add its folder to KILN_PLUGIN_PATH" : expr::suggest_or_list(wanted, names));
    }
    if (!found->problem.empty()) fail(ErrorKind::Plugin, "the plugin '{}' is broken: {}", wanted, found->problem);
    return *found;
}

const Signature& Catalogue::signature(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const std::vector<Signature>& ops = owner_of(name).manifest->ops;
    if (const auto found = std::ranges::find(ops, name, &Signature::name); found != ops.end()) return *found;
    std::vector<std::string> names(ops.size());
    std::ranges::transform(ops, names.begin(), &Signature::name);
    fail(ErrorKind::Name, "there is no op '{}'{}", name, expr::suggest_or_list(name, names));
}

Catalogue::Op Catalogue::open(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const Signature& op = signature(name);
    Plugin& plugin = owner_of(name);
    if (!plugin.entry) {
        try {
            const kiln_plugin& entry = load_plugin_library(plugin.manifest->library);
            plugin.manifest->require_ops(entry.size > offsetof(kiln_plugin, ops) ? entry.ops : nullptr);
            rethrow(entry.open(runtime_, plugin.folder.c_str(), &plugin.state));
            plugin.entry = &entry;
        } catch (const expr::Error& error) {
            fail(ErrorKind::Plugin, "the plugin '{}' is broken: {}", plugin.name, error.what());
        }
    }
    return {op, *plugin.entry, plugin.state, plugin.manifest->library};
}

Value Catalogue::function(const std::string& name) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(plugins(), name.substr(0, name.find('.')), &Plugin::name);
    if (found == plugins_.end()) return nullptr;
    if (found->functions.contains(name)) return found->functions.at(name);
    owner_of(name);
    return nullptr;
}

std::vector<std::string> Catalogue::function_names() {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> names;
    for (const Plugin& plugin : plugins()) append_public_names(names, plugin.functions);
    return names;
}

std::string Catalogue::op_for(const std::string& extension, bool saving) {
    const std::lock_guard lock(mutex_);
    std::string op;
    for (const Plugin& plugin : plugins()) {
        if (!plugin.manifest || !plugin.manifest->formats.contains({extension, saving})) continue;
        const std::string& own = plugin.manifest->formats.at({extension, saving});
        if (!op.empty() && op != own) fail(ErrorKind::Plugin, "both {} and {} are for {} files", op, own, extension);
        op = own;
    }
    return op;
}

Value Catalogue::describe() {
    const std::lock_guard lock(mutex_);
    Values all;
    for (const Plugin& plugin : plugins()) {
        Fields fields = plugin.manifest ? plugin.manifest->describe() : Fields{{"name", make_string(plugin.name)}};
        std::vector<std::string> functions;
        append_public_names(functions, plugin.functions);
        fields.insert(fields.end(), {{"functions", make_strings(functions)}, {"folder", make_string(plugin.folder)}});
        if (!plugin.problem.empty()) fields.emplace_back("problem", make_string(plugin.problem));
        all.push_back(make_record(std::move(fields)));
    }
    return make_list(std::move(all));
}

}  // namespace kiln::runtime
