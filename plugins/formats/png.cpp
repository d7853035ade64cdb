// PNG, through libpng. Its callbacks throw where C would longjmp, so that destructors run.

#include <png.h>

#include "arrays.hpp"
#include "files.hpp"
#include "picture.hpp"

namespace formats {
namespace {

constexpr std::uint64_t best_deflate_ratio = 1032;

void ignore_png_warning(png_structp, const char*) {}

struct PngReader {
    explicit PngReader(InputFile& file) : file(file) {
        if (!info) throw std::bad_alloc();
        png_set_read_fn(png, this, [](png_structp own, png_bytep to, std::size_t bytes) {
            auto& reader = *static_cast<PngReader*>(png_get_io_ptr(own));
            reader.file.read(std::exchange(reader.offset, reader.offset + bytes), to, bytes);
        });
    }
    PngReader(const PngReader&) = delete;
    ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

    [[noreturn]] static void refuse(png_structp own, const char* cause) {
        refuse_file("is damaged before offset ", static_cast<PngReader*>(png_get_error_ptr(own))->offset, ": ", cause);
    }

    InputFile& file;
    std::uint64_t offset = 0;
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, refuse, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
};

struct PngWriter {
    explicit PngWriter(OutputFile& file) {
        if (!info) throw std::bad_alloc();
        const auto write = [](png_structp own, png_bytep from, std::size_t bytes) {
            static_cast<OutputFile*>(png_get_io_ptr(own))->write(from, bytes);
        };
        png_set_write_fn(png, &file, write, [](png_structp) {});
    }
    PngWriter(const PngWriter&) = delete;
    ~PngWriter() { png_destroy_write_struct(&png, &info); }

    [[noreturn]] static void fail(png_structp, const char* cause) { fail_to_write(cause); }

    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
};

}  // namespace

Value load_png(const Job& job) {
    InputFile file(job);
    if (!file.has_at(0, "\x89PNG")) refuse_file("is not a PNG: it lacks the signature at offset 0");
    PngReader reader(file);
    png_struct* const png = reader.png;
    // Only the chunks that decide pixels are kept.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png, reader.info);
    const std::uint32_t height = png_get_image_height(png, reader.info), width = png_get_image_width(png, reader.info);
    if (height * png_get_rowbytes(png, reader.info) / best_deflate_ratio > file.size())
        refuse_file("claims ", height, " x ", width, " pixels at offset 16, more than ", file.size(),
                    " bytes can hold");
    png_set_expand(png);
    png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader.info);

    Tensor image = new_array(png_get_bit_depth(png, reader.info) == 16 ? kiln::uint16 : kiln::uint8,
                             image_shape(height, width, png_get_channels(png, reader.info)));
    for (int pass = 0; pass < passes; ++pass)
        for (std::size_t y = 0; y < height; ++y)
            png_read_row(png, static_cast<png_bytep>(image.data()) + y * png_get_rowbytes(png, reader.info), nullptr);
    png_read_end(png, nullptr);
    return image;
}

void save_png(const Job& job) {
    constexpr int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    Picture picture(job, PNG_USER_WIDTH_MAX);
    OutputFile file(job);
    const PngWriter writer(file);
    png_set_IHDR(writer.png, writer.info, picture.width, picture.height, 8, colour_types[picture.channels - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(writer.png, writer.info);
    for (std::int64_t y = 0; y < picture.height; ++y) png_write_row(writer.png, picture.row(y));
    png_write_end(writer.png, nullptr);
    file.close();
}

}  // namespace formats
