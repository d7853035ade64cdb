// Calls of OpenBLAS, and its factorisations.

#include <cstring>

#include "expr/graph/routines.hpp"
#include "runtime/cpu/libraries.hpp"
#include "runtime/cpu/openblas.hpp"
#include "runtime/cpu/workers.hpp"

namespace kiln::runtime {
namespace {

using expr::Routine;

// Asks LAPACK how much room `call(work, length)` wants, and then calls it with that.
template <class Call>
void with_workspace(DType dtype, Call call) {
    Slot wanted{};
    call(static_cast<void*>(&wanted), -1);
    // A float32 may have rounded the answer down.
    const int length = library_size(std::int64_t(expr::load(dtype, &wanted).real * (1 + 1e-6)) + 1);
    std::vector<char> work(std::size_t(length) * size_of(dtype));
    call(static_cast<void*>(work.data()), length);
}

void factor_qr(DType dtype, void* a, int rows, int columns, void* q) {
    const int rank = std::min(rows, columns);
    std::vector<Slot> reflectors(rank);
    int info = 0;
    with_workspace(dtype, [&](void* work, int length) {
        Fortran(dtype, "geqrf")(rows, columns, a, rows, reflectors.data(), work, length, &info);
    });
    std::memcpy(q, a, std::size_t(rows) * rank * size_of(dtype));
    const Fortran expand(dtype, kind_of(dtype) == expr::Complex ? "ungqr" : "orgqr");
    with_workspace(dtype, [&](void* work, int length) {
        expand(rows, rank, rank, q, rows, reflectors.data(), work, length, &info);
    });
}

void factor_svd(DType dtype, bool full, void* a, int rows, int columns, const std::array<void*, 4>& out) {
    const bool is_complex = kind_of(dtype) == expr::Complex;
    std::vector<int> integers(8 * std::size_t(columns));
    std::vector<double> reals(is_complex ? std::size_t(columns) * (5 * std::size_t(columns) + 2 * std::size_t(rows) + 7)
                                         : 0);
    const Fortran gesdd(dtype, "gesdd");
    with_workspace(dtype, [&](void* work, int length) {
        const auto call = [&](auto... rest) {
            gesdd(full ? "A" : "S", rows, columns, a, rows, out[1], out[0], rows, out[2], columns, work, length,
                  rest...);
        };
        is_complex ? call(reals.data(), integers.data(), out[3]) : call(integers.data(), out[3]);
    });
}

void factor_eigh(DType dtype, void* a, int n, void* values, void* info) {
    const bool is_complex = kind_of(dtype) == expr::Complex;
    const int integer_count = 3 + 5 * n, real_count = is_complex ? library_size(1 + 5LL * n + 2LL * n * n) : 0;
    std::vector<int> integers(integer_count);
    std::vector<double> reals(real_count);
    const Fortran solver(dtype, is_complex ? "heevd" : "syevd");
    with_workspace(dtype, [&](void* work, int length) {
        const auto call = [&](auto... rest) {
            solver("V", "L", n, a, n, values, work, length, rest..., integers.data(), integer_count, info);
        };
        is_complex ? call(reals.data(), real_count) : call();
    });
}

}  // namespace

std::string blas_version() { return openblas().get<const char* (*)()>("openblas_get_config")(); }

void call_blas(NodeRef node, const Operands& operands, const Operands& results, int workers) {
    // OpenBLAS's count is the process's, so it is touched only once a caller asks for one.
    static std::atomic<int> asked = 0;
    if (workers == 0 && shares_cores()) workers = core_count();
    if (asked.exchange(workers) != workers)
        openblas().get<void (*)(int)>("openblas_set_num_threads")(workers ? workers : core_count());

    const DType dtype = node->dtype;
    const Routine routine = expr::routine_of(node);
    if (multiplies(routine)) return multiply_on_cpu(node, operands, results[0], workers);

    const Matrices a(operands.front(), size_of(dtype)), b(operands.back(), size_of(dtype));
    const int n = a.rows;
    std::vector<int> pivots(n);
    for (std::int64_t i = 0; i < a.count; ++i) {
        const auto result = [&](std::size_t which) {
            return static_cast<char*>(results[which].data) +
                   i * (node->results[which]->size() / a.count) * size_of(node->results[which]->dtype);
        };
        switch (routine) {
        case Routine::Solve: Fortran(dtype, "gesv")(n, b.columns, a[i], n, pivots.data(), b[i], n, result(1)); break;
        case Routine::Lu: Fortran(dtype, "getrf")(n, n, a[i], n, result(1), result(2)); break;
        case Routine::Cholesky: Fortran(dtype, "potrf")("L", n, a[i], n, result(1)); break;
        case Routine::SolveTriangular:
            Fortran(dtype, "trsm")("L", node->attrs[1] ? "L" : "U", "N", node->attrs[2] ? "U" : "N", n, b.columns,
                                   number_as(dtype, 1), a[i], n, b[i], n);
            break;
        case Routine::Qr: factor_qr(dtype, a[i], a.rows, a.columns, result(1)); break;
        case Routine::Svd:
            factor_svd(dtype, node->attrs[1] != 0, a[i], a.rows, a.columns,
                       {result(0), result(1), result(2), result(3)});
            break;
        default: factor_eigh(dtype, a[i], n, result(0), result(2));
        }
    }
}

}  // namespace kiln::runtime
