// Matching pursuit and orthogonal matching pursuit on correlations and the Gram matrix; functions.kiln defines both.
// `atoms` is a multiple of 32.

constexpr unsigned whole_warp = ~0U;
constexpr int fours = atoms / 4;
constexpr int out_of_steps = 0, close_enough = 1, stalled = 2;
constexpr T epsilon = sizeof(T) == 8 ? 0x1p-52 : 0x1p-23;

struct alignas(16) Four {
    T at[4];
};

struct Candidate {
    T correlation;
    int atom;
};

// The correlation of an atom that may not be chosen again, which wins no comparison.
__device__ __forceinline__ T taken() { return T(__int_as_float(0x7fc00000)); }

// Leaves the caches to the Gram matrix.
__device__ __forceinline__ Four read_once(const T* from, T scale) {
    Four four;
    for (int i = 0; i < sizeof four / 16; ++i)
        reinterpret_cast<uint4*>(&four)[i] = __ldcs(reinterpret_cast<const uint4*>(from) + i);
    for (T& number : four.at) number *= scale;
    return four;
}

// Energy that is tracked by subtraction loses digits as it falls, and then has to be measured from the residual.
__device__ __forceinline__ bool is_doubtful(T left, T measured, T whole) {
    return left < measured / 64 || left < whole / 4096;
}

// Of equals, the first atom wins.
__device__ __forceinline__ Candidate better(Candidate a, Candidate b) {
    const T first = fabs(a.correlation), second = fabs(b.correlation);
    return second > first || (second == first && b.atom < a.atom) ? b : a;
}

__device__ __forceinline__ Candidate best_in_warp(Candidate own) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) {
        const unsigned bits = __float_as_uint(own.correlation), size = bits & 0x7fffffff;
        const unsigned most = __reduce_max_sync(whole_warp, size);
        const unsigned atom_and_sign = __reduce_min_sync(whole_warp, size == most ? 2 * own.atom + (bits >> 31) : ~0U);
        return {__uint_as_float(most | atom_and_sign << 31), int(atom_and_sign / 2)};
    }
