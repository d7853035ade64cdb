// A whole run of a pipeline: each point of its sweep, and then what it prints and saves.

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "runtime/devices.hpp"
#include "runtime/files/mapping.hpp"
#include "runtime/pipeline/steps.hpp"

namespace kiln::runtime {
namespace {

// What a host is given must not depend on a file.
Value unmapped(const Value& value) {
    return kind_of(value) == KILN_KIND_TENSOR && is_mapped(value->tensor) ? make_tensor(value->tensor.copied_on_host())
                                                                          : value;
}

bool is_figure(const Value& value) {
    const Value kind = kind_of(value) == KILN_KIND_RECORD ? find_field(value, "kind") : nullptr;
    return kind_of(kind) == KILN_KIND_STRING && kind->text == "figure";
}

// Numbers, and arrays of one shape, are stacked. Anything else becomes text.
Value as_column(const Values& cells) {
    if (std::ranges::all_of(cells, is_number)) return make_tensor(to_tensor(make_list(cells)));
    const auto is_alike = [&](const Value& cell) {
        return kind_of(cell) == KILN_KIND_TENSOR && cell->tensor.dtype == cells[0]->tensor.dtype &&
               cell->tensor.shape() == cells[0]->tensor.shape();
    };
    if (!std::ranges::all_of(cells, is_alike)) {
        Values texts;
        for (const Value& cell : cells) texts.push_back(make_string(to_text(cell)));
        return make_container(KILN_KIND_TEXTS, std::move(texts));
    }
    Shape shape = cells[0]->tensor.shape();
    shape.insert(shape.begin(), std::ssize(cells));
    const Tensor stacked = Tensor::empty(host_device(), cells[0]->tensor.dtype, shape);
    char* to = static_cast<char*>(stacked.data);
    for (const Value& cell : cells) {
        const Tensor dense = cell->tensor.dense_on_host();
        to = std::copy_n(static_cast<const char*>(dense.data), dense.bytes(), to);
    }
    return make_tensor(stacked);
}

class Sweep {
public:
    Sweep(kiln_runtime& runtime, const PipelineRun& run)
        : runtime_(runtime), run_(run), pipeline_(check_pipeline(runtime, run)), options_(run.options) {
        if (!options_.device && !runtime.has_chosen_device() && !pipeline_.device.empty())
            options_.device = &device_named(pipeline_.device);
        if (!options_.dtype) options_.dtype = pipeline_.options.dtype;
        if (!options_.fast) options_.fast = pipeline_.options.fast;
        // Every point gets the same numbers, and a report can name the seed.
        if (!options_.seed) options_.seed = pipeline_.options.seed;
        if (!options_.seed)
            std::tie(options_.seed, options_.is_seed_fresh) = std::pair(runtime.ranks.shared_seed() >> 1, true);
        // It is the whole run's.
        options_.timeout = 0;
    }

    Value perform() {
        const Shape grid = pipeline_.grid;
        if (expr::element_count(grid) > 1 && runtime_.ranks.size() > 1) {
            run_due([](const Entry& entry) { return entry.axes == 0; });
            const auto [first, last] = runtime_.ranks.share_of(expr::element_count(grid));
            run_points_alone(first, last);
            gather_results();
        } else {
            run_points(0, expr::element_count(grid),
                       [](const Entry& entry) { return (entry.axes & whole_sweep) == 0; });
        }
        Fields printed;
        for (const auto& [label, cells] : columns_)
            printed.emplace_back(label, grid.empty() ? map_leaves(cells[0], unmapped) : as_column(cells));
        if (!grid.empty()) {
            pipeline_.entries[pipeline_.owners.at("sweep")].value = make_record(printed);
            run_due([](const Entry& entry) { return (entry.axes & whole_sweep) != 0; });
        }
        runtime_.ranks.agree({});
        if (runtime_.ranks.rank() == 0) {
            for (const auto& [file, value] : files_) fs::create_directories(fs::absolute(file).parent_path());
            save(files_, &runtime_);
        }
        return make_record({{"printed", make_record(std::move(printed))},
                            {"is_sweep", make_bool(!grid.empty())},
                            {"steps", steps()},
                            {"figures", figures()},
                            {"seed", make_string(std::to_string(*options_.seed))},
                            {"device", make_string(runtime_.device(options_).name)},
                            {"dtype", options_.dtype ? make_string(std::string(name_of(*options_.dtype))) : nullptr},
                            {"precision", make_string(options_.fast.value_or(false) ? "fast" : "accurate")}});
    }

private:
    using Due = std::function<bool(const Entry&)>;

    struct Cost {
        std::string name;
        std::int64_t runs = 0;
        std::chrono::duration<double> time{};
        std::size_t peak_bytes = 0;
    };

    const Value& value_of(std::size_t entry) const { return values_.at(pipeline_.entries[entry].names[0]); }

    // The points of the grid from `first` up to `last`. At each later one, only what has changed is due.
    void run_points(std::int64_t first, std::int64_t last, const Due& due_at_first) {
        const Shape grid = pipeline_.grid, strides = expr::dense_strides(grid);
        Shape point(grid.size());
        for (std::int64_t number = first; number < last; ++number) {
            Axes changed = 0;
            for (std::size_t axis = 0; axis < grid.size(); ++axis) {
                const std::int64_t position = number / strides[axis] % grid[axis];
                changed |= Axes(std::exchange(point[axis], position) != position) << axis;
            }
            if (number > 0) {
                runtime_.report_progress("the sweep", double(number - first) / double(last - first));
                Faults faults;
                pipeline_ = Pipeline(runtime_, run_, point, faults);
                faults.raise_any();
            }
            run_due(number == first ? due_at_first
                                    : [changed](const Entry& entry) { return (entry.axes & changed) != 0; });
            add_row();
        }
    }

