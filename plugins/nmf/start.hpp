#pragma once

// The factors to start from: given, random, or from the singular vectors.

#include "data.hpp"

namespace nmf {

// H is held transposed. Convolutive factors have a first axis of frames, or of shifts.
struct Factors {
    Value w, ht;
};

Factors starting_factors(const Job& job, const Data& data, bool is_convolutive);

}  // namespace nmf
