// Matching pursuit and orthogonal matching pursuit on correlations and the Gram matrix; functions.kiln defines both.
// `atoms` is a multiple of 32. An atom that may not be chosen again has NaN for its correlation, which wins no
// comparison.

constexpr unsigned whole_warp = ~0U;
constexpr int out_of_steps = 0, close_enough = 1, stalled = 2;
constexpr T epsilon = sizeof(T) == 8 ? 0x1p-52 : 0x1p-23;

struct alignas(16) Four {
    T at[4];
};

struct Candidate {
    T correlation;
    int atom;
};

__device__ __forceinline__ T taken() { return T(__int_as_float(0x7fc00000)); }

// Leaves the caches to the Gram matrix.
__device__ __forceinline__ Four read_once(const T* from) {
    Four four;
    for (int i = 0; i < sizeof four / 16; ++i)
        reinterpret_cast<uint4*>(&four)[i] = __ldcs(reinterpret_cast<const uint4*>(from) + i);
    return four;
}

// Energy that is tracked by subtraction loses digits as it falls, and then has to be measured from the residual.
__device__ __forceinline__ bool is_doubtful(T left, T measured, T whole) {
    return left < measured / 64 || left < whole / 4096;
}

// Of equals, the first atom wins.
__device__ __forceinline__ Candidate best_in_warp(Candidate own) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
        const unsigned bits = __float_as_uint(own.correlation), size = bits & 0x7fffffff;
        const unsigned most = __reduce_max_sync(whole_warp, size);
        const unsigned atom_and_sign = __reduce_min_sync(whole_warp, size == most ? 2 * own.atom + (bits >> 31) : ~0U);
        return {__uint_as_float(most | atom_and_sign << 31), int(atom_and_sign / 2)};
    }
#endif
    for (int gap = 16; gap > 0; gap /= 2) {
        const Candidate other{__shfl_xor_sync(whole_warp, own.correlation, gap),
                              __shfl_xor_sync(whole_warp, own.atom, gap)};
        const T theirs = fabs(other.correlation), mine = fabs(own.correlation);
        if (theirs > mine || (theirs == mine && other.atom < own.atom)) own = other;
    }
    return own;
}

// Every lane gets the same bits.
__device__ __forceinline__ T sum_in_warp(T own) {
    for (int gap = 16; gap > 0; gap /= 2) own += __shfl_xor_sync(whole_warp, own, gap);
    return own;
}

// A warp for each signal, with the correlations in its registers. The residual is in shared memory, and catches up
// with the steps only when it is needed.
__global__ void __launch_bounds__(128)
    matching_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* gram,
                             int k, T goal, T min_abs, bool reselect, int* support, T* weights, T* residual_norm,
                             int* steps, int* endings, long long n) {
    extern __shared__ Four shared_memory[];
    constexpr int fours = atoms / 4, held = (fours + 31) / 32;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const long long signal = blockIdx.x * 4LL + warp;
    if (signal >= n) return;
    T* const residual = reinterpret_cast<T*>(shared_memory) + warp * length;
    support += signal * k;
    weights += signal * k;

    Four c[held];
#pragma unroll
    for (int i = 0; i < held; ++i) {
        c[i] = Four{};
        if (i < fours / 32 || 32 * i + lane < fours)
            c[i] = read_once(correlations + signal * atoms + 4 * (32 * i + lane));
    }

    const T whole = energy[signal];
    T left = whole, measured = whole, mean_abs = 0;
    const T noise = 16 * epsilon * sqrt(whole);
    int step = 0, applied = -1, ending = out_of_steps;
    while (true) {
        if (min_abs >= 0 || is_doubtful(left, measured, whole)) {
            // So that every lane sees the steps that lane 0 wrote.
            __syncwarp();
            T squares = 0, magnitudes = 0;
            for (int j = lane; j < length; j += 32) {
                T r = applied < 0 ? signals[signal * length + j] : residual[j];
                for (int s = applied < 0 ? 0 : applied; s < step; ++s) r -= weights[s] * unit[support[s] * length + j];
                residual[j] = r;
                squares += r * r;
                magnitudes += fabs(r);
            }
            applied = step;
            left = measured = sum_in_warp(squares);
            mean_abs = sum_in_warp(magnitudes) / T(length);
        }
        if (left <= goal || mean_abs <= min_abs) ending = close_enough;
        if (ending == close_enough || step == k) break;

        Candidate best{0, 0};
#pragma unroll
        for (int i = 0; i < 4 * held; ++i)
            if (fabs(c[i / 4].at[i % 4]) > fabs(best.correlation)) best = {c[i / 4].at[i % 4], i / 4 * 128 + i % 4};
        best.atom += 4 * lane;
        best = best_in_warp(best);
        if (!(fabs(best.correlation) > noise)) {
            ending = stalled;
            break;
        }
        if (lane == 0) {
            support[step] = best.atom;
            weights[step] = best.correlation;
        }
        left -= best.correlation * best.correlation;
        if (++step == k) continue;

        const Four* const overlaps = reinterpret_cast<const Four*>(gram + best.atom * atoms);
#pragma unroll
        for (int i = 0; i < held; ++i) {
            if (i < fours / 32 || 32 * i + lane < fours) {
                const Four overlap = overlaps[32 * i + lane];
#pragma unroll
                for (int j = 0; j < 4; ++j) c[i].at[j] -= best.correlation * overlap.at[j];
            }
        }
        if (!reselect) {
#pragma unroll
            for (int i = 0; i < 4 * held; ++i)
                if (i / 4 * 128 + i % 4 + 4 * lane == best.atom) c[i / 4].at[i % 4] = taken();
        }
    }
    if (lane == 0) {
        residual_norm[signal] = sqrt(left);
        steps[signal] = step;
        endings[signal] = ending;
    }
}

