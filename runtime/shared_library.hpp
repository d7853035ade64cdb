#pragma once

#include <filesystem>
#include <string>

namespace kiln::runtime {

// A library that is loaded on first use and never unloaded.
class SharedLibrary {
public:
    // Throws a Device error that ends with `remedy`.
    SharedLibrary(const std::string& file, const std::string& remedy);

    void* address(const std::string& symbol) const;
    template <class Function>
    Function get(const std::string& symbol) const {
        return reinterpret_cast<Function>(address(symbol));
    }

private:
    std::string file_;
    void* handle_;
};

// The folder of the library that holds the calling code.
std::filesystem::path own_folder();

}  // namespace kiln::runtime
