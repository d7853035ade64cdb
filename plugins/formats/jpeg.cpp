// JPEG, through libjpeg. Its callbacks throw where C would longjmp, so that destructors run.

#include <cstdio>
#include <cstring>
// This needs FILE,
#include <jpeglib.h>
// and this the configuration that it reads.
#include <jerror.h>

#include "arrays.hpp"
#include "files.hpp"
#include "picture.hpp"

namespace formats {
namespace {

constexpr int jpeg_quality = 95;

std::string jpeg_message(j_common_ptr codec) {
    char message[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, message);
    return message;
}

[[noreturn]] void refuse_jpeg(j_common_ptr codec) {
    if (codec->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    const std::size_t size = static_cast<const std::string*>(codec->client_data)->size();
    if (codec->err->msg_code == JWRN_JPEG_EOF) refuse_file("is cut short at offset ", size);
    refuse_file("is damaged near offset ", size - reinterpret_cast<j_decompress_ptr>(codec)->src->bytes_in_buffer, ": ",
                jpeg_message(codec));
}

// libjpeg only warns when it makes pixels up. These warnings are the ones that cost none.
void refuse_lost_pixels(j_common_ptr codec, int level) {
    constexpr int harmless[] = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
    if (level < 0 && std::ranges::count(harmless, codec->err->msg_code) == 0) refuse_jpeg(codec);
}

template <class State>
struct JpegCodec : State {
    explicit JpegCodec(void (*on_error)(j_common_ptr)) : State{} {
        this->err = jpeg_std_error(&errors);
        errors.error_exit = on_error;
    }
    JpegCodec(const JpegCodec&) = delete;
    ~JpegCodec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<State*>(this))); }

    jpeg_error_mgr errors;
};

// Adobe's programs, which make such files, store each ink inverted.
void inks_to_rgb(const std::vector<JSAMPLE>& inks, JSAMPLE* rgb) {
    for (std::size_t pixel = 0; pixel < inks.size(); pixel += 4)
        for (int channel = 0; channel < 3; ++channel)
            *rgb++ = JSAMPLE((inks[pixel + channel] * inks[pixel + 3] + 127) / 255);
}

}  // namespace

Value load_jpeg(const Job& job) {
    InputFile file(job);
    if (!file.has_at(0, "\xFF\xD8")) refuse_file("is not a JPEG: it lacks the signature at offset 0");
    std::string bytes = file.read(0, file.size());
    JpegCodec<jpeg_decompress_struct> codec(refuse_jpeg);
    codec.errors.emit_message = refuse_lost_pixels;
    codec.client_data = &bytes;
    jpeg_create_decompress(&codec);
    jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_read_header(&codec, TRUE);
    // Each block of 8 x 8 pixels takes at least a bit.
    if (std::uint64_t(codec.image_height) * codec.image_width / (DCTSIZE2 * 8) > bytes.size())
        refuse_file("claims ", codec.image_height, " x ", codec.image_width, " pixels, more than ", bytes.size(),
                    " bytes can hold");
    jpeg_start_decompress(&codec);

    const bool has_inks = codec.out_color_space == JCS_CMYK;
    const std::size_t channels = has_inks ? 3 : codec.output_components, width = codec.output_width;
    Tensor image = new_array(kiln::uint8, image_shape(codec.output_height, width, channels));
    std::vector<JSAMPLE> inks(has_inks ? 4 * width : 0);
    for (std::size_t y = 0; y < codec.output_height; ++y) {
        JSAMPLE* const row = static_cast<JSAMPLE*>(image.data()) + y * width * channels;
        JSAMPLE* decoded = has_inks ? inks.data() : row;
        jpeg_read_scanlines(&codec, &decoded, 1);
        inks_to_rgb(inks, row);
    }
    jpeg_finish_decompress(&codec);
    return image;
}

void save_jpeg(const Job& job) {
    Picture picture(job, JPEG_MAX_DIMENSION);
    picture.remove_alpha();
    std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path_of(job).c_str(), "wb"), std::fclose);
    if (!file) fail_to_write(std::strerror(errno));
    JpegCodec<jpeg_compress_struct> codec([](j_common_ptr own) { fail_to_write(jpeg_message(own)); });
    jpeg_create_compress(&codec);
    jpeg_stdio_dest(&codec, file.get());
    codec.image_height = picture.height;
    codec.image_width = picture.width;
    codec.input_components = int(picture.channels);
    codec.in_color_space = picture.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&codec);
    jpeg_set_quality(&codec, jpeg_quality, TRUE);
    // Colour at full resolution, or a figure's thin lines would lose theirs.
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&codec, TRUE);
    for (std::int64_t y = 0; y < picture.height; ++y) {
        JSAMPLE* row = picture.row(y);
        jpeg_write_scanlines(&codec, &row, 1);
    }
    jpeg_finish_compress(&codec);
    if (std::fclose(file.release()) != 0) fail_to_write(std::strerror(errno));
}

}  // namespace formats
