// vmap, grad and their kin as words. Each traces its function once, on stand-ins, and hands the graph to a pass.

#include "expr/transforms/transforms.hpp"

#include <algorithm>

#include "expr/limits.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

// Up to this many elements, each is a direction of its own, and no lanes are needed.
constexpr std::int64_t few_directions = 32;

Term with_arrays(const Term& term, const Nodes& nodes) {
    auto next = nodes.begin();
    return map_arrays(term, [&](const Term&) { return *next++; });
}

// The parameters that a function's positional arguments go to.
std::vector<std::string> parameters_of(const Term& function) {
    if (function.text == transform_word) return parameters_of(function.items()[1]);
    std::vector<std::string> names;
    for (std::size_t i = function.items().size();
         function.closure && i < function.closure->definition->parameters.size(); ++i)
        names.push_back(function.closure->definition->parameters[i].name);
    return names;
}

void pass_by_position(const Term& function, Arguments& arguments) {
    const std::vector<std::string> names = parameters_of(function);
    for (std::size_t i = arguments.positional.size(); i < names.size() && arguments.positional.size() == i; ++i) {
        for (auto* given : {&arguments.named, &arguments.offered}) {
            const auto found = std::ranges::find(*given, names[i], &std::pair<std::string, Term>::first);
            if (found == given->end()) continue;
            if (arguments.positional.size() == i) arguments.positional.push_back(found->second);
            given->erase(found);
        }
    }
}

}  // namespace

class Tracer::Transform {
public:
    Transform(Tracer& tracer, const Terms& settings, Arguments arguments)
        : tracer_(tracer),
          graph_(tracer.graph_),
          name_(settings[0].text),
          function_(settings[1]),
          choice_(settings[2]),
          extra_(settings[3]),
          arguments_(std::move(arguments)),
          first_identity_(tracer.fresh_identity()),
          depth_(tracer.transforms_, tracer.transforms_ + 1) {
        if (!function_.is(Is::Function))
            fail(ErrorKind::Type, "{} takes a function, not {}", name_, describe(function_));
        pass_by_position(function_, arguments_);
    }

    Term run() {
        return without_marks(name_ == "vmap"               ? map_over_lanes()
                             : name_ == "jvp"              ? push_forward()
                             : name_ == "is_continuous"    ? Term(truth(graph_, is_continuous()))
                             : name_.ends_with("jacobian") ? jacobian()
                                                           : gradient());
    }

private:
    Term call() { return as_arrays(tracer_.call(function_, arguments_)); }
    Term as_arrays(const Term& term) {
        return map_arrays(term, [this](const Term& leaf) { return tracer_.as_array(leaf); });
    }

    // A value that was stopped stays so for the transforms round this one.
    Term without_marks(const Term& term) {
        return with_arrays(term, rewrite(graph_, arrays_in(term), [this](NodeRef, NodeRef node) {
                               const bool is_own =
                                   node->op == Op::Mark &&
                                   (stops_gradient(node) ? tracer_.transforms_ == 1 : node->attrs[0] > first_identity_);
                               return is_own ? node->inputs[0] : node;
                           }));
    }

    NodeRef lane(DType dtype, Shape shape) {
        return graph_.add({Op::Lane, dtype, std::move(shape), {}, {tracer_.fresh_identity()}});
    }

    NodeRef move_axis(NodeRef node, const Term& from, const Term& to) {
        return tracer_.call_built_in("moveaxis", {node, from, to}).node;
    }

