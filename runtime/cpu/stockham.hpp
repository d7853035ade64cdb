#pragma once

// Forward Fourier transforms of several rows at once, one to each lane of a vector.

#include <bit>
#include <complex>
#include <numbers>
#include <vector>

// So that it takes the instruction set of its caller.
#define KILN_INLINE __attribute__((always_inline)) inline

namespace kiln::runtime::stockham {

template <class Real, int lanes>
struct alignas(2 * lanes * sizeof(Real)) Point {
    typedef Real Vector __attribute__((vector_size(lanes * sizeof(Real))));

    KILN_INLINE Point operator+(const Point& other) const { return {re + other.re, im + other.im}; }
    KILN_INLINE Point operator-(const Point& other) const { return {re - other.re, im - other.im}; }
    KILN_INLINE Point operator*(Real factor) const { return {re * factor, im * factor}; }
    KILN_INLINE Point operator*(std::complex<Real> factor) const {
        return {re * factor.real() - im * factor.imag(), re * factor.imag() + im * factor.real()};
    }
    KILN_INLINE Point conjugate() const { return {re, -im}; }
    KILN_INLINE Point over_i() const { return {im, -re}; }

    Vector re, im;
};

// The first `count` powers of exp(-2 pi i / n), each a product of two exact ones.
template <class Real>
std::vector<std::complex<Real>> roots_of_unity(std::size_t n, std::size_t count) {
    const auto root = [n](std::size_t k) {
        return std::complex<double>(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / n));
    };
    std::vector<std::complex<double>> fine(std::size_t{1} << std::bit_width(count) / 2);
    for (std::size_t k = 0; k < fine.size(); ++k) fine[k] = root(k);
    std::vector<std::complex<Real>> roots(count);
    for (std::size_t first = 0; first < count; first += fine.size()) {
        const std::complex<double> coarse = root(first);
        for (std::size_t k = first; k < std::min(first + fine.size(), count); ++k)
            roots[k] = std::complex<Real>(coarse * fine[k - first]);
    }
    return roots;
}

inline constexpr std::size_t largest_radix = 31;

// A pass takes time in proportion to its radix, so a length with a large factor goes through Bluestein's convolution.
template <class Real>
class Plan {
public:
    explicit Plan(std::size_t length)
        : room(has_large_factor(length) ? std::bit_ceil(2 * length - 1) : length),
          roots_(roots_of_unity<Real>(room, room)) {
        if (room == length) return;
        const auto halves = roots_of_unity<Real>(2 * length, 2 * length);
        std::vector<Point<Real, 1>> filter(room), spare(room);
        for (std::size_t k = 0; k < length; ++k) {
            chirp_.push_back(halves[__uint128_t(k) * k % halves.size()]);
            filter[k].re[0] = chirp_[k].real(), filter[k].im[0] = -chirp_[k].imag();
            filter[(room - k) % room] = filter[k];
        }
        const auto* transformed = by_passes(filter.data(), spare.data());
        for (std::size_t k = 0; k < room; ++k)
            spectrum_.emplace_back(transformed[k].re[0] / Real(room), transformed[k].im[0] / Real(room));
    }

    // Both arrays have `room` points. Gives the one that holds the result.
    template <class Item>
    KILN_INLINE Item* operator()(Item* row, Item* spare) const {
        if (!chirp_.empty())
            for (std::size_t k = 0; k < room; ++k) row[k] = k < chirp_.size() ? row[k] * chirp_[k] : Item{};
        for (bool is_last = chirp_.empty();; is_last = true) {
            if (by_passes(row, spare) != row) std::swap(row, spare);
            if (is_last) break;
            for (std::size_t k = 0; k < room; ++k) row[k] = (row[k] * spectrum_[k]).conjugate();
        }
        for (std::size_t k = 0; k < chirp_.size(); ++k) row[k] = row[k].conjugate() * chirp_[k];
        return row;
    }

    std::size_t room;

private:
    static bool has_large_factor(std::size_t length) {
        for (std::size_t factor = 2; factor <= largest_radix; ++factor)
            while (length % factor == 0) length /= factor;
        return length > 1;
    }

    template <class Item>
    KILN_INLINE Item* by_passes(Item* from, Item* to) const {
        for (std::size_t done = 1, radix = 4; done < room; done *= radix, std::swap(from, to)) {
            while (room / done % radix != 0) radix = radix == 4 ? 2 : radix == 2 ? 3 : radix + 2;
            switch (radix) {
            case 2: pass<2>(from, to, done, 2); break;
            case 3: pass<3>(from, to, done, 3); break;
            case 4: pass<4>(from, to, done, 4); break;
            case 5: pass<5>(from, to, done, 5); break;
            default: pass<largest_radix>(from, to, done, radix);
            }
        }
        return from;
    }

    // `done` is the product of the radices before this one.
    template <std::size_t most, class Item>
    KILN_INLINE void pass(const Item* __restrict from, Item* __restrict to, std::size_t done, std::size_t radix) const {
        const std::size_t apart = room / radix;
        for (std::size_t first = 0; first < apart; first += done)
            for (std::size_t at = first; at < first + done; ++at) {
                Item out[most];
                butterfly<most>(from + at, apart, radix, out);
                Item* const place = to + first * radix + (at - first);
                place[0] = out[0];
#pragma GCC unroll 4
                for (std::size_t k = 1; k < radix; ++k) place[k * done] = first ? out[k] * roots_[first * k] : out[k];
            }
    }

    template <std::size_t most, class Item>
    KILN_INLINE void butterfly(const Item* in, std::size_t apart, std::size_t radix, Item* out) const {
        if constexpr (most == 2) {
            out[0] = in[0] + in[apart], out[1] = in[0] - in[apart];
        } else if constexpr (most == 4) {
            const Item a = in[0] + in[2 * apart], b = in[0] - in[2 * apart];
            const Item c = in[apart] + in[3 * apart], d = (in[apart] - in[3 * apart]).over_i();
            out[0] = a + c, out[1] = b + d, out[2] = a - c, out[3] = b - d;
        } else {
            // Opposite points share their cosines and their sines.
            out[0] = in[0];
#pragma GCC unroll 2
            for (std::size_t k = 1; 2 * k < radix; ++k) {
                Item even = in[0], odd{};
#pragma GCC unroll 2
                for (std::size_t j = 1; 2 * j < radix; ++j) {
                    const std::complex<Real> root = roots_[j * k % radix * apart];
                    even = even + (in[j * apart] + in[(radix - j) * apart]) * root.real();
                    odd = odd + (in[j * apart] - in[(radix - j) * apart]) * root.imag();
                }
                out[0] = out[0] + (in[k * apart] + in[(radix - k) * apart]);
                out[k] = even - odd.over_i(), out[radix - k] = even + odd.over_i();
            }
        }
    }

    std::vector<std::complex<Real>> roots_, chirp_, spectrum_;
};

}  // namespace kiln::runtime::stockham