#endif
    for (int gap = 16; gap > 0; gap /= 2)
        own = better(own,
                     {__shfl_xor_sync(whole_warp, own.correlation, gap), __shfl_xor_sync(whole_warp, own.atom, gap)});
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
    matching_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* scales,
                             const T* gram, int k, T goal, T min_abs, bool reselect, int* support, T* weights,
                             T* residual_norm, int* steps, int* endings, long long n) {
    extern __shared__ Four shared_memory[];
    constexpr int held = (fours + 31) / 32;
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
            c[i] = read_once(correlations + signal * atoms + 4 * (32 * i + lane), scales[signal]);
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

// The first rows of a basis are in registers, 64 bytes of each row to a thread. That spares their loads, and fits more
// signals on a multiprocessor.
constexpr int own_rows = 6, most_held = 64 / sizeof(Four);
constexpr int warps = (fours + 32 * most_held - 1) / (32 * most_held), held = (fours + 32 * warps - 1) / (32 * warps);

// An atom, with its column of the rows that are in registers.
struct alignas(16) Leader {
    Candidate candidate;
    T entries[own_rows];
};

struct alignas(16) Step {
    Leader leader;
    T inverse_pivot, weight;
};

__device__ __forceinline__ T part_of(const Four& four, int j) {
    return j < 2 ? (j == 0 ? four.at[0] : four.at[1]) : (j == 2 ? four.at[2] : four.at[3]);
}

__device__ __forceinline__ T largest_in(const Four& four) {
    return fmax(fmax(fabs(four.at[0]), fabs(four.at[1])), fmax(fabs(four.at[2]), fabs(four.at[3])));
}

// A block for each signal. Row s of the basis holds every atom's component along the s-th orthonormal direction, so
// its columns at the chosen atoms are the rows of the Cholesky factor. After `own_rows` come `near_rows` in shared
// memory, and the others in `workspace`. No step follows the last, so that needs no row.
// All threads work out the same scalars from the same numbers, so they take the same branches.
__global__ void __launch_bounds__(32 * warps, warps < 12 ? 12 / warps : 1)
    orthogonal_pursuit_by_gram(const T* signals, const T* energy, const T* unit, const T* correlations, const T* scales,
                               const T* gram, int k, T goal, int near_rows, int* support, T* weights, T* residual_norm,
                               int* steps, int* endings, T* workspace, long long n) {
    // Odd and even steps take turns, so one barrier a step is enough.
    __shared__ Leader leaders[2][warps];
    __shared__ T partial_sums[warps];
    extern __shared__ Four shared_memory[];
    T* const near = reinterpret_cast<T*>(shared_memory);
    Step* const record = reinterpret_cast<Step*>(near + near_rows * int(atoms));
    const int own = threadIdx.x, lane = own % 32, warp = own / 32, first_far = own_rows + near_rows;
    const long long signal = blockIdx.x;
    const auto far = [&](int s) { return workspace + (signal * (k - 1 - first_far) + (s - first_far)) * atoms; };
    const auto row_in_memory = [&](int s) { return s < first_far ? near + (s - own_rows) * int(atoms) : far(s); };
    const auto chosen = [&](int t) { return record[t].leader.candidate.atom; };
    const auto projection_at = [&](int t) { return record[t].leader.candidate.correlation * record[t].inverse_pivot; };

    // A place past the last atom reads the first, and is never written or chosen.
    const auto is_inside = [&](int i) { return 32 * warps * (i + 1) <= fours || own + 32 * warps * i < fours; };
    const auto place = [&](int i) { return is_inside(i) ? own + 32 * warps * i : 0; };
    Four c[held] = {}, rows[own_rows][held] = {};
#pragma unroll
    for (int i = 0; i < held; ++i)
        if (is_inside(i)) c[i] = read_once(correlations + signal * atoms + 4 * place(i), scales[signal]);
    const T whole = energy[signal];
    T left = whole, measured = whole;
    const T noise = 16 * epsilon * sqrt(whole);
    int step = 0, ending = out_of_steps;

    // Back-substitution by the first warp: weights @ factor = projections.
    const auto solve = [&] {
        __syncthreads();
        if (warp == 0 && step <= 32) {
            // A lane for each weight, so that only a shuffle lies between one and the next.
            const T inverse_pivot = lane < step ? record[lane].inverse_pivot : 0;
            T rest = lane < step ? projection_at(lane) : 0;
            const T* const own_row = lane < own_rows ? record[0].leader.entries + lane : row_in_memory(lane);
#pragma unroll 4
            for (int t = step - 1; t > 0; --t) {
                const int atom = chosen(t), column = lane < own_rows ? t * int(sizeof(Step) / sizeof(T)) : atom;
                rest -= (lane < t ? own_row[column] : 0) * __shfl_sync(whole_warp, rest * inverse_pivot, t);
            }
            if (lane < step) record[lane].weight = rest * inverse_pivot;
        } else if (warp == 0) {
#pragma unroll 1
            for (int s = lane; s < step; s += 32) record[s].weight = projection_at(s);
#pragma unroll 1
            for (int t = step - 1; t > 0; --t) {
                __syncwarp();
                const T weight = record[t].weight * record[t].inverse_pivot;
#pragma unroll 1
                for (int s = lane; s < t; s += 32)
                    record[s].weight -=
                        weight * (s < own_rows ? record[t].leader.entries[s] : row_in_memory(s)[chosen(t)]);
            }
            __syncwarp();
#pragma unroll 1
            for (int s = lane; s < step; s += 32) record[s].weight *= record[s].inverse_pivot;
        }
        __syncthreads();
    };

    // The best four of each warp first, and then its best atom.
    const auto find_leader = [&] {
        Candidate best_four{0, place(0)};
#pragma unroll
        for (int i = 0; i < held; ++i)
            if (const T size = largest_in(c[i]); size > best_four.correlation) best_four = {size, own + 32 * warps * i};
        best_four = best_in_warp(best_four);
        Leader* const rivals = leaders[step & 1];
#pragma unroll
        for (int i = 0; i < held; ++i) {
            if (own + 32 * warps * i != best_four.atom) continue;
            const T size = best_four.correlation;
            int j = 3;
#pragma unroll
            for (int earlier = 2; earlier >= 0; --earlier) j = fabs(c[i].at[earlier]) == size ? earlier : j;
            Leader leader{{copysign(size, part_of(c[i], j)), 4 * best_four.atom + j}};
#pragma unroll
            for (int s = 0; s < own_rows; ++s) leader.entries[s] = part_of(rows[s][i], j);
            rivals[warp] = leader;
        }
        __syncthreads();
        const Candidate best = warps <= 2 ? better(rivals[0].candidate, rivals[warps - 1].candidate)
                                          : best_in_warp(rivals[lane % warps].candidate);
        Leader leader = rivals[unsigned(best.atom) / 128 % warps];
        leader.candidate = best;
        return leader;
    };

    // Makes the leader's row, and takes its direction out of the correlations. That leaves only rounding of its own,
    // and if that should ever win, its pivot is 0. `filled` counts the rows in registers, and is known while compiling.
    const auto add_row = [&](const Leader& leader, int filled) {
        const T* const overlaps = gram + leader.candidate.atom * int(atoms);
        Four fresh[held];
#pragma unroll
        for (int i = 0; i < held; ++i) fresh[i] = reinterpret_cast<const Four*>(overlaps)[place(i)];
        T squared_pivot = overlaps[leader.candidate.atom], explained = 0;
        const auto project = [&](T entry, const Four(&components)[held]) {
            explained += entry * entry;
#pragma unroll
            for (int j = 0; j < 4 * held; ++j) fresh[j / 4].at[j % 4] -= entry * components[j / 4].at[j % 4];
        };
        const auto project_on = [&](const T* row, int count) {
#pragma unroll 2
            for (int s = 0; s < count; ++s, row += atoms) {
                Four components[held];
#pragma unroll
                for (int i = 0; i < held; ++i) components[i] = reinterpret_cast<const Four*>(row)[place(i)];
                project(row[leader.candidate.atom], components);
            }
        };
        if (filled == own_rows) {
            project_on(near, min(step - own_rows, near_rows));
            if (step > first_far) project_on(far(first_far), step - first_far);
        }
#pragma unroll
        for (int s = 0; s < own_rows; ++s)
            if (s < filled) project(leader.entries[s], rows[s]);
        squared_pivot -= explained;

        const T inverse_pivot = rsqrt(squared_pivot), projection = leader.candidate.correlation * inverse_pivot;
#pragma unroll
        for (int j = 0; j < 4 * held; ++j) {
            T& component = fresh[j / 4].at[j % 4];
            component = is_inside(j / 4) ? component * inverse_pivot : 0;
            c[j / 4].at[j % 4] -= projection * component;
        }
#pragma unroll
        for (int i = 0; i < held; ++i) {
            if (filled < own_rows)
                rows[filled][i] = fresh[i];
            else if (is_inside(i) && step < first_far)
                reinterpret_cast<Four*>(near + (step - own_rows) * int(atoms))[place(i)] = fresh[i];
        }
        if (filled == own_rows && step >= first_far) {
#pragma unroll
            for (int i = 0; i < held; ++i)
                if (is_inside(i)) reinterpret_cast<Four*>(far(step))[place(i)] = fresh[i];
        }
        return inverse_pivot;
    };

    const auto find_inverse_pivot = [&](const Leader& leader) {
        const int atom = leader.candidate.atom;
        const T overlap = gram[atom * int(atoms + 1)];
        T explained = 0;
#pragma unroll 1
        for (int s = own_rows; s < step; ++s) explained += row_in_memory(s)[atom] * row_in_memory(s)[atom];
#pragma unroll
        for (const T entry : leader.entries) explained += entry * entry;
        return rsqrt(overlap - explained);
    };

    while (step < k && ending == out_of_steps) {
        const Leader leader = find_leader();
        T inverse_pivot = 0;
        if (step == k - 1) {
            inverse_pivot = find_inverse_pivot(leader);
        } else if (step >= own_rows) {
            inverse_pivot = add_row(leader, own_rows);
        } else {
#pragma unroll
            for (int s = 0; s < own_rows; ++s)
                if (s == step) inverse_pivot = add_row(leader, s);
        }
        if (!(fabs(leader.candidate.correlation) > noise &&
              inverse_pivot * inverse_pivot * 8 * epsilon * (step + 1) < 1)) {
            ending = stalled;
            break;
        }
        if (own == 0) record[step] = {leader, inverse_pivot};
        ++step;

        const T projection = leader.candidate.correlation * inverse_pivot;
        left -= projection * projection;
        if (is_doubtful(left, measured, whole)) {
            solve();
            T squares = 0;
#pragma unroll 1
            for (int j = own; j < length; j += 32 * warps) {
                T r = signals[signal * length + j];
#pragma unroll 4
                for (int s = 0; s < step; ++s) r -= record[s].weight * unit[chosen(s) * length + j];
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
#pragma unroll 1
    for (int s = own; s < step; s += 32 * warps) {
        support[signal * k + s] = chosen(s);
        weights[signal * k + s] = record[s].weight;
    }
    if (own == 0) {
        residual_norm[signal] = sqrt(left);
        steps[signal] = step;
        endings[signal] = ending;
    }
}