    Term one_lane(const Term& argument, const Term& axis, NodeMap& lanes, std::optional<std::int64_t>& count) {
        if (axis.is(Is::None)) return argument;
        if (axis.is_sequence() || axis.is(Is::Record)) {
            const bool is_tuple =
                argument.is(Is::Tuple) && axis.is_sequence() && argument.items().size() == axis.items().size();
            if (!is_tuple && !(argument.is(Is::Record) && axis.is(Is::Record) &&
                               std::ranges::is_permutation(argument.names(), axis.names())))
                fail(ErrorKind::Value, "vmap's in_axes has {} for {}", describe(axis), describe(argument));
            Terms items;
            for (std::size_t i = 0; i < axis.items().size(); ++i)
                items.push_back(one_lane(argument.items()[i],
                                         is_tuple ? axis.items()[i] : *axis.field(argument.names()[i]), lanes, count));
            return argument.with_items(std::move(items));
        }
        if (argument.is(Is::Sparse))
            fail(ErrorKind::Type, "vmap cannot map over a CSR matrix; give it None in in_axes");
        return map_arrays(argument, [&](const Term& leaf) {
            NodeRef values = tracer_.as_array(leaf);
            if (values->rank() == 0) fail(ErrorKind::Value, "vmap cannot map over a number; give it None in in_axes");
            require_whole(graph_, values, "map over");
            values = move_axis(values, axis, literal(graph_, std::int64_t{0}));
            if (count && *count != values->shape[0])
                fail(ErrorKind::Value, "vmap's arguments have {} and {} lanes", *count, values->shape[0]);
            count = values->shape[0];
            const NodeRef one = lane(values->dtype, {values->shape.begin() + 1, values->shape.end()});
            lanes[one] = values;
            return one;
        });
    }

    NodeRef all_lanes(const Image& image, std::int64_t count) {
        if (image.batched) return image.node;
        Shape shape = image.node->shape;
        shape.insert(shape.begin(), count);
        return broadcast_to(graph_, image.node, shape);
    }

    Term map_over_lanes() {
        NodeMap lanes;
        std::optional<std::int64_t> count;
        arguments_.positional = one_lane({Is::Tuple, arguments_.positional}, choice_, lanes, count).items();
        if (!count) fail(ErrorKind::Value, "vmap has no array to map over");
        Nodes tokens = tracer_.lanes_;
        lanes[tokens.emplace_back(lane(DType::I64, {}))] = iota(graph_, *count);
        const Term result = [&] {
            const Setting inside(tracer_.lanes_, std::move(tokens));
            const Setting elements(tracer_.element_shape_, Shape{});
            const Setting mask(tracer_.mask_, tracer_.mask_for({}));
            // As an array, a Python float takes the call's dtype.
            return map_arrays(call(), [this](const Term& leaf) {
                const bool follows_call = leaf.node->weak && leaf.node->dtype == DType::F64;
                return cast(graph_, leaf.node, follows_call ? tracer_.float_dtype() : leaf.node->dtype);
            });
        }();
        Nodes nodes;
        for (const Image& image : batch(tracer_, lanes, *count, arrays_in(result)))
            nodes.push_back(move_axis(all_lanes(image, *count), literal(graph_, std::int64_t{0}), extra_));
        return with_arrays(result, nodes);
    }

    Term marked(const Term& argument) {
        if (argument.is(Is::Tuple) || argument.is(Is::Record)) {
            Terms items;
            for (const Term& item : argument.items()) items.push_back(marked(item));
            return argument.with_items(std::move(items));
        }
        if (argument.is(Is::None)) return argument;
        NodeRef node = tracer_.as_array(argument);
        if (!is_inexact(node->dtype) && !node->weak)
            fail(ErrorKind::Type, "{} differentiates with respect to floats, not {}; convert it with astype", name_,
                 name_of(node->dtype));
        return mark(tracer_, is_inexact(node->dtype) ? node : cast(graph_, node, DType::F64, true));
    }

    // The arguments that `argnums` picks, which are marked where they stand.
    Term mark_chosen() {
        Terms chosen;
        for (const std::int64_t position : tracer_.as_integers(choice_)) {
            const std::int64_t count = std::ssize(arguments_.positional);
            if (position < -count || position >= count)
                fail(ErrorKind::Value, "{}'s argnums has {}, but there {} {} argument{}", name_, position,
                     count == 1 ? "is" : "are", count, count == 1 ? "" : "s");
            Term& argument = arguments_.positional[(position + count) % count];
            chosen.push_back(argument = marked(argument));
        }
        return choice_.is_sequence() ? Term(Is::Tuple, std::move(chosen)) : chosen[0];
    }

