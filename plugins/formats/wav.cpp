// WAV, through libsndfile.

#include <sndfile.h>

#include <climits>
#include <cmath>

#include "arrays.hpp"
#include "files.hpp"

namespace formats {
namespace {

using Sound = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

constexpr int most_channels = 1024;
constexpr double full_scale = 32768;

// libsndfile would give what there is of a file that is cut short, and would take other formats too.
void require_whole_wav(InputFile& file) {
    const bool is_long = file.has_at(0, "RF64"), is_big_endian = file.has_at(0, "RIFX");
    if (!(file.has_at(0, "RIFF") || is_long || is_big_endian) || !file.has_at(8, "WAVE"))
        refuse_file("is not a WAV file: it lacks the signature at offset 0");
    for (std::uint64_t chunk = 12;;) {
        std::uint64_t bytes = file.read_number(chunk + 4, 4);
        if (is_big_endian) bytes = __builtin_bswap32(std::uint32_t(bytes));
        if (file.has_at(chunk, "data")) {
            // A program that writes to a pipe cannot know the length, and puts one of these.
            const bool is_unknown = bytes == 0xFFFFFFFF || (bytes >= 0x7FFF0000 && bytes <= 0x80000000);
            constexpr int long_length_offset = 28;
            return file.require_range(chunk + 8, is_long      ? file.read_number(long_length_offset, 8)
                                                 : is_unknown ? 0
                                                              : bytes);
        }
        chunk += 8 + bytes + bytes % 2;
    }
}

// Throws the cause by `refuse`.
Sound open_sound(const Job& job, int mode, SF_INFO& info, void (*refuse)(const std::string&)) {
    // libsndfile keeps the cause of a failed open in a global.
    static std::mutex opening;
    const std::lock_guard lock(opening);
    // The name "-" alone would mean a standard stream.
    Sound sound(sf_open(std::filesystem::absolute(path_of(job)).c_str(), mode, &info), sf_close);
    if (!sound) refuse(sf_strerror(nullptr));
    return sound;
}

std::vector<short> to_pcm(const Job& job, const Tensor& samples) {
    const std::vector<float> levels = samples.to_vector<float>();
    std::vector<short> pcm(levels.size());
    std::int64_t clipped = 0;
    float peak = 0;
    for (std::size_t at = 0; at < levels.size(); ++at) {
        if (std::isnan(levels[at]))
            require(false, "the samples have NaN in frame ", at / (samples.size() / samples.shape()[0]));
        clipped += std::abs(levels[at]) > 1;
        peak = std::max(peak, std::abs(levels[at]));
        pcm[at] = short(std::lrint(std::clamp(levels[at] * full_scale, -full_scale, full_scale - 1)));
    }
    if (clipped > 0)
        job.run.warn(
            kiln::text("clipped ", clipped, " of ", levels.size(), " samples to within -1 and 1; the peak is ", peak));
    return pcm;
}

}  // namespace

Value load_wav(const Job& job) {
    InputFile file(job);
    require_whole_wav(file);
    SF_INFO info{};
    const Sound sound =
        open_sound(job, SFM_READ, info, [](const std::string& cause) { refuse_file("has a bad header: ", cause); });
    // No encoding packs a byte with nearly this many samples.
    constexpr std::uint64_t densest = 64;
    if (bytes_of({info.frames, info.channels}, 1) / densest > file.size())
        refuse_file("claims ", info.frames, " frames, more than ", file.size(), " bytes can hold");
    const int encoding = info.format & SF_FORMAT_SUBMASK;
    const bool is_wide = encoding == SF_FORMAT_PCM_32 || encoding == SF_FORMAT_DOUBLE;
    const Tensor samples = new_array(is_wide ? kiln::float64 : kiln::float32, {info.frames, info.channels});
    const sf_count_t frames = is_wide ? sf_readf_double(sound.get(), static_cast<double*>(samples.data()), info.frames)
                                      : sf_readf_float(sound.get(), static_cast<float*>(samples.data()), info.frames);
    if (frames != info.frames) refuse_file("is cut short after ", frames, " of its ", info.frames, " frames");
    return kiln::record({{"samples", samples}, {"rate", info.samplerate}});
}

void save_wav(const Job& job) {
    const Value value = job.input("value");
    require(value.contains("samples") && value.contains("rate"), "a sound is a record of samples and rate");
    const Tensor samples = as_array(job, value["samples"], "samples");
    const Shape shape = samples.shape();
    const std::int64_t channels = shape.size() == 2 ? shape[1] : 1, rate = value["rate"].as_int();
    require((shape.size() == 1 || shape.size() == 2) && channels >= 1 && channels <= most_channels,
            "samples must be frames, or frames x channels with 1 to ", most_channels, " channels, not ", shape);
    require(is_floating(samples.dtype()), "samples must be floats within -1 and 1, not ",
            kiln_dtype_name(samples.dtype()));
    require(rate > 0 && rate <= INT_MAX, "the rate cannot be ", rate);
    const std::vector<short> pcm = to_pcm(job, samples);
    const bool is_long = pcm.size() * sizeof(short) > 0xFFFF0000;
    SF_INFO info{.samplerate = int(rate),
                 .channels = int(channels),
                 .format = (is_long ? SF_FORMAT_RF64 : SF_FORMAT_WAV) | SF_FORMAT_PCM_16};
    Sound sound = open_sound(job, SFM_WRITE, info, fail_to_write);
    if (sf_writef_short(sound.get(), pcm.data(), shape[0]) != shape[0]) fail_to_write(sf_strerror(sound.get()));
    if (const int error = sf_close(sound.release())) fail_to_write(sf_error_number(error));
}

}  // namespace formats
