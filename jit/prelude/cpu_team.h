// Reductions and scans across the lanes of a CPU's thread. Follows reducers.h.
extern "C" int sched_yield();

namespace kiln::prelude {

template <class R, int count = lanes>
KILN_FN typename R::State fold(const typename R::State* states) {
    if constexpr (count == 1) {
        return states[0];
    } else {
        typename R::State halved[count / 2];
        if constexpr (count >= 16) {
            KILN_VECTORISE for (int l = 0; l < count / 2; ++l) halved[l] = R::merge(states[l], states[l + count / 2]);
        } else {
            for (int l = 0; l < count / 2; ++l) halved[l] = R::merge(states[l], states[l + count / 2]);
        }
        return fold<R, count / 2>(halved);
    }
}

template <class R>
KILN_FN typename R::State look_back(Alone, typename R::State, typename R::State identity) {
    return identity;
}

// Gives the total of the tiles before this one. Workers take tiles in order, so the one awaited is being worked on.
template <class R>
KILN_FN typename R::State look_back(Chain chain, typename R::State own, typename R::State before) {
    struct Published {
        u64 ready;
        typename R::State total;
    };
    Published* const slot = reinterpret_cast<Published*>(chain.words) + chain.tile;
    if (chain.tile > 0) {
        for (int spins = 0; !__atomic_load_n(&slot[-1].ready, __ATOMIC_ACQUIRE); ++spins)
            if (spins > 4000) sched_yield();
        before = slot[-1].total;
    }
    slot->total = R::merge(before, own);
    __atomic_store_n(&slot->ready, 1, __ATOMIC_RELEASE);
    return before;
}

// Short runs are scanned in the elements' own type, apart from one another, and their totals in the reducer's.
template <class R, class T, class Link>
KILN_FN void scan_tile(T (&to)[lanes], const T* items, T identity, Link link) {
    constexpr int run = 16;
    typename R::State starts[lanes / run], total = R::lift(identity, 0);
    _Pragma("clang loop vectorize(disable)") for (int r = 0; r < lanes / run; ++r) {
        T sum = identity;
        KILN_UNROLL
        for (int i = 0; i < run; ++i) to[r * run + i] = sum = R::combine(sum, items[r * run + i]);
        starts[r] = total;
        total = R::merge(total, R::lift(sum, 0));
    }
    const auto before = look_back<R>(link, total, R::lift(identity, 0));
    _Pragma("clang loop vectorize(disable)") for (int r = 0; r < lanes / run; ++r) {
        const T start = R::result(R::merge(before, starts[r]));
        KILN_VECTORISE for (int i = 0; i < run; ++i) to[r * run + i] = R::combine(start, to[r * run + i]);
    }
}

}  // namespace kiln::prelude
