#include "targets.hpp"

#include <charconv>
#include <set>

namespace elm {
namespace {

constexpr std::int64_t most_classes = 10'000;

bool is_text(const Value& labels) { return labels.kind() != KILN_KIND_TENSOR; }

// The position of the class that a key of class_weight names.
std::int64_t class_named(const Value& classes, const std::string& key) {
    std::int64_t position = 0;
    if (is_text(classes)) {
        while (position < length_of(classes) && classes[position].as_string() != key) ++position;
    } else {
        double number = key == "True" || key == "true";
        const bool is_label =
            std::from_chars(key.data(), key.data() + key.size(), number).ptr == key.data() + key.size() ||
            number == 1 || key == "False" || key == "false";
        const std::vector<double> labels = classes.to_vector<double>();
        if (classes.tensor().dtype() == kiln::float32) number = float(number);
        position = is_label ? std::ranges::find(labels, number) - labels.begin() : length_of(classes);
    }
    require(position < length_of(classes), "elm: class_weight names '", key, "', which is not among the labels");
    return position;
}

Value class_weights(const Job& job, const Table& y, const Value& classes) {
    const Value given = job.input("class_weight");
    if (given.kind() == KILN_KIND_STRING) {
        Value counts = 0;
        y.scan(
            [&](std::int64_t, const Value& piece) { counts = job("targets.kiln", "count", counts, classes, piece); });
        return job("targets.kiln", "balance", y.total(counts));
    }
    std::vector<double> weights(length_of(classes), 1);
    if (given.kind() == KILN_KIND_RECORD) {
        for (const auto& [key, weight] : given.fields()) weights[class_named(classes, key)] = weight.as_float();
    } else {
        require(given.count() == weights.size(), "elm: class_weight needs a number for each of the ", weights.size(),
                " classes, a map from labels to numbers, or the word balanced");
        std::ranges::transform(given.items(), weights.begin(), &Value::as_float);
    }
    return job.array(weights);
}

}  // namespace

Value joined_labels(const Job& job, const Value& first, const Value& second) {
    require(first.is_none() || is_text(first) == is_text(second), "elm: labels cannot be both text and numbers");
    Value joined;
    if (is_text(second)) {
        std::set<std::string> different;
        for (const Value& labels : {first, second})
            for (const Value& label : labels.items()) different.insert(label.as_string());
        joined = kiln::list({different.begin(), different.end()}, KILN_KIND_TEXTS);
    } else {
        joined = job("targets.kiln", "join", first, second);
    }
    require(length_of(joined) <= most_classes, "elm: there are more than ", most_classes,
            " different labels; to predict a quantity, use the task regress");
    return joined;
}

Value labels_in(const Job& job, const Table& y) {
    require(y.columns() == 1, "elm: to classify, ", y.name, " needs one label per sample, but has shape ", y.shape,
            "; for columns of 0 and 1, use the task multilabel");
    Value labels;
    y.scan([&](std::int64_t, const Value& piece) { labels = joined_labels(job, labels, piece); });
    if (y.ranks == 1) return labels;
    Value all;
    for (const Value& part : y.gather(labels)) all = joined_labels(job, all, part);
    return all;
}

Fields choose_targets(const Job& job, const Table& y) {
    const Value task = job.has("task") ? job.input("task") : "regress";
    if (task.as_string() != "classify") {
        require(!job.has("class_weight") && !job.has("classes"),
                "elm: classes and class_weight need the task classify");
        const bool may_centre =
            task.as_string() == "regress" && !y.is_text() && (!job.has("scale") || job.input("scale").as_bool());
        return {{"task", task},
                {"offset", may_centre ? job("targets.kiln", "offset", y.extents(), y.rows(), y.shape.size())
                                      : job("targets.kiln", "no_offset")}};
    }
    Value classes = labels_in(job, y);
    if (job.has("classes")) classes = joined_labels(job, classes, job.input("classes"));
    Fields fields{{"task", task}, {"offset", job("targets.kiln", "no_offset")}, {"classes", classes}};
    if (job.has("class_weight")) fields.emplace_back("class_weight", class_weights(job, y, classes));
    return fields;
}

void check_targets(const Value& model, const Table& y) {
    if (classifies(model)) return;
    require(!y.is_text(), "elm: y is text, which needs the task classify");
    if (model["task"].as_string() == "multilabel") y.refuse_any("is_not_a_flag", "0 or 1 for the task multilabel");
    if (model.get("ht").is_none()) return;
    const Tensor ht = model["ht"].tensor();
    const std::int64_t outputs = ht.size() / ht.shape()[0];
    require(y.columns() == outputs, "elm: the model has ", outputs, " outputs, but y has shape ", y.shape);
}

Value with_classes(const Job& job, const Value& model, const Value& labels) {
    const Value classes = joined_labels(job, model["classes"], labels);
    if (length_of(classes) == length_of(model["classes"])) return model;
    require(!model.contains("class_weight"),
            "elm: y has a label for which the model has no class weight; name every label in `classes` when you fit");
    return model.with_fields(
        {{"classes", classes}, {"ht", job("targets.kiln", "spread", model.get("ht"), model["classes"], classes)}});
}

void require_same_targets(const Job& job, const Value& first, const Value& other, std::size_t position) {
    require(first["task"].as_string() == other["task"].as_string() &&
                (classifies(first) || first["ht"].tensor().size() == other["ht"].tensor().size()),
            "elm: models 0 and ", position, " differ in their task or their outputs");
    if (!first.contains("class_weight") && !other.contains("class_weight")) return;
    require(first.contains("class_weight") && other.contains("class_weight") &&
                is_text(first["classes"]) == is_text(other["classes"]) &&
                job("targets.kiln", "weigh_alike", first, other).as_bool(),
            "elm: models 0 and ", position,
            " differ in their class weights; fit each part with `like` set to one model");
}

}  // namespace elm
