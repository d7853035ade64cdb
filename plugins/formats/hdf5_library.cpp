#include "hdf5_library.hpp"

#include <cstdlib>

#include "files.hpp"

namespace formats::hdf5 {
namespace {

// The library's state belongs to the process, so this cannot belong to a runtime.
std::recursive_mutex library_mutex;

void stop_printing() { H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); }

Handle half_type(std::size_t exponent_bits) {
    Handle type(H5Tcopy(H5T_NATIVE_FLOAT));
    const std::size_t mantissa_bits = 15 - exponent_bits;
    checked(H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits));
    checked(H5Tset_size(type, 2));
    checked(H5Tset_ebias(type, (1 << (exponent_bits - 1)) - 1));
    return type;
}

Handle complex_type(hid_t part) {
    Handle type(H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(part)));
    checked(H5Tinsert(type, "r", 0, part));
    checked(H5Tinsert(type, "i", H5Tget_size(part), part));
    return type;
}

Handle bool_type() {
    Handle type(H5Tenum_create(H5T_NATIVE_INT8));
    for (const std::int8_t flag : {0, 1}) checked(H5Tenum_insert(type, flag ? "TRUE" : "FALSE", &flag));
    return type;
}

bool has_only(hid_t type, const char* first, const char* second) {
    return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, first) >= 0 &&
           H5Tget_member_index(type, second) >= 0;
}

DType integer_dtype(std::size_t bytes, bool is_signed) {
    if (bytes > 8) return KILN_NO_DTYPE;
    return DType((is_signed ? kiln::int8 : kiln::uint8) + (bytes > 1) + (bytes > 2) + (bytes > 4));
}

}  // namespace

Turn::Turn() : lock_(library_mutex) {
    H5Eget_auto2(H5E_DEFAULT, &hosts_printer_, &hosts_printer_state_);
    stop_printing();
    // At exit the library would also complain of what it leaked on a damaged file.
    static std::once_flag once;
    std::call_once(once, [] { std::atexit(stop_printing); });
}

Turn::~Turn() { H5Eset_auto2(H5E_DEFAULT, hosts_printer_, hosts_printer_state_); }

void throw_failure() {
    std::string cause;
    const auto keep_deepest = [](unsigned, const H5E_error2_t* error, void* found) {
        if (error->desc) *static_cast<std::string*>(found) = error->desc;
        return herr_t(0);
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep_deepest, &cause);
    // A failed system call comes with all of its arguments.
    constexpr std::string_view lead = "error message = '";
    if (const std::size_t at = cause.find(lead); at != std::string::npos)
        cause = cause.substr(at + lead.size(), cause.find('\'', at + lead.size()) - at - lead.size());
    refuse_file("HDF5 says: ", cause);
}

Handle::~Handle() {
    const Turn turn;
    if (id_ >= 0) H5Idec_ref(id_);
}

std::string_view checked_text(std::string_view text, const std::string& place) {
    const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
    const std::u8string bytes(text.begin(), text.end());
    std::mbstate_t state{};
    if (utf8.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) != std::ssize(bytes))
        refuse_file(place, " has text that is not UTF-8");
    return text;
}

Handle type_for(DType dtype) {
    switch (dtype) {
    case kiln::boolean: return bool_type();
    case kiln::float16: return half_type(5);
    case kiln::bfloat16: return half_type(8);
    case kiln::float32: return Handle(H5Tcopy(H5T_NATIVE_FLOAT));
    case kiln::float64: return Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
    case kiln::complex64: return complex_type(H5T_NATIVE_FLOAT);
    case kiln::complex128: return complex_type(H5T_NATIVE_DOUBLE);
    default:
        const hid_t integers[] = {H5T_NATIVE_INT8,  H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
                                  H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64};
        return Handle(H5Tcopy(integers[dtype - kiln::int8]));
    }
}

Handle text_type(H5T_cset_t encoding) {
    Handle type(H5Tcopy(H5T_C_S1));
    checked(H5Tset_size(type, H5T_VARIABLE));
    checked(H5Tset_cset(type, encoding));
    return type;
}

DType dtype_for(hid_t type) {
    const std::size_t bytes = H5Tget_size(type);
    switch (H5Tget_class(type)) {
    case H5T_INTEGER: return integer_dtype(bytes, H5Tget_sign(type) == H5T_SGN_2);
    // PyTables writes bools so.
    case H5T_BITFIELD: return bytes == 1 ? kiln::boolean : KILN_NO_DTYPE;
    case H5T_ENUM: return has_only(type, "FALSE", "TRUE") ? kiln::boolean : dtype_for(Handle(H5Tget_super(type)));
    case H5T_FLOAT:
        if (bytes == 2) return H5Tget_ebias(type) == 127 ? kiln::bfloat16 : kiln::float16;
        return bytes <= 4 ? kiln::float32 : kiln::float64;
    case H5T_COMPOUND:
        if (!has_only(type, "r", "i") || H5Tget_member_class(type, 0) != H5T_FLOAT) return KILN_NO_DTYPE;
        return bytes <= 8 ? kiln::complex64 : kiln::complex128;
    default: return KILN_NO_DTYPE;
    }
}

}  // namespace formats::hdf5
