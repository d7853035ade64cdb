// The CPU's form of greedy.cu, which explains the method. A worker takes one signal at a time through all its steps.

#define INLINE inline __attribute__((always_inline))

enum Ending { out_of_steps, close_enough, stalled };
constexpr T epsilon = sizeof(T) == 8 ? 0x1p-52 : 0x1p-23, taken = __builtin_nanf("");
constexpr int width = 32, chunks = atoms / width;
typedef T Chunk __attribute__((ext_vector_type(width), aligned(sizeof(T))));

INLINE bool is_doubtful(T left, T measured, T whole) { return left < measured / 64 || left < whole / 4096; }
INLINE const Chunk* chunks_of(const T* row) { return reinterpret_cast<const Chunk*>(row); }

// The correlations of one residual, with the largest magnitude at each place in a chunk.
struct Correlations {
    INLINE Correlations(const T* row, T scale) {
        for (int i = 0; i < chunks; ++i) set(i, scale * chunks_of(row)[i], largest);
    }
    INLINE T& operator[](int atom) { return values[atom]; }
    INLINE Chunk& chunk(int i) { return reinterpret_cast<Chunk*>(values)[i]; }
    INLINE void set(int i, const Chunk& value, Chunk& top) {
        chunk(i) = value;
        const Chunk magnitude = __builtin_elementwise_abs(value);
        top = magnitude > top ? magnitude : top;
    }
    INLINE void subtract(T weight, const T* row) {
        Chunk top = 0;
        for (int i = 0; i < chunks; ++i) set(i, chunk(i) - weight * chunks_of(row)[i], top);
        largest = top;
    }
    // The first atom of the largest magnitude, or -1 if that is only noise.
    INLINE int best(T noise) {
        T top = noise;
        for (int place = 0; place < width; ++place) top = largest[place] > top ? largest[place] : top;
        if (!(top > noise)) return -1;
        int first = atoms;
        for (int place = 0; place < width; ++place)
            if (largest[place] == top)
                for (int atom = place; atom < first; atom += width)
                    if (fabs(values[atom]) == top) first = atom;
        return first;
    }

    alignas(64) T values[atoms];
    Chunk largest = 0;
};

struct Residual {
    INLINE void start(const T* signal) { __builtin_memcpy(values, signal, sizeof values); }
    INLINE void subtract(const T* unit, const int* support, const T* weights, int first, int last) {
        for (int s = first; s < last; ++s) {
            const T weight = weights[s], *const atom = unit + support[s] * length;
            for (int j = 0; j < length; ++j) values[j] -= weight * atom[j];
        }
        double squares = 0, magnitudes = 0;
        for (int j = 0; j < length; ++j) {
#pragma clang fp reassociate(on)
            squares += values[j] * values[j];
            magnitudes += fabs(values[j]);
        }
        energy = T(squares);
        mean_abs = T(magnitudes / length);
    }

    T values[length], energy = 0, mean_abs = 0;
};

void matching_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* scales,
                              const T* gram, int k, T goal, T min_abs, bool reselect, int* all_support, T* all_weights,
                              T* residual_norm, int* steps, int* endings, long long n, long long first,
                              long long last) {
    for (long long signal = first; signal < last; ++signal) {
        int* const support = all_support + signal * k;
        T* const weights = all_weights + signal * k;
        Correlations c(correlations + signal * atoms, scales[signal]);
        Residual residual;
        residual.start(signals + signal * length);
        T left = residual.energy = energy[signal];
        const T noise = 16 * epsilon * sqrt(left);
        int step = 0, applied = 0;
        const auto pursue = [&]() __attribute__((always_inline)) {
            for (;; ++step) {
                if (min_abs >= 0 || is_doubtful(left, residual.energy, energy[signal])) {
                    residual.subtract(unit, support, weights, applied, step);
                    applied = step;
                    left = residual.energy;
                }
                if (left <= goal || residual.mean_abs <= min_abs) return close_enough;
                if (step == k) return out_of_steps;
                const int best = c.best(noise);
                if (best < 0) return stalled;
                support[step] = best;
                const T weight = weights[step] = c[best];
                left -= weight * weight;
                if (!reselect) c[best] = taken;
                if (step + 1 < k) c.subtract(weight, gram + best * atoms);
            }
        };
        endings[signal] = pursue();
        residual_norm[signal] = sqrt(left);
        steps[signal] = step;
    }
}

void orthogonal_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* scales,
                                const T* gram, int k, T goal, int, int* all_support, T* all_weights, T* residual_norm,
                                int* steps, int* endings, T*, long long n, long long first, long long last) {
    // Each chunk of atoms has its k rows of the basis together, so that a step reads them in order.
    T* const basis = static_cast<T*>(__builtin_alloca_with_align((k * atoms + 3 * k) * sizeof(T), 512));
    T *const projections = basis + k * atoms, *const inverse_pivots = projections + k, *const row = inverse_pivots + k;
    const auto component = [&](int s, int atom) __attribute__((always_inline)) {
        return basis[(atom / width * k + s) * width + atom % width];
    };
    for (long long signal = first; signal < last; ++signal) {
        int* const support = all_support + signal * k;
        T* const weights = all_weights + signal * k;
        Correlations c(correlations + signal * atoms, scales[signal]);
        Residual residual;
        T left = residual.energy = energy[signal];
        const T noise = 16 * epsilon * sqrt(left);
        int step = 0;
        const auto solve = [&]() __attribute__((always_inline)) {
            for (int s = 0; s < step; ++s) weights[s] = projections[s];
            for (int t = step - 1; t >= 0; --t) {
                const T weight = weights[t] *= inverse_pivots[t];
                for (int s = 0; s < t; ++s) weights[s] -= weight * component(s, support[t]);
            }
        };
        const auto pursue = [&]() __attribute__((always_inline)) {
            while (step < k) {
                const int best = c.best(noise);
                if (best < 0) return stalled;
                T squared_pivot = gram[best * atoms + best];
                for (int s = 0; s < step; ++s) {
                    row[s] = component(s, best);
                    squared_pivot -= row[s] * row[s];
                }
                if (!(squared_pivot > 8 * (step + 1) * epsilon)) return stalled;
                const T inverse_pivot = inverse_pivots[step] = 1 / sqrt(squared_pivot);
                const T projection = projections[step] = c[best] * inverse_pivot;
                support[step] = best;
                c[best] = taken;

                Chunk top = 0;
                for (int i = 0; i < chunks && step + 1 < k; ++i) {
                    Chunk* const rows = reinterpret_cast<Chunk*>(basis) + i * k;
                    Chunk fresh = chunks_of(gram + best * atoms)[i];
                    for (int s = 0; s < step; ++s) fresh -= row[s] * rows[s];
                    rows[step] = fresh *= inverse_pivot;
                    c.set(i, c.chunk(i) - projection * fresh, top);
                }
                c.largest = top;
                ++step;

                left -= projection * projection;
                if (is_doubtful(left, residual.energy, energy[signal])) {
                    solve();
                    residual.start(signals + signal * length);
                    residual.subtract(unit, support, weights, 0, step);
                    left = residual.energy;
                }
                if (left <= goal) return close_enough;
            }
            return out_of_steps;
        };
        endings[signal] = pursue();
        solve();
        residual_norm[signal] = sqrt(left);
        steps[signal] = step;
    }
}
