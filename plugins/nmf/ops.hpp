#pragma once

// The body of each op. A transform takes a model whose kind and version are checked.

#include "job.hpp"

namespace nmf {

Fields fit(Job& job, bool is_convolutive);
Fields transform(Job& job, const Value& model);
Fields reconstruct(Job& job, const Value& model);

Fields fit_semi(Job& job);
Fields transform_semi(Job& job, const Value& model);

Fields fit_kernel(Job& job);
Fields transform_kernel(Job& job, const Value& model);

}  // namespace nmf
