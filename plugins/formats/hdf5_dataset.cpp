#include "hdf5_dataset.hpp"

#include <cstring>

#include "arrays.hpp"
#include "files.hpp"

namespace formats::hdf5 {
namespace {

// What was never written reads as a fill value, and takes no room. Past this size, a dataset must have some stored.
constexpr std::uint64_t most_unstored_bytes = 256 << 20;
constexpr std::uint64_t best_compression_ratio = 4096;

std::uint64_t size_of_file_with(hid_t object) {
    hsize_t bytes = 0;
    checked(H5Fget_filesize(Handle(H5Iget_file_id(object)), &bytes));
    return bytes;
}

bool is_external(hid_t dataset) {
    const Handle properties(H5Dget_create_plist(dataset));
    return H5Pget_layout(properties) == H5D_VIRTUAL || checked(H5Pget_external_count(properties)) > 0;
}

bool skips_unwritten(hid_t dataset) {
    const Handle properties(H5Dget_create_plist(dataset));
    H5D_fill_time_t time{};
    H5D_fill_value_t value{};
    checked(H5Pget_fill_time(properties, &time));
    checked(H5Pfill_value_defined(properties, &value));
    return time == H5D_FILL_TIME_NEVER || value == H5D_FILL_VALUE_UNDEFINED;
}

// This comes before all else, as even asking for a virtual dataset's shape opens its files.
Handle if_allowed(const Job& job, Handle dataset, const std::string& name) {
    if (is_external(dataset) && !job.input("external").as_bool())
        refuse_file("'", name, "' keeps its data in other files; the option `external` allows reading them");
    return dataset;
}

}  // namespace

struct Dataset::Source {
    Value read(std::int64_t most_rows) {
        require(most_rows > 0, "cannot read ", most_rows, " rows");
        const Turn turn;
        const std::int64_t count = std::min(most_rows, dataset.shape_[0] - next);
        if (count == 0) return {};
        try {
            Tensor rows = dataset.read_rows(next, count);
            next += count;
            return rows;
        } catch (const kiln::Error& error) {
            // The op that opened the file is over, so nothing else will name it.
            throw kiln::Error(error.kind, kiln::text(dataset.path_, ": from row ", next, ": ", error.what()));
        }
    }

    static Value open(Dataset dataset) {
        auto source = std::make_unique<Source>(Source{std::move(dataset)});
        const kiln_rows rows{.size = sizeof(kiln_rows),
                             .state = source.get(),
                             .read =
                                 [](void* own, std::int64_t most_rows, kiln_value** result) {
                                     return kiln::without_exceptions(
                                         [&] { *result = static_cast<Source*>(own)->read(most_rows).release(); });
                                 },
                             .release = [](void* own) { delete static_cast<Source*>(own); },
                             .finish = [](void* own) -> kiln_error* {
                                 const Turn turn;
                                 static_cast<Source*>(own)->next = 0;
                                 return nullptr;
                             },
                             .count = [](void* own) { return static_cast<Source*>(own)->dataset.shape_[0]; }};
        Value value = Value::from(kiln_open_rows, &rows);
        source.release();
        return value;
    }

