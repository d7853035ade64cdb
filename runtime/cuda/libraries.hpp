#pragma once

#include <map>

#include "runtime/devices.hpp"

struct cublasContext;
struct cusolverDnContext;

namespace kiln::runtime {

// The routines of expr/graph/routines.hpp on one GPU. Each library is loaded when it is first needed.
class CudaLibraries {
public:
    explicit CudaLibraries(Device& device) : device_(device) {}

    void call(NodeRef node, const Operands& operands, const Operands& results, bool fast);

private:
    cublasContext* blas();
    cusolverDnContext* solver();
    void multiply(NodeRef node, const Operands& operands, const Operand& result, bool fast);
    void factor(NodeRef node, const Operands& operands, const Operands& results);
    void transform(NodeRef node, const Operand& input, const Operand& output);
    void order(NodeRef node, const Operands& operands, const Operands& results);

    Device& device_;
    // The libraries' handles serve one thread at a time.
    std::mutex mutex_;
    cublasContext* blas_ = nullptr;
    void* blas_stream_ = nullptr;
    cusolverDnContext* solver_ = nullptr;
    // cuFFT's plans and the room that they need, by type, length and batch.
    std::map<std::array<long long, 3>, std::pair<int, std::size_t>> transforms_;
};

void survey_cuda_libraries(std::vector<Finding>& findings);

}  // namespace kiln::runtime
