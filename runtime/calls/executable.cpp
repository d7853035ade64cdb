#include "runtime/calls/executable.hpp"

#include <algorithm>

#include "expr/graph/routines.hpp"
#include "expr/interpreter.hpp"
#include "runtime/calls/limits.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/mapping.hpp"

namespace kiln::runtime {
namespace {

using expr::Op;
using Is = expr::Term::Kind;
using Elements = expr::Interpreter::Elements;

bool is_plain_number(NodeRef node) {
    return node->weak && node->on_host() &&
           (node->dtype == DType::Bool || node->dtype == DType::I64 || node->dtype == DType::F64);
}

Tensor tensor_of(const Elements& elements, DType dtype, Shape shape) {
    Tensor tensor = Tensor::empty(host_device(), dtype, std::move(shape));
    for (std::size_t i = 0; i < elements.size(); ++i)
        expr::store(dtype, elements[i], static_cast<char*>(tensor.data) + i * size_of(dtype));
    return tensor;
}

Elements elements_of(const Tensor& tensor) {
    const Tensor dense = tensor.dense_on_host();
    Elements elements(dense.size());
    for (std::int64_t i = 0; i < dense.size(); ++i) elements[i] = dense.element(i);
    return elements;
}

}  // namespace

Executable::Executable(Trace trace, const jit::Target& target)
    : trace_(std::move(trace)), target_(target), slots_(trace_.graph->size()) {
    add_outputs(trace_.result);
    duration_ = Duration(outputs_, target);
    target_.is_stoppable |= duration_.may_be_long([](NodeRef count) { return count->value.integer; });
    plan_ = jit::make_plan(*trace_.graph, outputs_, trace_.layouts, target_);

    expr::Nodes roots = trace_.assumptions;
    roots.insert(roots.end(), host_program_.begin(), host_program_.end());
    roots.insert(roots.end(), outputs_.begin(), outputs_.end());
    host_program_.clear();
    for (const NodeRef node : expr::needed_by(roots)) {
        draws_ |= node->op == Op::Random;
        if (node->origin != expr::Origin::Call) continue;
        slots_[node->id] = std::uint32_t(host_program_.size());
        host_program_.push_back(node);
    }
}

void Executable::add_outputs(const expr::Term& term) {
    for (const expr::Term& item : term.items()) add_outputs(item);
    if (!term.is(Is::Array) && !term.is(Is::Texts)) return;
    if (is_plain_number(term.node)) return host_program_.push_back(term.node);
    outputs_.push_back(term.node);
    geometries_.push_back(
        std::make_shared<const Geometry>(Geometry{term.node->shape, expr::dense_strides(term.node->shape)}));
}

void Executable::load(Device& device, KernelCache& cache, Counters& counters) {
    device_ = &device;
    interpreted_ = !plan_.sources.empty() && !device.compiler();
    if (interpreted_) return;
    kernels_ = cache.get(device, plan_.sources, counters);
    for (int at = 0; at < std::ssize(plan_.buffers); ++at) {
        const jit::Buffer& buffer = plan_.buffers[at];
        if (buffer.kind != jit::Buffer::Kind::Table) continue;
        const Elements& elements = trace_.graph->tables[buffer.source];
        tables_[at] = tensor_of(elements, buffer.dtype, {std::ssize(elements)}).on(device);
    }
    single_ = as_single_launch();
}

bool Executable::bind_scalars(const Leaves& leaves, Options& options, Scalars& scalars) const {
    if (draws_ && !options.seed) options.seed = fresh_seed();
    scalars.clear();
    for (const NodeRef node : host_program_) {
        if (node->op == Op::Argument) {
            const std::int64_t position = node->attrs[0];
            const auto word = std::int64_t(position == seed_position ? options.seed.value_or(0) : options.stream);
            scalars.push_back(position < first_leaf_position ? expr::Scalar::of(word) : leaf(leaves, position).number);
            continue;
        }
        std::array<expr::Scalar, 4> inputs;
        for (std::size_t i = 0; i < node->inputs.size(); ++i) inputs.at(i) = scalar(node->inputs[i], scalars);
        try {
            scalars.push_back(trace_.graph->evaluate_element(*node, {inputs.data(), node->inputs.size()}));
        } catch (const expr::Error&) {
            // Tracing again either takes another branch, or gives this error with its place.
            return false;
        }
    }
    if (!target_.is_stoppable && duration_.varies() &&
        duration_.may_be_long([&](NodeRef count) { return scalar(count, scalars).integer; }))
        return false;
    return std::ranges::all_of(trace_.assumptions,
                               [&](NodeRef node) { return identical(scalar(node, scalars), node->value); });
}

Value Executable::texts_of(const Tensor& fingerprints, const Leaves& leaves) const {
    std::unordered_map<std::int64_t, Value> known;
    for (std::size_t at = 0; at < leaves.size() + trace_.extra_leaves.size(); ++at) {
        const kiln_value& given = leaf(leaves, first_leaf_position + std::int64_t(at));
        for (std::int64_t i = 0; i < std::ssize(given.items); ++i)
            known.try_emplace(given.tensor.element(i).integer, given.items[i]);
    }
    Values texts;
    for (const expr::Scalar& each : elements_of(fingerprints)) texts.push_back(known.at(each.integer));
    return fingerprints.shape().empty() ? texts[0] : make_container(KILN_KIND_TEXTS, std::move(texts));
}

Value Executable::assemble(const expr::Term& term, const Leaves& leaves, const Scalars& scalars,
                           Value*& next_array) const {
    if (term.is(Is::None)) return nullptr;
    if (term.is(Is::Text)) return make_string(term.text);
    if (term.is(Is::Texts)) return texts_of((*next_array++)->tensor, leaves);
    if (term.is(Is::Array))
        return is_plain_number(term.node) ? make_number(scalar(term.node, scalars), term.node->dtype)
                                          : std::move(*next_array++);
    Values items;
    items.reserve(term.items().size());
    for (const expr::Term& item : term.items()) items.push_back(assemble(item, leaves, scalars, next_array));
    if (term.is(Is::Tuple)) return make_list(std::move(items));
    return make_container(term.is(Is::Record) ? KILN_KIND_RECORD : KILN_KIND_CSR, std::move(items), term.names());
}

Values Executable::interpret(const Leaves& leaves, const Scalars& scalars, int workers) const {
    const auto library = [&](NodeRef node, const std::vector<const Elements*>& given) {
        std::vector<Tensor> inputs, results;
        for (std::size_t i = 0; i < given.size(); ++i)
            inputs.push_back(tensor_of(*given[i], node->inputs[i]->dtype, node->inputs[i]->shape));
        for (const NodeRef result : node->results)
            results.push_back(Tensor::empty(*device_, result->dtype, result->shape));
        for (std::size_t i = 0; i < given.size(); ++i)
            if (const int destination = expr::destination_of(node, i); destination >= 0)
                results[destination] = inputs[i];
        const auto operands_of = [](const std::vector<Tensor>& tensors) {
            Operands operands;
            for (const Tensor& tensor : tensors) operands.push_back({tensor.data, tensor.shape(), tensor.strides()});
            return operands;
        };
        device_->call_library(node, operands_of(inputs), operands_of(results), target_, workers);
        CurrentCall::check();
        std::vector<Elements> elements(results.size());
        std::ranges::transform(results, elements.begin(), elements_of);
        return elements;
    };
    // The interpreter keeps every node, so the room for that is asked for first.
    double bytes = 0;
    for (const NodeRef node : expr::needed_by(outputs_)) bytes += double(node->size()) * sizeof(expr::Scalar);
    const std::shared_ptr<void> room = device_->allocate(std::size_t(std::min(bytes, 0x1p62)));
    expr::Interpreter interpreter(*trace_.graph, library);
    for (const NodeRef node : expr::needed_by(outputs_)) {
        if (node->op == Op::Input) interpreter.bind(node, elements_of(leaf(leaves, node->attrs[0]).tensor));
        if (node->op == Op::Argument) interpreter.bind(node, {scalar(node, scalars)});
    }
    Values arrays;
    for (const NodeRef output : outputs_)
        arrays.push_back(make_tensor(tensor_of(interpreter.evaluate(output), output->dtype, output->shape)));
    return arrays;
}

std::string describe(const jit::LibraryCall& call) {
    std::vector<std::string> shapes;
    for (const NodeRef operand : call.node->inputs) shapes.push_back(expr::describe(operand->shape));
    return fmt::format("{} of {} {}", call.node->op == Op::Scatter ? "scatter" : name_of(expr::routine_of(call.node)),
                       name_of(call.node->dtype), expr::join(shapes, " and "));
}

void check_outputs(const expr::Nodes& results, std::span<kiln_value* const> outputs, const Device& device) {
    if (outputs.size() != results.size())
        fail(ErrorKind::Value, "the formula gives {} array{}, but `out` has {}", results.size(),
             results.size() == 1 ? "" : "s", outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& out = as_tensor(outputs[i]);
        if (out.dtype != results[i]->dtype || out.shape() != results[i]->shape)
            fail(ErrorKind::Value, "result {} is {} of shape {}, but `out` has {} of shape {}", i,
                 name_of(results[i]->dtype), expr::describe(results[i]->shape), name_of(out.dtype),
                 expr::describe(out.shape()));
        if (!share_memory(*out.device, device))
            fail(ErrorKind::Value, "`out` is on {}, but the call runs on {}", out.device->name, device.name);
        if (is_mapped(out)) fail(ErrorKind::Value, "`out` is a mapped file, which is read-only");
        if (!out.is_dense())
            fail(ErrorKind::Value, "`out` must be row-major with no gaps, but has strides {}",
                 expr::describe(out.strides()));
    }
}

}  // namespace kiln::runtime
