// Reductions and scans across the threads of a team. Follows reducers.h.
namespace kiln::prelude {

constexpr int warp = 32;
constexpr int warps = (team + warp - 1) / warp;
constexpr u32 whole_warp = 0xffffffffU;

template <class T>
struct Words {
    static constexpr int count = (sizeof(T) + 3) / 4;
    u32 items[count] = {};

    KILN_FN Words() {}
    KILN_FN explicit Words(T value) { memcpy(items, &value, sizeof(T)); }
    KILN_FN T value() const {
        T result;
        memcpy(&result, items, sizeof(T));
        return result;
    }
};

template <class T>
KILN_FN T from_thread(T value, u32 source) {
    Words<T> words(value);
    KILN_UNROLL
    for (int i = 0; i < words.count; ++i) words.items[i] = __shfl_sync(whole_warp, words.items[i], int(source));
    return words.value();
}

template <class R, int threads>
KILN_FN typename R::State fold_threads(typename R::State state) {
    KILN_UNROLL
    for (u32 distance = threads / 2; distance > 0; distance /= 2)
        state = R::merge(state, from_thread(state, threadIdx.x ^ distance));
    return state;
}

template <class R, int count>
KILN_FN typename R::State fold_lanes(const typename R::State* states) {
    if constexpr (count == 1)
        return states[0];
    else
        return R::merge(fold_lanes<R, count / 2>(states), fold_lanes<R, count - count / 2>(states + count / 2));
}

template <class R>
KILN_FN typename R::State fold(typename R::State state) {
    state = fold_threads<R, (team < warp ? team : warp)>(state);
    if constexpr (team > warp) {
        __shared__ typename R::State totals[warps];
        if (threadIdx.x % warp == 0) totals[threadIdx.x / warp] = state;
        __syncthreads();
        state = fold_threads<R, warps>(totals[threadIdx.x % warps]);
        __syncthreads();
    }
    return state;
}

template <class R>
KILN_FN typename R::State fold(const typename R::State (&states)[lanes]) {
    return fold<R>(fold_lanes<R, lanes>(states));
}

// While tiles wait for one another, the memory would be idle; so each asks it for what a later tile will read.
template <class T>
KILN_FN void fetch_ahead(const T* from, idx left) {
    constexpr int distance = (4 << 20) / sizeof(T);
    if (!is_full(left - distance)) return;
    KILN_UNROLL
    for (int l = 0; l < lanes; l += pack)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(from + distance + lane_offset(l)));
}

// Each word carries the launch's stamp, so publishing needs no fence.
template <class State>
KILN_FN void publish(Chain chain, State state) {
    const Words<State> words(state);
    u64* const to = chain.words + chain.tile * words.count;
    const auto stamped = [&](int i) { return u64(chain.stamp) << 32 | words.items[i % words.count]; };
    if constexpr (words.count == 1)
        asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(stamped(0)) : "memory");
    KILN_UNROLL
    for (int i = 0; i + 1 < words.count; i += 2)
        asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(to + i), "l"(stamped(i)), "l"(stamped(i + 1))
                     : "memory");
}

template <class State>
KILN_FN State await(Chain chain, idx tile) {
    Words<State> words;
    static_assert(words.count == 1 || words.count % 2 == 0);
    const u64* const from = chain.words + tile * words.count;
    for (bool ready = false; !ready;) {
        u64 stamped[words.count];
        if constexpr (words.count == 1)
            asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(stamped[0]) : "l"(from) : "memory");
        KILN_UNROLL
        for (int i = 0; i + 1 < words.count; i += 2)
            asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                         : "=l"(stamped[i]), "=l"(stamped[i + 1])
                         : "l"(from + i)
                         : "memory");
        ready = true;
        KILN_UNROLL
        for (int i = 0; i < words.count; ++i) {
            words.items[i] = u32(stamped[i]);
            ready &= u32(stamped[i] >> 32) == chain.stamp;
        }
        if (!ready) __nanosleep(100);
    }
    return words.value();
}

template <class State>
KILN_FN Chain level_above(Chain chain) {
    return {chain.words + chain.tiles * Words<State>::count, chain.tile / warp, (chain.tiles + warp - 1) / warp,
            chain.stamp};
}

template <class R>
KILN_FN typename R::State look_back(Alone, typename R::State, typename R::State identity) {
    return identity;
}

// Each warp reads a level: the totals before this tile's own there, back to the last multiple of 32.
template <class R>
KILN_FN typename R::State part_before(Chain level, typename R::State identity) {
    using State = typename R::State;
    for (u32 skipped = 0; skipped < threadIdx.x / warp && level.tile > 0; ++skipped) level = level_above<State>(level);
    const idx thread = idx(threadIdx.x % warp), earlier = level.tile % warp;
    if (earlier <= 0) return identity;
    return fold_threads<R, warp>(thread < earlier ? await<State>(level, level.tile - earlier + thread) : identity);
}

// Gives the total of the tiles before this one. Tiles publish their totals, the last of each 32 publishes theirs, and
// so on up; so the sum is a fixed tree, whatever the timing, and no tile waits on a long chain.
template <class R>
KILN_FN typename R::State look_back(Chain chain, typename R::State own, typename R::State identity) {
    using State = typename R::State;
    __shared__ State parts[warps];
    if (threadIdx.x == 0) publish(chain, own);
    const State part = part_before<R>(chain, identity);
    if (threadIdx.x % warp == 0) parts[threadIdx.x / warp] = part;
    if (threadIdx.x == 0 && chain.tile % warp == warp - 1) publish(level_above<State>(chain), R::merge(part, own));
    __syncthreads();

    State before = parts[0];
    bool completes = threadIdx.x == 0 && chain.tile % warp == warp - 1;
    for (int above = 1; chain.tile >= warp; ++above) {
        chain = level_above<State>(chain);
        before = R::merge(parts[above], before);
        completes &= chain.tile % warp == warp - 1;
        if (completes) publish(level_above<State>(chain), R::merge(before, own));
    }
    return before;
}