    Term gradient() {
        const Term inputs = mark_chosen(), result = call();
        const bool has_aux = tracer_.as_integer(extra_) != 0;
        if (has_aux && (!result.is(Is::Tuple) || result.items().size() != 2))
            fail(ErrorKind::Type, "with has_aux, {} needs a function that gives a pair, not {}", name_,
                 describe(result));
        const Term& value = has_aux ? result.items()[0] : result;
        if (!value.is(Is::Array) || value.node->rank() != 0 || kind_of(value.node->dtype) == Complex)
            fail(ErrorKind::Type, "{} needs a function that gives one real number, not {}; use sum, vmap or jacobian",
                 name_, value.is(Is::Array) && value.node->rank() == 0 ? "a complex one" : describe(value));
        const Nodes marks = arrays_in(inputs);
        const Term both = with_arrays({Is::Tuple, {inputs, result}},
                                      gradients_and_values(tracer_, marks, value.node, arrays_in(result)));
        const Term &gradients = both.items()[0], &values = both.items()[1];
        if (name_ == "value_and_grad") return {Is::Tuple, {values, gradients}};
        return has_aux ? Term(Is::Tuple, {gradients, values.items()[1]}) : gradients;
    }

    Term push_forward() {
        const Term inputs = marked({Is::Tuple, arguments_.positional}), given = as_arrays(choice_);
        if (!same_form(inputs, given))
            fail(ErrorKind::Value, "jvp needs one tangent for each primal, in the same tuples and records");
        const Nodes marks = arrays_in(inputs), tangents = arrays_in(given);
        Forward forward(tracer_);
        for (std::size_t i = 0; i < marks.size(); ++i) {
            if (try_broadcast(tangents[i]->shape, marks[i]->shape) != marks[i]->shape)
                fail(ErrorKind::Value, "jvp has a tangent of shape {} for a primal of shape {}",
                     describe(tangents[i]->shape), describe(marks[i]->shape));
            forward.bind(marks[i], {marks[i], {fitted(graph_, tangents[i], marks[i])}});
        }
        arguments_.positional = inputs.items();
        const Term result = call();
        Nodes values, changes;
        for (const Image& image : forward.images(arrays_in(result))) {
            values.push_back(image.node);
            changes.push_back(fitted(graph_, image.tangents.empty() ? nullptr : image.tangents[0], image.node));
        }
        return {Is::Tuple, {with_arrays(result, values), with_arrays(result, changes)}};
    }

    // Like `node`, with a one at the flat position `at` and zeros elsewhere.
    NodeRef unit(NodeRef node, NodeRef at) {
        if (node->rank() == 0) return fitted(graph_, literal(graph_, 1.0), node);
        return cast(graph_, apply(graph_, Op::Equal, {reshape(graph_, iota(graph_, node->size()), node->shape), at}),
                    node->dtype);
    }

    // `rows` has the output's elements along its first axis, or else the input's.
    NodeRef as_block(NodeRef rows, NodeRef output, NodeRef input, bool by_output) {
        Shape shape = output->shape;
        shape.insert(shape.end(), input->shape.begin(), input->shape.end());
        if (!by_output) rows = move_axis(rows, literal(graph_, std::int64_t{0}), literal(graph_, std::int64_t{-1}));
        return reshape(graph_, rows, std::move(shape));
    }

    // Every direction goes through one copy of the function, so a loop is run once for them all.
    std::vector<Nodes> blocks_by_elements(const Nodes& marks, Nodes& outputs) {
        Forward forward(tracer_);
        std::size_t directions = 0;
        for (const NodeRef input : marks) {
            Nodes tangents(directions);
            for (std::int64_t at = 0; at < input->size(); ++at) tangents.push_back(unit(input, literal(graph_, at)));
            directions = tangents.size();
            forward.bind(input, {input, std::move(tangents)});
        }
        std::vector<Nodes> blocks;
        for (Image& image : forward.images(outputs)) {
            const NodeRef output = outputs[blocks.size()] = image.node;
            Nodes& row = blocks.emplace_back();
            image.tangents.resize(directions);
            auto tangent = image.tangents.begin();
            for (const NodeRef input : marks) {
                Terms columns;
                for (std::int64_t at = 0; at < input->size(); ++at)
                    columns.emplace_back(fitted(graph_, *tangent++, output));
                row.push_back(input->rank() == 0
                                  ? columns[0].node
                                  : as_block(tracer_.as_array({Is::Tuple, std::move(columns)}), output, input, false));
            }
        }
        return blocks;
    }

