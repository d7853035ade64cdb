#include "runtime/cuda/libraries.hpp"

#include <cublas_v2.h>
#include <cufft.h>
#include <cufftXt.h>
#include <cusolverDn.h>

#include <cctype>

#include "expr/graph/routines.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/ordering.hpp"
#include "runtime/product.hpp"

namespace kiln::runtime {
namespace {

using expr::FftKind;
using expr::Routine;

constexpr const char* remedy =
    "it comes with the CUDA toolkit; install that, or add its lib64 folder to LD_LIBRARY_PATH";
constexpr std::size_t most_transform_plans = 64;

const SharedLibrary& cublas() {
    static const SharedLibrary library("libcublas.so." KILN_QUOTE_EXPANDED(CUBLAS_VER_MAJOR), remedy);
    return library;
}

const SharedLibrary& cusolver() {
    static const SharedLibrary library("libcusolver.so." KILN_QUOTE_EXPANDED(CUSOLVER_VER_MAJOR), remedy);
    return library;
}

const SharedLibrary& cufft() {
    static const SharedLibrary library("libcufft.so." KILN_QUOTE_EXPANDED(CUFFT_VER_MAJOR), remedy);
    return library;
}

void check_status(int status, std::string_view call) {
    static_assert(int(CUSOLVER_STATUS_ALLOC_FAILED) == int(CUFFT_ALLOC_FAILED));
    if (status == (call.starts_with("cublas") ? int(CUBLAS_STATUS_ALLOC_FAILED) : int(CUFFT_ALLOC_FAILED)))
        fail(ErrorKind::Memory, "{} found no room on the GPU", call);
    if (status != 0) fail(ErrorKind::Device, "{} failed with status {}", call, status);
}

#define KILN_CALL(library, function, ...) check_status(KILN_IMPORT(library, function)(__VA_ARGS__), #function)

// Calls the function of a family, such as cusolverDn?getrf, that is for `dtype`. They differ only in pointer types.
template <class... Args>
void call_typed(const SharedLibrary& library, std::string name, DType dtype, Args... args) {
    name[name.find('?')] = char(std::toupper(blas_letter(dtype)));
    check_status(library.get<int (*)(Args...)>(name)(args...), name);
}

cudaDataType data_type(DType dtype) {
    return dtype == DType::F32    ? CUDA_R_32F
           : dtype == DType::F16  ? CUDA_R_16F
           : dtype == DType::BF16 ? CUDA_R_16BF
           : dtype == DType::F64  ? CUDA_R_64F
           : dtype == DType::C64  ? CUDA_C_32F
                                  : CUDA_C_64F;
}

}  // namespace

void survey_cuda_libraries(std::vector<Finding>& findings) {
    for (const auto& [name, library] : {std::pair{"cuBLAS", &cublas}, {"cuSOLVER", &cusolver}, {"cuFFT", &cufft}}) {
        findings.push_back(finding(name, [name = std::string(name), library = library]() mutable {
            for (char& letter : name) letter = char(std::tolower(letter));
            const auto property = library().get<int (*)(libraryPropertyType, int*)>(name + "GetProperty");
            int major = 0, minor = 0;
            property(MAJOR_VERSION, &major);
            property(MINOR_VERSION, &minor);
            return fmt::format("{}.{}", major, minor);
        }));
    }
}

cublasContext* CudaLibraries::blas() {
    if (!blas_) KILN_CALL(cublas(), cublasCreate, &blas_);
    if (std::exchange(blas_stream_, device_.stream) != device_.stream)
        KILN_CALL(cublas(), cublasSetStream, blas_, static_cast<cudaStream_t>(device_.stream));
    return blas_;
}

cusolverDnContext* CudaLibraries::solver() {
    if (!solver_) KILN_CALL(cusolver(), cusolverDnCreate, &solver_);
    KILN_CALL(cusolver(), cusolverDnSetStream, solver_, static_cast<cudaStream_t>(device_.stream));
    return solver_;
}

void CudaLibraries::call(NodeRef node, const Operands& operands, const Operands& results, bool fast) {
    const std::lock_guard lock(mutex_);
    if (node->op == expr::Op::Scatter || expr::routine_of(node) == Routine::Sort)
        order(node, operands, results);
    else if (multiplies(expr::routine_of(node)))
        multiply(node, operands, results[0], fast || node->attrs.size() > 1);
    else if (expr::routine_of(node) == Routine::Fft)
        transform(node, operands[0], results[0]);
    else
        factor(node, operands, results);
}

void CudaLibraries::multiply(NodeRef node, const Operands& operands, const Operand& result, bool fast) {
    const DType dtype = node->dtype;
    using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                    const void*, cudaDataType, int, long long, const void*, cudaDataType, int,
                                    long long, const void*, void*, cudaDataType, int, long long, int,
                                    cublasComputeType_t, cublasGemmAlgo_t);
    static const auto gemm = cublas().get<Gemm>("cublasGemmStridedBatchedEx");
    const DType wide = computed_as(dtype);
    const Slot one = number_as(wide, 1), kept = number_as(wide, operands.size() > 2);
    const cudaDataType type = data_type(dtype);
    const cublasComputeType_t compute = real_of(dtype) == DType::F64 ? CUBLAS_COMPUTE_64F
                                        : fast && wide == dtype      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                     : CUBLAS_COMPUTE_32F;
    const auto operation = [](const Product::Matrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    for_each_product(dtype, operands, result, [&](const Product& p) {
        if (expr::routine_of(node) == Routine::Gram)
            return call_typed(cublas(), "cublas?syrk_v2", dtype, blas(), CUBLAS_FILL_MODE_UPPER, operation(p.first),
                              int(p.m), int(p.k), &one, p.first.data, int(p.first.leading), &kept, p.result.data,
                              int(p.result.leading));
        check_status(gemm(blas(), operation(p.first), operation(p.second), int(p.m), int(p.n), int(p.k), &one,
                          p.first.data, type, int(p.first.leading), p.first.stride, p.second.data, type,
                          int(p.second.leading), p.second.stride, &kept, p.result.data, data_type(wide),
                          int(p.result.leading), p.result.stride, library_size(p.batch), compute, CUBLAS_GEMM_DEFAULT),
                     "cublasGemmStridedBatchedEx");
    });
}

void CudaLibraries::factor(NodeRef node, const Operands& operands, const Operands& results) {
    const DType dtype = node->dtype;
    const bool is_complex = kind_of(dtype) == expr::Complex;
    const Matrices a(operands.front(), size_of(dtype)), b(operands.back(), size_of(dtype));
    const int n = a.rows, rank = std::min(a.rows, a.columns);
    const auto call = [&](const std::string& name, auto... args) {
        call_typed(cusolver(), "cusolverDn?" + name, dtype, solver(), args...);
    };
    std::shared_ptr<void> work;
    int length = 0;
    const auto reserve = [&](const std::string& name, auto... args) {
        call(name + "_bufferSize", args..., &length);
        work = device_.allocate(std::size_t(length) * size_of(dtype));
    };
    // Room for pivots or reflectors, and for a status that nobody reads.
    const std::shared_ptr<void> scratch = device_.allocate(std::size_t(n) * sizeof(Slot)),
                                unread = device_.allocate(sizeof(int));
    constexpr cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;

    for (std::int64_t i = 0; i < a.count; ++i) {
        const auto result = [&](std::size_t which) -> void* {
            return static_cast<char*>(results[which].data) +
                   i * (node->results[which]->size() / a.count) * size_of(node->results[which]->dtype);
        };
        switch (expr::routine_of(node)) {
        case Routine::Solve:
            reserve("getrf", n, n, a[i], n);
            call("getrf", n, n, a[i], n, work.get(), scratch.get(), result(1));
            call("getrs", CUBLAS_OP_N, n, b.columns, a[i], n, scratch.get(), b[i], n, unread.get());
            break;
        case Routine::Lu:
            reserve("getrf", n, n, a[i], n);
            call("getrf", n, n, a[i], n, work.get(), result(1), result(2));
            break;
        case Routine::Cholesky:
            reserve("potrf", lower, n, a[i], n);
            call("potrf", lower, n, a[i], n, work.get(), length, result(1));
            break;
        case Routine::SolveTriangular: {
            const Slot one = number_as(dtype, 1);
            call_typed(cublas(), "cublas?trsm_v2", dtype, blas(), CUBLAS_SIDE_LEFT,
                       node->attrs[1] ? lower : CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N,
                       node->attrs[2] ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, n, b.columns, &one, a[i], n, b[i], n);
            break;
        }
        case Routine::Qr: {
            const std::string expand = is_complex ? "ungqr" : "orgqr";
            reserve("geqrf", n, a.columns, a[i], n);
            call("geqrf", n, a.columns, a[i], n, scratch.get(), work.get(), length, unread.get());
            device_.copy(result(1), a[i], std::size_t(n) * rank * size_of(dtype));
            reserve(expand, n, rank, rank, result(1), n, scratch.get());
            call(expand, n, rank, rank, result(1), n, scratch.get(), work.get(), length, unread.get());
            break;
        }
        case Routine::Svd: {
            const signed char job = node->attrs[1] ? 'A' : 'S';
            reserve("gesvd", n, a.columns);
            call("gesvd", job, job, n, a.columns, a[i], n, result(1), result(0), n, result(2), a.columns, work.get(),
                 length, scratch.get(), result(3));
            break;
        }
        default: {
            const std::string name = is_complex ? "heevd" : "syevd";
            reserve(name, CUSOLVER_EIG_MODE_VECTOR, lower, n, a[i], n, result(0));
            call(name, CUSOLVER_EIG_MODE_VECTOR, lower, n, a[i], n, result(0), work.get(), length, result(2));
        }
        }
    }
}

void CudaLibraries::transform(NodeRef node, const Operand& input, const Operand& output) {
    const auto kind = FftKind(node->attrs[1]);
    const bool single = real_of(node->dtype) == DType::F32;
    const cufftType type = kind == FftKind::RealForward   ? (single ? CUFFT_R2C : CUFFT_D2Z)
                           : kind == FftKind::RealInverse ? (single ? CUFFT_C2R : CUFFT_Z2D)
                           : single                       ? CUFFT_C2C
                                                          : CUFFT_Z2Z;
    long long length = node->attrs[2];
    const long long batch = expr::element_count(input.shape) / input.shape.back();
    if (!transforms_.contains({type, length, batch})) {
        if (transforms_.size() == most_transform_plans) {
            device_.synchronize();
            for (const auto& [key, old] : std::exchange(transforms_, {})) KILN_CALL(cufft(), cufftDestroy, old.first);
        }
        cufftHandle plan = 0;
        std::size_t room = 0;
        KILN_CALL(cufft(), cufftCreate, &plan);
        try {
            KILN_CALL(cufft(), cufftSetAutoAllocation, plan, 0);
            KILN_CALL(cufft(), cufftMakePlanMany64, plan, 1, &length, nullptr, 1, 0, nullptr, 1, 0, type, batch, &room);
        } catch (const expr::Error&) {
            KILN_IMPORT(cufft(), cufftDestroy)(plan);
            throw;
        }
        transforms_[{type, length, batch}] = {plan, room};
    }
    const auto [plan, room] = transforms_.at({type, length, batch});
    const std::shared_ptr<void> work = device_.allocate(room);
    KILN_CALL(cufft(), cufftSetStream, plan, static_cast<cudaStream_t>(device_.stream));
    KILN_CALL(cufft(), cufftSetWorkArea, plan, work.get());
    KILN_CALL(cufft(), cufftXtExec, plan, input.data, output.data,
              kind == FftKind::Forward || kind == FftKind::RealForward ? CUFFT_FORWARD : CUFFT_INVERSE);
}

void CudaLibraries::order(NodeRef node, const Operands& operands, const Operands& results) {
    static const auto perform =
        SharedLibrary(own_folder() / "libkiln_ordering.so", "sorting on a GPU needs kiln to be built with nvcc")
            .get<decltype(&kiln_order)>("kiln_order");
    std::vector<std::shared_ptr<void>> blocks;
    const bool scatters = node->op == expr::Op::Scatter;
    const Ordering job{
        .task = !scatters                                                 ? Ordering::Sort
                : expr::Collision(node->attrs[0]) == expr::Collision::Add ? Ordering::AddInOrder
                                                                          : Ordering::KeepLast,
        .dtype = node->dtype,
        .count = expr::element_count(operands[0].shape),
        .length = results[0].shape.back(),
        .keys = operands[0].data,
        .values = operands.back().data,
        .result = results[0].data,
        .order = results.size() > 1 ? static_cast<std::int64_t*>(results[1].data) : nullptr,
        .stream = device_.stream,
        .allocate = [&](std::size_t bytes) { return blocks.emplace_back(device_.allocate(bytes)).get(); }};
    if (const char* problem = perform(job)) fail(ErrorKind::Device, "sorting on the GPU failed: {}", problem);
}

}  // namespace kiln::runtime
