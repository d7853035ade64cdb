#include "runtime/abi/boundary.hpp"

namespace kiln::runtime {
namespace {

// For when there is no memory left to say so.
kiln_error* exhausted() {
    static kiln_error error{KILN_ERROR_MEMORY, "out of memory", 0, 0};
    return &error;
}

}  // namespace

kiln_error* current_error() noexcept {
    try {
        throw;
    } catch (const expr::Error& error) {
        return kiln_error_create(kiln_error_kind(error.kind), error.what(), error.line, error.column);
    } catch (const std::bad_alloc&) {
        return exhausted();
    } catch (const std::length_error&) {
        return exhausted();
    } catch (const std::filesystem::filesystem_error& error) {
        return kiln_error_create(KILN_ERROR_FILE, (error.path1().string() + ": " + error.code().message()).c_str(), 0,
                                 0);
    } catch (const std::exception& error) {
        return kiln_error_create(KILN_ERROR_INTERNAL, error.what(), 0, 0);
    } catch (...) {
        return kiln_error_create(KILN_ERROR_INTERNAL, "a callback threw something that is not an exception", 0, 0);
    }
}

std::optional<expr::Error> taken_over(kiln_error* error) {
    if (!error) return std::nullopt;
    const std::unique_ptr<kiln_error, decltype(&kiln_error_free)> owned(error, kiln_error_free);
    return expr::Error::already_placed(ErrorKind(error->kind), error->message, error->line, error->column);
}

void rethrow(kiln_error* error) {
    if (error) throw *taken_over(error);
}

}  // namespace kiln::runtime

kiln_error* kiln_error_create(kiln_error_kind kind, const char* message, int line, int column) {
    try {
        return new kiln_error{kind, message ? message : "", line, column};
    } catch (const std::bad_alloc&) {
        return kiln::runtime::exhausted();
    }
}

void kiln_error_free(kiln_error* error) {
    if (error != kiln::runtime::exhausted()) delete error;
}

kiln_error_kind kiln_error_kind_of(const kiln_error* error) { return error->kind; }
const char* kiln_error_message(const kiln_error* error) { return error->message.c_str(); }
int kiln_error_line(const kiln_error* error) { return error->line; }
int kiln_error_column(const kiln_error* error) { return error->column; }