    std::vector<Nodes> blocks_by_lanes(const Nodes& marks, const Nodes& outputs, bool reverse) {
        std::vector<Nodes> blocks(outputs.size(), Nodes(marks.size()));
        const Nodes &seeded = reverse ? outputs : marks, &others = reverse ? marks : outputs;
        for (std::size_t i = 0; i < seeded.size(); ++i) {
            const NodeRef number = lane(DType::I64, {}), seed = unit(seeded[i], number);
            Nodes parts;
            if (reverse) {
                parts = pull_back(tracer_, marks, {seeded[i]}, {seed});
            } else {
                Forward forward(tracer_);
                forward.bind(seeded[i], {seeded[i], {seed}});
                for (const Image& image : forward.images(outputs))
                    parts.push_back(image.tangents.empty() ? nullptr : image.tangents[0]);
            }
            for (std::size_t j = 0; j < parts.size(); ++j) parts[j] = fitted(graph_, parts[j], others[j]);
            const std::int64_t count = seeded[i]->size();
            const Images rows = batch(tracer_, {{number, iota(graph_, count)}}, count, parts);
            for (std::size_t j = 0; j < rows.size(); ++j) {
                const auto [output, input] = reverse ? std::pair(i, j) : std::pair(j, i);
                blocks[output][input] = as_block(all_lanes(rows[j], count), outputs[output], marks[input], reverse);
            }
        }
        return blocks;
    }

    Term jacobian() {
        const Term inputs = mark_chosen(), result = call();
        const Nodes marks = arrays_in(inputs);
        Nodes outputs = arrays_in(result);
        std::int64_t columns = 0, rows = 0;
        bool is_real = true;
        for (const NodeRef input : marks) {
            if (kind_of(input->dtype) == Complex) fail(ErrorKind::Type, "jacobian takes real arguments; use jvp");
            columns += input->size() > 0 ? input->size() : few_directions + 1;
        }
        for (const NodeRef output : outputs) {
            rows += output->size();
            is_real &= kind_of(output->dtype) != Complex;
        }
        const std::vector<Nodes> blocks = columns <= few_directions
                                              ? blocks_by_elements(marks, outputs)
                                              : blocks_by_lanes(marks, outputs, is_real && rows < columns);
        const Term whole =
            map_leaves(result, [&, row = blocks.begin()](const Term&) mutable { return with_arrays(inputs, *row++); });
        return name_ == "jacobian" ? whole : Term(Is::Tuple, {with_arrays(result, outputs), whole});
    }

    bool is_continuous() {
        const Nodes marks = arrays_in(mark_chosen());
        return !may_jump(marks, arrays_in(call()));
    }

    Tracer& tracer_;
    Graph& graph_;
    std::string name_;
    Term function_;
    // in_axes, argnums or the tangents; and out_axes or has_aux.
    Term choice_, extra_;
    Arguments arguments_;
    std::int64_t first_identity_;
    Setting<int> depth_;
};

Term Tracer::call_transform(const Terms& settings, Arguments arguments) {
    const Descent descent(*this);
    return Transform(*this, settings, std::move(arguments)).run();
}

Term Tracer::stop_gradient(const Term& term) {
    if (transforms_ == 0) return term;
    return map_arrays(term, [this](const Term& leaf) {
        const NodeRef node = as_array(leaf);
        return graph_.add({Op::Mark, node->dtype, node->shape, {node}, {0}, node->weak});
    });
}

}  // namespace kiln::expr
