// A .npy file of any size, a few rows at a time.

#include <cstring>
#include <fstream>
#include <mutex>

#include "runtime/abi/boundary.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/npy.hpp"

namespace kiln::runtime {
namespace {

// Room for the longest header, so that the number of rows can be filled in at the end.
constexpr int header_block = 512;

Shape row_shape(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

struct RowReader {
    explicit RowReader(const fs::path& path)
        : name(path),
          in(open_to_read(path)),
          header(read_npy_header(in, fs::file_size(path))),
          dtype(header.dtype()),
          start(in.tellg()) {
        if (header.shape.empty()) fail(ErrorKind::File, "holds one number, not rows");
    }

    Value read(std::int64_t most_rows) {
        if (most_rows < 1) fail(ErrorKind::Value, "cannot read {} rows", most_rows);
        Shape shape = header.shape;
        shape[0] = std::min(most_rows, shape[0] - next);
        if (shape[0] == 0) return nullptr;
        Tensor rows = Tensor::empty(host_device(), dtype, shape);
        // In Fortran order each column is a run of its own.
        const std::int64_t columns = expr::element_count(row_shape(shape)), runs = header.fortran_order ? columns : 1;
        for (std::int64_t run = 0; run < runs; ++run) {
            const std::int64_t first = header.fortran_order ? run * header.shape[0] + next : next * columns;
            in.seekg(start + first * size_of(dtype));
            header.read_elements(in, static_cast<char*>(rows.data) + run * (rows.bytes() / runs), rows.bytes() / runs,
                                 size_of(real_of(dtype)));
        }
        next += shape[0];
        return make_tensor(header.fortran_order ? rows.in_fortran_order() : rows);
    }

    std::string name;
    std::ifstream in;
    NpyHeader header;
    DType dtype;
    std::streamoff start;
    std::int64_t next = 0;
    std::mutex mutex;
};

struct RowWriter {
    explicit RowWriter(const fs::path& path)
        : name(path), draft(fs::absolute(path)), out(draft.path, std::ios::binary) {
        require_written();
    }

    void require_written() const {
        if (!out) fail(ErrorKind::Io, "cannot be written: {}", std::strerror(errno));
    }

    void write(const Tensor& rows) {
        if (!out.is_open()) fail(ErrorKind::Value, "is finished already");
        if (rows.shape().empty()) fail(ErrorKind::Value, "takes rows, not one number");
        if (shape.empty()) {
            std::tie(dtype, shape) = std::pair(rows.dtype, rows.shape());
            shape[0] = 0;
            write_npy_header(out, dtype, shape, header_block);
        }
        if (rows.dtype != dtype || row_shape(rows.shape()) != row_shape(shape))
            fail(ErrorKind::Value, "has rows of {} {}, not {} {}", name_of(dtype), expr::describe(row_shape(shape)),
                 name_of(rows.dtype), expr::describe(row_shape(rows.shape())));
        write_npy_elements(out, rows);
        shape[0] += rows.shape()[0];
        if (rows.bytes() >= 256 << 10) draft.start_writing_out();
        require_written();
    }

    void finish() {
        if (!out.is_open()) return;
        out.seekp(0);
        write_npy_header(out, dtype, shape.empty() ? Shape{0} : shape, header_block);
        out.close();
        require_written();
        draft.publish();
    }

    std::string name;
    Draft draft;
    std::ofstream out;
    DType dtype = DType::F64;
    Shape shape;
    std::mutex mutex;
};

template <class File, class Work>
kiln_error* on_file(void* state, Work work) {
    File& file = *static_cast<File*>(state);
    const std::lock_guard lock(file.mutex);
    return guarded([&] { expr::placing_errors(file.name, [&] { work(file); }); });
}

}  // namespace

Value open_npy_rows(const fs::path& path) {
    return make_rows(
        {.state = expr::placing_errors(path.string(), [&] { return new RowReader(path); }),
         .read =
             [](void* state, int64_t most, kiln_value** rows) {
                 return on_file<RowReader>(state, [&](RowReader& file) { *rows = file.read(most).detach(); });
             },
         .release = [](void* state) { delete static_cast<RowReader*>(state); },
         .finish = [](void* state) { return on_file<RowReader>(state, [](RowReader& file) { file.next = 0; }); },
         .count = [](void* state) { return static_cast<RowReader*>(state)->header.shape[0]; }});
}

Value create_npy_rows(const fs::path& path) {
    if (path.extension() != ".npy")
        throw expr::Error(ErrorKind::File, "rows are written to a .npy file").at(path.string());
    check_saveable(path);
    return make_rows(
        {.state = expr::placing_errors(path.string(), [&] { return new RowWriter(path); }),
         .write =
             [](void* state, kiln_value* rows) {
                 return on_file<RowWriter>(state, [&](RowWriter& file) { file.write(as_tensor(rows)); });
             },
         .release = [](void* state) { delete static_cast<RowWriter*>(state); },
         .finish = [](void* state) { return on_file<RowWriter>(state, [](RowWriter& file) { file.finish(); }); }});
}

}  // namespace kiln::runtime
