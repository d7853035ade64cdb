#pragma once

// What a typed graph becomes: buffers, and the steps that fill them. A plan is data; the runtime runs it.

#include <string>
#include <variant>
#include <vector>

#include "expr/graph/graph.hpp"
#include "expr/machine.hpp"

namespace kiln::jit {

using expr::DType;
using expr::NodeRef;
using expr::Nodes;
using expr::Shape;

struct Target {
    bool gpu = false;
    // Zeros on a CPU.
    expr::GpuFacts facts = {};
    // The block size that the caller asked for, or 0.
    int block = 0;
    bool fast_maths = false;
    // Whether loops end early once the Fault is set.
    bool is_stoppable = false;

    // Whether three products in TF32 take less time than one in float32.
    bool has_quick_tf32() const { return facts.capability == 80 || (facts.capability >= 90 && facts.capability < 110); }
    // Whether a kernel can be started while the one before it ends.
    bool can_start_early() const { return facts.capability >= 90; }
};

struct InputLayout {
    Shape strides;
    // Whether the first element lies on a multiple of 16 bytes.
    bool aligned = true;
};

struct Buffer {
    enum class Kind : std::uint8_t { Temporary, Input, Table };
    // The high half of each word of a Stamped buffer is zero or an earlier launch's stamp. That saves zeroing it.
    enum class Start : std::uint8_t { Unset, Zeroed, Stamped };

    Kind kind = Kind::Temporary;
    // The input's position among the arguments, or the table's in the graph.
    std::int64_t source = 0;
    std::int64_t bytes = 0;
    DType dtype = DType::U8;
    bool aligned = true;
    Start start = Start::Unset;
    // Loops swap the storage of their two sets of buffers.
    bool swapped = false;
    // For `explain`: what it holds, and why that is stored.
    std::string purpose = {};
};

// Where an array's elements lie. The offset and the strides count elements.
struct Place {
    int buffer = -1;
    std::int64_t offset = 0;
    Shape strides = {};
};

struct Argument {
    // A Direction is 1 for every other launch that has one.
    enum class Kind : std::uint8_t { Buffer, Integer, Scalar, Counter, Stamp, Direction };

    Kind kind;
    // The buffer, the integer, or the depth of the loop that is counted.
    std::int64_t number = 0;
    // A scalar that the host computes.
    NodeRef scalar = nullptr;
};

struct Launch {
    // Its position in Plan::sources.
    int kernel = 0;
    std::vector<Argument> arguments = {};
    // On a GPU, the blocks and their size. On a CPU, the units of work and how many of them make a task.
    std::int64_t count = 1;
    std::int64_t size = 1;
    std::string description = {};
    std::int64_t bytes_moved = 0;
    // Only raw kernels have a second and a third dimension.
    std::array<std::int64_t, 2> more_blocks{1, 1}, more_threads{1, 1};
    std::int64_t shared_bytes = 0;
    // The kernel itself waits for the work before it.
    bool starts_early = false;
    // On a CPU, tasks need not be started from first to last.
    bool allows_any_order = false;
    // A raw kernel's. Their tensor maps follow the arguments.
    std::vector<expr::RawLaunch::Tiling> tilings = {};
};

// A Routine node, or a Scatter whose collisions must be settled in order. Operands that a routine overwrites are
// private copies, and may be the same place as a result.
struct LibraryCall {
    NodeRef node;
    std::vector<Place> operands = {};
    std::vector<Place> results = {};
};

struct Step;
using Steps = std::vector<Step>;

// A loop that the host drives.
struct Replay {
    NodeRef node;
    // The count's buffer if a device computes it, and the buffer of the flags if they can end the loop.
    int count = -1;
    int alive = -1;
    // Each carried value's current and next buffers.
    std::vector<std::pair<int, int>> swaps = {};
    Steps body;
};

struct Step {
    std::variant<Launch, LibraryCall, Replay> work;
    std::vector<int> allocates = {};
    std::vector<int> releases = {};
};

// The first failed check of a run: its index in the graph plus one, and its two numbers.
struct Fault {
    // The check of a run that the host has stopped.
    static constexpr std::int64_t stopped = -1;

    std::int64_t check, first, second;
    // What a CPU's stoppable loops call now and then.
    void (*attend)();
};

struct Plan {
    std::vector<Buffer> buffers;
    std::vector<std::string> sources;
    Steps steps;
    // Each output is the whole of a dense buffer.
    std::vector<int> outputs;
    // The buffer of the Fault, if any kernel has a check or a loop that can be stopped.
    int fault = -1;
    bool has_checks = false;
};

// `inputs` has an entry for each argument position.
Plan make_plan(expr::Graph& graph, const Nodes& outputs, const std::vector<InputLayout>& inputs, const Target& target);

}  // namespace kiln::jit
