// Writing records as HDF5 groups, and arrays and text as datasets.

#include "arrays.hpp"
#include "files.hpp"
#include "hdf5_library.hpp"

namespace formats::hdf5 {
namespace {

Handle space_for(const Shape& shape) {
    const std::vector<hsize_t> lengths(shape.begin(), shape.end());
    return Handle(H5Screate_simple(int(lengths.size()), lengths.data(), nullptr));
}

// Without times, one value gives one file; with the order, a record's fields keep theirs.
Handle creation_properties(hid_t kind) {
    Handle properties(H5Pcreate(kind));
    checked(H5Pset_obj_track_times(properties, false));
    if (kind != H5P_DATASET_CREATE) checked(H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED));
    return properties;
}

// If a disk fills under the library, it can no longer close the file, and crashes when the process ends.
Handle file_in_memory() {
    const Handle access(H5Pcreate(H5P_FILE_ACCESS));
    checked(H5Pset_fapl_core(access, 1 << 20, false));
    // It would read a file of this name if there were one.
    return Handle(H5Fcreate("/dev/null/memory", H5F_ACC_TRUNC, creation_properties(H5P_FILE_CREATE), access));
}

bool is_text(const Value& value) { return value.kind() == KILN_KIND_STRING; }

class Writer {
public:
    explicit Writer(const Job& job) : job_(job) { checked(H5Pset_char_encoding(links_, H5T_CSET_UTF8)); }

    void write_file() const {
        const Value value = job_.input("value");
        const Handle file = file_in_memory();
        if (value.kind() == KILN_KIND_RECORD) {
            const Handle mark(H5Acreate2(file, record_mark, H5T_NATIVE_INT8, space_for({}), H5P_DEFAULT, H5P_DEFAULT));
            write_fields(file, value, "");
        } else {
            write(file, "data", value, "the value");
        }
        checked(H5Fflush(file, H5F_SCOPE_LOCAL));
        void* memory = nullptr;
        checked(H5Fget_vfd_handle(file, H5P_DEFAULT, &memory));
        OutputFile output(job_);
        output.write(*static_cast<char**>(memory), checked(H5Fget_file_image(file, nullptr, 0)));
        output.close();
    }

private:
    void write_fields(hid_t group, const Value& record, const std::string& prefix) const {
        for (const auto& [name, value] : record.fields()) {
            require(!name.empty() && name != "." && name.find('/') == std::string::npos, "'", name,
                    "' cannot be a name in an HDF5 file");
            write(group, name, value, prefix + "/" + name);
        }
    }

    void write(hid_t group, const std::string& name, const Value& value, const std::string& place) const {
        const bool is_column =
            value.kind() == KILN_KIND_TEXTS ||
            (value.kind() == KILN_KIND_LIST && value.count() > 0 && std::ranges::all_of(value.items(), is_text));
        if (value.kind() == KILN_KIND_RECORD) {
            const Handle properties = creation_properties(H5P_GROUP_CREATE);
            write_fields(Handle(H5Gcreate2(group, name.c_str(), links_, properties, H5P_DEFAULT)), value, place);
        } else if (value.is_none()) {
            write_dataset(group, name, H5T_NATIVE_FLOAT, Handle(H5Screate(H5S_NULL)), nullptr);
        } else if (is_column || is_text(value)) {
            std::vector<const char*> texts;
            for (const Value& item : is_column ? value.items() : std::vector{value}) {
                std::size_t length = 0;
                kiln::check(kiln_as_string(item.handle(), &texts.emplace_back(), &length));
                require(std::string_view(texts.back()).size() == length, place,
                        " has a zero byte, which ends HDF5 text");
            }
            write_dataset(group, name, text_type(H5T_CSET_UTF8),
                          space_for(is_column ? Shape{std::ssize(texts)} : Shape{}), texts.data());
        } else {
            const Tensor array = as_array(job_, value, place);
            // Few programs read bfloat16, and float32 holds it exactly.
            const DType dtype = array.dtype() == kiln::bfloat16 ? kiln::float32 : array.dtype();
            write_dataset(group, name, type_for(dtype), space_for(array.shape()), on_host(array, dtype).data());
        }
    }

    void write_dataset(hid_t group, const std::string& name, hid_t type, hid_t space, const void* elements) const {
        const Handle properties = creation_properties(H5P_DATASET_CREATE);
        const Handle dataset(H5Dcreate2(group, name.c_str(), type, space, links_, properties, H5P_DEFAULT));
        if (H5Sget_simple_extent_npoints(space) > 0)
            checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements));
    }

    const Job& job_;
    Handle links_{H5Pcreate(H5P_LINK_CREATE)};
};

}  // namespace
}  // namespace formats::hdf5

void formats::save_hdf5(const Job& job) {
    const hdf5::Turn turn;
    hdf5::Writer(job).write_file();
}
