// Fourier transforms of rows: into the lanes of vectors, through stockham.hpp, and out again.

#include "expr/graph/routines.hpp"
#include "runtime/cpu/libraries.hpp"
#include "runtime/cpu/stockham.hpp"
#include "runtime/cpu/workers.hpp"

// The choice is made as the library loads, before ThreadSanitizer has started.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define KILN_WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define KILN_WIDEST_VECTORS
#endif

namespace kiln::runtime {
namespace {

using expr::FftKind;

// An inverse is the forward transform between two conjugations. Real rows of even length are taken as complex rows of
// half of it.
template <class Real>
class RowTransform {
public:
    RowTransform(FftKind kind, std::size_t length, const Operand& input, const Operand& output)
        : kind_(kind),
          is_halved_((kind == FftKind::RealForward || kind == FftKind::RealInverse) && length % 2 == 0),
          points_(is_halved_ ? length / 2 : length),
          plan_(points_),
          twist_(stockham::roots_of_unity<Real>(length, is_halved_ ? points_ + 1 : 0)),
          input_(static_cast<const Real*>(input.data)),
          output_(static_cast<Real*>(output.data)),
          taken_(input.shape.back() * (kind == FftKind::RealForward ? 1 : 2)),
          given_(output.shape.back() * (kind == FftKind::RealInverse ? 1 : 2)) {}

    // Long rows go one at a time, to bound the room that they take.
    bool suits_lanes(std::size_t rows) const { return rows >= 3 && plan_.room <= 1 << 17; }
    // In Reals, for one worker.
    std::size_t room(std::size_t rows) const { return 4 * (plan_.room + 1) * (suits_lanes(rows) ? widest : 1); }

    KILN_INLINE void operator()(std::size_t first, std::size_t last, void* room) const {
        for (; suits_lanes(last - first); first = std::min(first + widest, last)) run<widest>(first, last, room);
        for (; first < last; ++first) run<1>(first, last, room);
    }

    static constexpr std::size_t widest = 32 / sizeof(Real);

private:
    // Lanes past `last` repeat the row before it.
    template <int lanes>
    KILN_INLINE void run(std::size_t first, std::size_t last, void* room) const {
        using Point = stockham::Point<Real, lanes>;
        Point *const row = static_cast<Point*>(room), *const spare = row + plan_.room + 1;
        const bool is_inverse = kind_ == FftKind::Inverse || kind_ == FftKind::RealInverse;
        const Real* from[lanes];
        Real* to[lanes];
        for (int lane = 0; lane < lanes; ++lane) {
            from[lane] = input_ + std::min(first + lane, last - 1) * taken_;
            to[lane] = output_ + std::min(first + lane, last - 1) * given_;
        }

        const bool takes_pairs = kind_ != FftKind::RealForward || is_halved_;
        const std::size_t step = takes_pairs ? 2 : 1;
        for (std::size_t k = 0; k * step < taken_; ++k) {
            Point point{};
#pragma GCC unroll 8
            for (int lane = 0; lane < lanes; ++lane) point.re[lane] = from[lane][k * step];
            if (takes_pairs)
#pragma GCC unroll 8
                for (int lane = 0; lane < lanes; ++lane) point.im[lane] = from[lane][2 * k + 1];
            row[k] = is_inverse ? point.conjugate() : point;
        }
        if (kind_ == FftKind::RealInverse && is_halved_) untangle(row, 1);
        if (kind_ == FftKind::RealInverse && !is_halved_)
            for (std::size_t k = taken_ / 2; k < points_; ++k) row[k] = row[points_ - k].conjugate();

        Point* const result = plan_(row, spare);
        if (kind_ == FftKind::RealForward && is_halved_) {
            result[points_] = result[0];
            untangle(result, 0.5);
        }
        const bool gives_pairs = kind_ != FftKind::RealInverse || is_halved_;
        for (std::size_t k = 0; k < (gives_pairs ? given_ / 2 : given_); ++k) {
            const Point point = is_inverse ? result[k].conjugate() : result[k];
#pragma GCC unroll 8
            for (int lane = 0; lane < lanes; ++lane)
                if (gives_pairs)
                    to[lane][2 * k] = point.re[lane], to[lane][2 * k + 1] = point.im[lane];
                else
                    to[lane][k] = point.re[lane];
        }
    }

    // Between the spectrum of the half-length complex row and that of the real one. On conjugates it undoes itself.
    template <class Point>
    KILN_INLINE void untangle(Point* row, Real scale) const {
        for (std::size_t k = 0; 2 * k <= points_; ++k) {
            const Point mirrored = row[points_ - k].conjugate();
            const Point even = row[k] + mirrored, odd = (row[k] - mirrored).over_i() * twist_[k];
            row[k] = (even + odd) * scale;
            row[points_ - k] = (even - odd).conjugate() * scale;
        }
    }

    FftKind kind_;
    bool is_halved_;
    std::size_t points_;
    stockham::Plan<Real> plan_;
    std::vector<std::complex<Real>> twist_;
    const Real* input_;
    Real* output_;
    // The Reals in a row of each.
    std::size_t taken_, given_;
};

KILN_WIDEST_VECTORS void transform_part(const RowTransform<float>& transform, std::size_t first, std::size_t last,
                                        void* room) {
    transform(first, last, room);
}
KILN_WIDEST_VECTORS void transform_part(const RowTransform<double>& transform, std::size_t first, std::size_t last,
                                        void* room) {
    transform(first, last, room);
}

template <class Real>
void transform_rows(FftKind kind, std::size_t length, const Operand& input, const Operand& output, int workers) {
    const RowTransform<Real> transform(kind, length, input, output);
    const std::size_t rows = expr::element_count(input.shape) / input.shape.back();
    const std::size_t parts =
        std::min({std::size_t(workers ? workers : core_count()), rows, 1 + (rows * length >> 13)});
    struct alignas(64) Line {
        Real numbers[64 / sizeof(Real)];
    };
    const std::size_t lines = transform.room(expr::ceil_div(rows, parts)) * sizeof(Real) / sizeof(Line) + 1;
    const auto room = std::make_unique_for_overwrite<Line[]>(parts * lines);
    parallel_for(std::int64_t(parts), 1, workers, [&](std::size_t part, std::size_t end) {
        for (; part < end; ++part)
            transform_part(transform, rows * part / parts, rows * (part + 1) / parts, &room[part * lines]);
    });
}

}  // namespace

void transform_on_cpu(NodeRef node, const Operand& input, const Operand& output, int workers) {
    const auto transform = real_of(node->dtype) == DType::F32 ? transform_rows<float> : transform_rows<double>;
    transform(FftKind(node->attrs[1]), node->attrs[2], input, output, workers);
}

}  // namespace kiln::runtime