// A reducer that stays in the elements' own type.
template <class R, class T>
struct Plain {
    using State = T;
    static KILN_FN T merge(T a, T b) { return R::combine(a, b); }
};

// The parts of the total before a tile, which are whole after the next barrier.
template <class State>
struct Behind {
    const State* parts;
    idx tile;
};

template <class R>
KILN_FN typename R::State look_back(Behind<typename R::State> behind, typename R::State, typename R::State) {
    typename R::State before = behind.parts[0];
    for (int level = 1; behind.tile >= warp; ++level, behind.tile /= warp)
        before = R::merge(behind.parts[level], before);
    return before;
}

// A warp publishes the total of each 32 that ended a while before the chain's tile, on every level.
template <class R>
KILN_FN void publish_levels(Chain chain, idx lead) {
    using State = typename R::State;
    Chain below = chain;
    for (int level = 1; below.tiles > warp; ++level, below = level_above<State>(below)) {
        const idx ended = chain.tile + 1 - smaller(level, 4) * (lead / 4), count = ended >> 5 * level;
        if (ended <= 0 || ended > chain.tiles || count << 5 * level != ended) continue;
        below.tile = (count - 1) * warp;
        const State whole = fold_threads<R, warp>(await<State>(below, below.tile + threadIdx.x % warp));
        if (threadIdx.x % warp == 0) publish(level_above<State>(below), whole);
    }
}

// Publishes the total of `items`, which are the chain's tile, and looks back from the tile `lead` before it. The totals
// before that one were published long ago, so it seldom waits.
template <class R, class T>
KILN_FN Behind<typename R::State> total_ahead(const T (&items)[lanes], T identity, Chain chain, idx lead) {
    __shared__ typename R::State parts[warps];
    __shared__ T sums[warps];
    const T sum = fold_threads<Plain<R, T>, warp>(fold_lanes<Plain<R, T>, lanes>(items));
    if (threadIdx.x % warp == 0) sums[threadIdx.x / warp] = sum;
    __syncthreads();
    if (threadIdx.x / warp == warps - 1) {
        const T total = fold_threads<Plain<R, T>, warps>(sums[threadIdx.x % warps]);
        if (threadIdx.x % warp == 0 && chain.tile < chain.tiles) publish(chain, R::lift(total, 0));
        publish_levels<R>(chain, lead);
    }
    chain.tile -= lead;
    const auto part = part_before<R>(chain, R::lift(identity, 0));
    if (threadIdx.x % warp == 0) parts[threadIdx.x / warp] = part;
    return {parts, chain.tile};
}

// Gives the total of the threads before this one, and makes `value` the total up to and with it.
template <class R, class T>
KILN_FN T scan_warp(T& value, T identity) {
    const u32 thread = threadIdx.x % warp;
    KILN_UNROLL
    for (u32 distance = 1; distance < warp; distance *= 2) {
        const T earlier = from_thread(value, thread - distance);
        if (thread >= distance) value = R::combine(earlier, value);
    }
    const T previous = from_thread(value, thread - 1);
    return thread == 0 ? identity : previous;
}

template <class R, class T, class Link>
KILN_FN void scan_tile(T (&to)[lanes], const T (&items)[lanes], T identity, Link link) {
    constexpr int rounds = (packs * warps + warp - 1) / warp;
    __shared__ T totals[rounds * warp];
    T within_warp[packs];
    KILN_LANES to[l] = l % pack == 0 ? items[l] : R::combine(to[l - 1], items[l]);
    KILN_UNROLL
    for (int p = 0; p < packs; ++p) {
        T total = to[p * pack + pack - 1];
        within_warp[p] = scan_warp<R>(total, identity);
        if (threadIdx.x % warp == warp - 1) totals[p * warps + threadIdx.x / warp] = total;
    }
    __syncthreads();
    // Each warp scans all those totals, a few to each thread.
    T starts[rounds], own = identity;
    KILN_UNROLL
    for (int r = 0; r < rounds; ++r) {
        const u32 place = r * warp + threadIdx.x % warp;
        T total = place < packs * warps ? totals[place] : identity;
        starts[r] = scan_warp<R>(total, identity);
        total = from_thread(total, warp - 1);
        if (r > 0) starts[r] = R::combine(own, starts[r]);
        own = r > 0 ? R::combine(own, total) : total;
    }
    const auto before = look_back<R>(link, R::lift(own, 0), R::lift(identity, 0));
    KILN_UNROLL
    for (int r = 0; r < rounds; ++r) starts[r] = R::result(R::merge(before, R::lift(starts[r], 0)));
    KILN_UNROLL
    for (int p = 0; p < packs; ++p)
        within_warp[p] =
            R::combine(from_thread(starts[p * warps / warp], p * warps + threadIdx.x / warp), within_warp[p]);
    KILN_LANES to[l] = R::combine(within_warp[l / pack], to[l]);
    __syncthreads();
}

}  // namespace kiln::prelude