    Dataset dataset;
    std::int64_t next = 0;
};

Dataset::Dataset(const Job& job, Handle handle, const std::string& name)
    : handle_(if_allowed(job, std::move(handle), name)),
      type_(H5Dget_type(handle_)),
      space_(H5Dget_space(handle_)),
      path_(path_of(job)),
      name_("'" + name + "'"),
      dtype_(dtype_for(type_)),
      wants_rows_(job.input("rows").as_bool()) {
    hsize_t lengths[H5S_MAX_RANK];
    const int rank = checked(H5Sget_simple_extent_dims(space_, lengths, nullptr));
    shape_.assign(lengths, lengths + rank);
    const bool is_text = H5Tget_class(type_) == H5T_STRING;
    if (dtype_ == KILN_NO_DTYPE && (!is_text || rank > 1))
        refuse_file(name_, is_text ? " is text of several axes" : " is neither numbers nor text",
                    ", which kiln cannot hold; pick another with the option `dataset`");
    require_readable();
}

Value Dataset::load() && {
    if (H5Sget_simple_extent_type(space_) == H5S_NULL) return {};
    if (wants_rows_ && dtype_ != KILN_NO_DTYPE && !shape_.empty()) return Source::open(std::move(*this));
    require_stored();
    return dtype_ == KILN_NO_DTYPE ? read_text() : read_array(shape_, H5S_ALL, H5S_ALL);
}

void Dataset::require_readable() const {
    const Handle properties(H5Dget_create_plist(handle_));
    for (int at = 0; at < checked(H5Pget_nfilters(properties)); ++at) {
        char filter_name[40] = "";
        const H5Z_filter_t filter = checked(
            H5Pget_filter2(properties, at, nullptr, nullptr, nullptr, sizeof filter_name, filter_name, nullptr));
        if (H5Zfilter_avail(filter) <= 0)
            refuse_file(name_, " needs the filter ", filter, " (", filter_name,
                        "); put its plugin in HDF5_PLUGIN_PATH, or save the data with gzip");
    }
    const std::uint64_t bytes = bytes_of(shape_, H5Tget_size(type_)), offset = H5Dget_offset(handle_);
    const std::uint64_t end = size_of_file_with(handle_);
    if (H5Dget_storage_size(handle_) > 0 && offset != HADDR_UNDEF && (offset > end || bytes > end - offset))
        refuse_file(name_, " claims ", bytes, " bytes at offset ", offset, ", but the file ends at ", end);
}

void Dataset::require_stored() const {
    if (is_external(handle_)) return;
    // In memory a string takes at least this much more, as a value.
    const std::uint64_t overhead = dtype_ == KILN_NO_DTYPE ? 64 : 0;
    const std::uint64_t bytes = bytes_of(shape_, H5Tget_size(type_));
    const std::uint64_t stored = std::min<std::uint64_t>(H5Dget_storage_size(handle_), size_of_file_with(handle_));
    if (bytes_of(shape_, H5Tget_size(type_) + overhead) > most_unstored_bytes &&
        bytes / best_compression_ratio > stored)
        refuse_file(name_, " claims ", bytes, " bytes for shape ", shape_, ", but the file holds ", stored,
                    "; if the rest is meant to be its fill value, read it with the option `rows`");
}

Handle Dataset::memory_type() const {
    if (H5Tget_class(type_) == H5T_BITFIELD) return Handle(H5Tcopy(H5T_NATIVE_B8));
    return type_for(H5Tget_class(type_) == H5T_ENUM && dtype_ == kiln::boolean ? kiln::int8 : dtype_);
}

void Dataset::read(hid_t type, hid_t memory_space, hid_t file_space, void* to) const {
    try {
        checked(H5Dread(handle_, type, memory_space, file_space, H5P_DEFAULT, to));
    } catch (const kiln::Error& error) {
        refuse_file(name_, " cannot be read; ", error.what());
    }
}

Tensor Dataset::read_array(const Shape& shape, hid_t memory_space, hid_t file_space) const {
    Tensor array = new_array(dtype_, shape);
    // A dataset may ask that what was never written be left as it is in memory.
    if (skips_unwritten(handle_)) std::memset(array.data(), 0, bytes_of(array));
    if (array.size() > 0) read(memory_type(), memory_space, file_space, array.data());
    normalize_bools(array);
    return array;
}

Tensor Dataset::read_rows(std::int64_t first, std::int64_t count) const {
    std::vector<hsize_t> start(shape_.size()), lengths(shape_.begin(), shape_.end());
    start[0] = first;
    lengths[0] = count;
    checked(H5Sselect_hyperslab(space_, H5S_SELECT_SET, start.data(), nullptr, lengths.data(), nullptr));
    return read_array({lengths.begin(), lengths.end()},
                      Handle(H5Screate_simple(int(lengths.size()), lengths.data(), nullptr)), space_);
}

Value Dataset::read_text() const {
    const std::size_t count = shape_.empty() ? 1 : shape_[0];
    std::vector<Value> texts;
    if (checked(H5Tis_variable_str(type_))) {
        std::vector<char*> pointers(count);
        const auto free_all = [](std::vector<char*>* all) { std::ranges::for_each(*all, H5free_memory); };
        const std::unique_ptr<std::vector<char*>, decltype(free_all)> owner(&pointers);
        if (count > 0) read(text_type(H5Tget_cset(type_)), H5S_ALL, H5S_ALL, pointers.data());
        for (const char* text : pointers) texts.emplace_back(checked_text(text ? text : "", name_));
    } else {
        // One byte wider, so that the library ends each with a zero, whatever its padding was.
        const std::size_t width = H5Tget_size(type_) + 1;
        const Handle ended(H5Tcopy(type_));
        checked(H5Tset_size(ended, width));
        checked(H5Tset_strpad(ended, H5T_STR_NULLTERM));
        std::string letters(count * width, '\0');
        read(ended, H5S_ALL, H5S_ALL, letters.data());
        for (std::size_t row = 0; row < count; ++row)
            texts.emplace_back(checked_text(letters.c_str() + row * width, name_));
    }
    return shape_.empty() ? texts[0] : kiln::list(texts, KILN_KIND_TEXTS);
}

}  // namespace formats::hdf5
