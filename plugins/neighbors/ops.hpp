#pragma once

#include "job.hpp"

namespace neighbors {

Value distances(Job& job);
Value knn(Job& job);
Value load_vectors(Job& job);
Value most_similar(Job& job);
Value kmeans(Job& job);
Value predict(Job& job);

// Each is queries x k.
struct Neighbours {
    Value indices, distances;
};
Neighbours search(const Job& job, const Tensor& points, const Tensor& queries, const Metric& metric, std::int64_t k);

// A record of `words` and `vectors`, from a text file and the job's `limit`.
Value read_vectors(const Job& job, const std::string& path);

}  // namespace neighbors
