#pragma once

// DNA as a vector of small numbers.

#include <kiln/plugin.hpp>

namespace motifs {

using kiln::Job;
using kiln::Tensor;
using kiln::Value;

// By their numbers.
inline constexpr std::string_view base_letters = "ACGTN";

// Appends the bases of `letters`, passing over white space. Gives the place of the first that is no base, or npos.
std::size_t append_bases(std::string_view letters, std::vector<std::uint8_t>& bases);
// Why the character that starts `rest` is no base.
std::string fault_of(std::string_view rest);

struct Sequences {
    // On any device.
    Tensor bases;
    std::vector<std::int64_t> starts;
    // Or none.
    Value names = {};
};

Sequences sequences_of(const Job& job);
Value read_fasta(const Job& job);

}  // namespace motifs
