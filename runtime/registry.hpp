#pragma once

#include <map>
#include <mutex>

#include "runtime/calls/names.hpp"
#include "runtime/plugins/catalogue.hpp"

namespace kiln::runtime {

// The functions that one runtime or scope can call by name: its own, then its host's or the plugins'.
class Registry {
public:
    explicit Registry(Catalogue& plugins) : plugins_(plugins) {}
    // `allowed` has names of the host's functions, of plugins, and of their ops and functions; or "*".
    Registry(Registry& host, std::vector<std::string> allowed)
        : plugins_(host.plugins_), host_(&host), allowed_(std::move(allowed)) {}

    // None removes a definition.
    void define(const std::string& name, const Value& function, bool replaces_built_in);
    Value find(const std::string& name);
    std::vector<std::string> names();
    bool allows(const std::string& name) const;
    Vocabulary vocabulary();

private:
    Catalogue& plugins_;
    Registry* host_ = nullptr;
    std::vector<std::string> allowed_{"*"};
    std::mutex mutex_;
    std::map<std::string, Value> definitions_;
    std::atomic<std::uint64_t> changes_ = 0;
};

// Refuses to give a function a name that is not one, or that is built in.
void check_new_name(const std::string& name, bool may_be_built_in = false);
// The record of kiln_describe_function.
Value describe_function(const Value& function);

}  // namespace kiln::runtime