// A block for each signal, and eight atoms for each thread. Row s of the basis holds every atom's component along the
// s-th orthonormal direction, so its columns at the chosen atoms are the rows of the Cholesky factor. The first
// `near_rows` are in shared memory, and the others in `workspace`.
// All threads work out the same scalars from the same numbers, so they take the same branches.
__global__ void __launch_bounds__((atoms + 255) / 256 * 32)
    orthogonal_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* gram,
                               int k, T goal, int near_rows, int* support, T* weights, T* residual_norm, int* steps,
                               int* endings, T* workspace, long long n) {
    extern __shared__ Four shared_memory[];
    constexpr int fours = atoms / 4, warps = (atoms + 255) / 256, held = 2;
    T* const near = reinterpret_cast<T*>(shared_memory);
    // Odd and even steps take turns, so one barrier a step is enough.
    const auto leaders = reinterpret_cast<Candidate(*)[warps]>(near + near_rows * atoms);
    T* const partial_sums = reinterpret_cast<T*>(leaders + 2);
    T* const projections = partial_sums + warps;
    T* const inverse_pivots = projections + k;
    T* const solution = inverse_pivots + k;
    int* const chosen = reinterpret_cast<int*>(solution + k);
    const int own = threadIdx.x, lane = own % 32, warp = own / 32;
    const long long signal = blockIdx.x;
    T* const far = workspace + signal * (k - near_rows) * atoms;
    const auto row = [&](int s) { return s < near_rows ? near + s * atoms : far + (s - near_rows) * atoms; };

    // A place past the last atom reads the first, and is never written or chosen.
    const auto is_inside = [&](int i) { return 32 * warps * (i + 1) <= fours || own + 32 * warps * i < fours; };
    const auto place = [&](int i) { return is_inside(i) ? own + 32 * warps * i : 0; };
    Four c[held] = {};
#pragma unroll
    for (int i = 0; i < held; ++i)
        if (is_inside(i)) c[i] = read_once(correlations + signal * atoms + 4 * place(i));
    const T whole = energy[signal];
    T left = whole, measured = whole;
    const T noise = 16 * epsilon * sqrt(whole);
    int step = 0, ending = out_of_steps;

    // Back-substitution by the first warp: solution @ factor = projections.
    const auto solve = [&] {
        __syncthreads();
        if (warp == 0 && step <= 32) {
            // A lane for each weight, so that only a shuffle lies between one and the next.
            const bool is_used = lane < step;
            const T *const own_row = row(is_used ? lane : 0), inverse_pivot = is_used ? inverse_pivots[lane] : 0;
            T rest = is_used ? projections[lane] : 0;
#pragma unroll 4
            for (int t = step - 1; t > 0; --t) {
                const T entry = lane < t ? own_row[chosen[t]] : 0;
                rest -= entry * __shfl_sync(whole_warp, rest * inverse_pivot, t);
            }
            if (is_used) solution[lane] = rest * inverse_pivot;
        } else if (warp == 0) {
            for (int s = lane; s < step; s += 32) solution[s] = projections[s];
            for (int t = step - 1; t > 0; --t) {
                __syncwarp();
                const T weight = solution[t] * inverse_pivots[t];
                for (int s = lane; s < t; s += 32) solution[s] -= weight * row(s)[chosen[t]];
            }
            __syncwarp();
            for (int s = lane; s < step; s += 32) solution[s] *= inverse_pivots[s];
        }
        __syncthreads();
    };

    while (step < k && ending == out_of_steps) {
        Candidate best{0, 0};
#pragma unroll
        for (int j = 0; j < 4 * held; ++j)
            if (fabs(c[j / 4].at[j % 4]) > fabs(best.correlation))
                best = {c[j / 4].at[j % 4], 4 * place(j / 4) + j % 4};
        best = best_in_warp(best);
        if (lane == 0) leaders[step % 2][warp] = best;
        __syncthreads();
        best = best_in_warp(leaders[step % 2][lane % warps]);

        Four fresh[held], known[held] = {};
#pragma unroll
        for (int i = 0; i < held; ++i) fresh[i] = reinterpret_cast<const Four*>(gram + best.atom * atoms)[place(i)];
        T squared_pivot = gram[best.atom * atoms + best.atom], explained = 0;
        // No step follows the last, so that needs no row of its own.
        const bool is_last = step + 1 == k;
        const auto project_on = [&](const T* rows, int count) {
#pragma unroll 4
            for (int s = 0; s < count; ++s) {
                const T entry = rows[s * int(atoms) + best.atom];
                explained += entry * entry;
#pragma unroll
                for (int i = 0; i < held && !is_last; ++i) {
                    const Four components = reinterpret_cast<const Four*>(rows)[s * fours + place(i)];
#pragma unroll
                    for (int j = 0; j < 4; ++j) known[i].at[j] += entry * components.at[j];
                }
            }
        };
        project_on(near, min(step, near_rows));
        project_on(far, step - near_rows);
        squared_pivot -= explained;
        if (!(fabs(best.correlation) > noise && squared_pivot > 8 * (step + 1) * epsilon)) {
            ending = stalled;
            break;
        }

        const T inverse_pivot = rsqrt(squared_pivot), projection = best.correlation * inverse_pivot;
#pragma unroll
        for (int i = 0; i < held; ++i) {
            if (is_last || !is_inside(i)) continue;
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                fresh[i].at[j] = (fresh[i].at[j] - known[i].at[j]) * inverse_pivot;
                c[i].at[j] = 4 * place(i) + j == best.atom ? taken() : c[i].at[j] - projection * fresh[i].at[j];
            }
            reinterpret_cast<Four*>(row(step))[place(i)] = fresh[i];
        }
        if (own == 0) {
            chosen[step] = best.atom;
            projections[step] = projection;
            inverse_pivots[step] = inverse_pivot;
        }
        ++step;

        left -= projection * projection;
        if (is_doubtful(left, measured, whole)) {
            solve();
            T squares = 0;
            for (int j = own; j < length; j += 32 * warps) {
                T r = signals[signal * length + j];
                for (int s = 0; s < step; ++s) r -= solution[s] * unit[chosen[s] * length + j];
                squares += r * r;
            }
            squares = sum_in_warp(squares);
            if (lane == 0) partial_sums[warp] = squares;
            __syncthreads();
            left = 0;
            for (int other = 0; other < warps; ++other) left += partial_sums[other];
            measured = left;
        }
        if (left <= goal) ending = close_enough;
    }

    solve();
    for (int s = own; s < step; s += 32 * warps) {
        support[signal * k + s] = chosen[s];
        weights[signal * k + s] = solution[s];
    }
    if (own == 0) {
        residual_norm[signal] = sqrt(left);
        steps[signal] = step;
        endings[signal] = ending;
    }
}