    void run_points_alone(std::int64_t first, std::int64_t last) {
        const Ranks::Alone alone(runtime_.ranks);
        run_points(first, last, [](const Entry& entry) { return entry.axes != 0 && (entry.axes & whole_sweep) == 0; });
    }

    // The first rank has the first points, and every file that is the same for all.
    void gather_results() {
        Values columns, files;
        for (const auto& [label, cells] : columns_)
            columns.push_back(make_list({make_string(label), make_list(cells)}));
        for (std::size_t at = 0; at < files_.size() && runtime_.ranks.rank() > 0; ++at)
            if (pipeline_.entries[entries_saved_[at]].axes != 0)
                files.push_back(make_list(
                    {make_string(files_[at].first), make_int(std::int64_t(entries_saved_[at])), files_[at].second}));
        columns_.clear();
        for (const Value& part : runtime_.ranks.gather(make_list({make_list(columns), make_list(files)}))) {
            for (std::size_t at = 0; const Value& column : part->items[0]->items) {
                if (at == columns_.size()) columns_.emplace_back(column->items[0]->text, Values());
                std::ranges::copy(column->items[1]->items, std::back_inserter(columns_[at++].second));
            }
            for (const Value& file : part->items[1]->items)
                add_file(file->items[0]->text, as_int(file->items[1]), file->items[2]);
        }
    }

    void add_file(const std::string& path, std::size_t entry, const Value& value) {
        if (!saved_.emplace(path, entry).second) return;
        files_.emplace_back(path, value);
        entries_saved_.push_back(entry);
    }

    void run_due(const Due& due) {
        for (const fs::path& file : pipeline_.written) fs::create_directories(fs::absolute(file).parent_path());
        StepRunner(runtime_, pipeline_, options_, values_).run(due, [this](const std::string& name, const auto& work) {
            observe(name, work);
        });
        for (const auto& [file, entry] : pipeline_.saved)
            if (values_.contains(pipeline_.entries[entry].names[0]))
                add_file(run_.output_folder / file, entry, value_of(entry));
    }

    void observe(const std::string& name, const std::function<void()>& work) {
        Device& device = runtime_.device(options_);
        const Device::Range range(device, name);
        if (!run_.times_steps) return work();
        device.recent_peak_bytes();
        const auto start = std::chrono::steady_clock::now();
        work();
        runtime_.synchronize();
        const auto known = std::ranges::find(costs_, name, &Cost::name);
        Cost& cost = known == costs_.end() ? costs_.emplace_back(Cost{name}) : *known;
        ++cost.runs;
        cost.time += std::chrono::steady_clock::now() - start;
        cost.peak_bytes = std::max(cost.peak_bytes, device.recent_peak_bytes());
    }

    void add_row() {
        Fields row = pipeline_.swept;
        for (const auto& [label, entry] : pipeline_.printed)
            if (std::ranges::count(row, label, &Fields::value_type::first) == 0)
                row.emplace_back(label, value_of(entry));
        columns_.resize(row.size());
        for (std::size_t i = 0; i < row.size(); ++i) {
            columns_[i].first = row[i].first;
            columns_[i].second.push_back(row[i].second);
        }
    }

    Value steps() const {
        Values rows;
        for (const Cost& cost : costs_)
            rows.push_back(make_record({{"name", make_string(cost.name)},
                                        {"runs", make_int(cost.runs)},
                                        {"seconds", make_float(cost.time.count())},
                                        {"peak_bytes", make_int(std::int64_t(cost.peak_bytes))}}));
        return make_list(std::move(rows));
    }

    // Whatever was saved as a picture, and then the figures that were not.
    Value figures() const {
        Fields found;
        for (const auto& [file, value] : files_) {
            const std::string format =
                boost::to_lower_copy(fs::path(file).extension().string(), std::locale::classic());
            if (format == ".png" || format == ".jpg" || format == ".jpeg")
                found.emplace_back(fs::path(file).lexically_proximate(run_.output_folder), map_leaves(value, unmapped));
        }
        for (const std::size_t at : pipeline_.order) {
            const Entry& entry = pipeline_.entries[at];
            const auto is_it = [&](const auto& file) { return file.second == value_of(at); };
            if (entry.kind == Entry::Kind::Op && values_.contains(entry.names[0]) && is_figure(value_of(at)) &&
                std::ranges::none_of(files_, is_it))
                found.emplace_back(entry.names[0], value_of(at));
        }
        return make_record(std::move(found));
    }

    kiln_runtime& runtime_;
    const PipelineRun& run_;
    Pipeline pipeline_;
    Options options_;
    NamedValues values_;
    std::vector<std::pair<std::string, Values>> columns_;
    Fields files_;
    std::vector<std::size_t> entries_saved_;
    std::set<std::pair<std::string, std::size_t>> saved_;
    std::vector<Cost> costs_;
};

}  // namespace

Value run_pipeline(kiln_runtime& runtime, const PipelineRun& run) { return Sweep(runtime, run).perform(); }

}  // namespace kiln::runtime
