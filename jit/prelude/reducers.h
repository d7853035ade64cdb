// A reducer `combine`s a few elements in their own type, `lift`s that to a State, `merge`s states, and gives a
// `result`. Merging commutes bit for bit, so every thread of a team ends with the same state.
namespace kiln::prelude {

constexpr i64 nowhere = 0x7fffffffffffffffLL;

#define KILN_PLAIN_REDUCER(Name, operation)                            \
    template <class T>                                                 \
    struct Name {                                                      \
        using State = T;                                               \
        static KILN_FN T combine(T a, T b) { return operation(a, b); } \
        static KILN_FN T lift(T a, i64) { return a; }                  \
        static KILN_FN T merge(T a, T b) { return operation(a, b); }   \
        static KILN_FN T result(T a) { return a; }                     \
    }

KILN_PLAIN_REDUCER(Sum, add);
KILN_PLAIN_REDUCER(Product, mul);
KILN_PLAIN_REDUCER(Min, minimum);
KILN_PLAIN_REDUCER(Max, maximum);

// Keeps what each addition rounds away (Knuth's two-sum).
template <class T>
struct WideSum {
    struct State {
        T high, low;
    };
    static KILN_FN T combine(T a, T b) { return a + b; }
    static KILN_FN State lift(T a, i64) { return {a, T{}}; }
    static KILN_FN State merge(State a, State b) {
        const T sum = a.high + b.high, taken = sum - a.high;
        return {sum, (a.low + b.low) + ((a.high - (sum - taken)) + (b.high - taken))};
    }
    // An infinite sum leaves NaN in the low part.
    static KILN_FN T result(State a) { return is_nan(a.low) ? a.high : a.high + a.low; }
};

template <>
struct WideSum<f32> {
    using State = f64;
    static KILN_FN f32 combine(f32 a, f32 b) { return a + b; }
    static KILN_FN f64 lift(f32 a, i64) { return a; }
    static KILN_FN f64 merge(f64 a, f64 b) { return a + b; }
    static KILN_FN f32 result(f64 a) { return f32(a); }
};

// NaN beats every number, and the first of equals wins.
template <class T, bool largest>
struct Position {
    struct State {
        T value;
        i64 position;
    };
    static KILN_FN bool beats(T a, T b) { return !(largest ? a <= b : a >= b) && !is_nan(b); }
    static KILN_FN State lift(T a, i64 position) { return {a, position}; }
    static KILN_FN State merge(State a, State b) {
        const bool second = beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position);
        return {second ? b.value : a.value, second ? b.position : a.position};
    }
    static KILN_FN i64 result(State a) { return a.position; }
};
template <class T>
using ArgMin = Position<T, false>;
template <class T>
using ArgMax = Position<T, true>;

// Where a tile of a scan finds the tiles before it in its row.
struct Alone {};
struct Chain {
    u64* words;
    idx tile, tiles;
    // Marks the words that this launch has written.
    u32 stamp;
};

}  // namespace kiln::prelude
