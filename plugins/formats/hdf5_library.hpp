#pragma once

// The HDF5 library made safe to call: its lock, its errors, its handles and its types.

#include <hdf5.h>

#include "formats.hpp"

namespace formats::hdf5 {

// On the root of a file that was saved from a record, which loads as one even if it has only one dataset.
inline constexpr const char* record_mark = "kiln_record";

// Every call of the library needs one alive. It keeps other threads out, and the library from printing.
class Turn {
public:
    Turn();
    ~Turn();

private:
    std::lock_guard<std::recursive_mutex> lock_;
    H5E_auto2_t hosts_printer_ = nullptr;
    void* hosts_printer_state_ = nullptr;
};

// Throws the cause of the latest failure.
[[noreturn]] void throw_failure();

template <std::signed_integral Result>
Result checked(Result result) {
    if (result < 0) throw_failure();
    return result;
}

// Owns what a call opened or created, or throws why it could not.
class Handle {
public:
    explicit Handle(hid_t id) : id_(checked(id)) {}
    Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
    ~Handle();

    operator hid_t() const { return id_; }

private:
    hid_t id_;
};

// Refuses a name or a string that is not UTF-8, as being in `place`.
std::string_view checked_text(std::string_view text, const std::string& place);

// As h5py writes it.
Handle type_for(DType dtype);
Handle text_type(H5T_cset_t encoding);
// KILN_NO_DTYPE if it is not a number.
DType dtype_for(hid_t type);

}  // namespace formats::hdf5
