#include "runtime/pipeline/ordering.hpp"

#include <algorithm>

namespace kiln::runtime {
namespace {

enum class Visit : std::uint8_t { Unseen, Open, Done };

using Formulas = std::set<std::shared_ptr<const Formula>>;

// Aliases make many entries of one formula, whose faults are then `reported` once.
void find_needs(Entry& entry, const Pipeline& pipeline, const Vocabulary& vocabulary, Formulas& reported,
                Faults& faults) {
    for (const Value& formula : formulas_of(entry)) {
        const bool is_reported = reported.contains(formula->formula);
        if (is_reported) entry.kind = Entry::Kind::Faulty;
        for (const expr::FreeName& name : expr::free_names(*formula->formula->program)) {
            if (const auto owner = pipeline.owners.find(name.path[0]); owner != pipeline.owners.end()) {
                entry.needs.insert(owner->second);
            } else if (!is_reported && !Faults().attempt([&] { check_name(name, *formula, vocabulary, {}); })) {
                entry.kind = Entry::Kind::Faulty;
                reported.insert(formula->formula);
                // All the pipeline's names are listed only to suggest one.
                std::vector<std::string> known;
                for (const auto& [own, position] : pipeline.owners) known.push_back(own);
                faults.attempt([&] { check_name(name, *formula, vocabulary, known); });
            }
        }
    }
}

// An entry's needs below its place in `resumes` are done.
void visit(std::size_t first, Pipeline& pipeline, std::vector<Visit>& visits, std::vector<std::size_t>& resumes,
           Faults& faults) {
    for (std::vector<std::size_t> chain{first}; !chain.empty() && visits[first] != Visit::Done;) {
        Entry& entry = pipeline.entries[chain.back()];
        visits[chain.back()] = Visit::Open;
        const auto need = std::find_if(entry.needs.lower_bound(resumes[chain.back()]), entry.needs.end(),
                                       [&](std::size_t other) { return visits[other] != Visit::Done; });
        if (need == entry.needs.end()) {
            for (const std::size_t other : entry.needs) {
                entry.axes |= pipeline.entries[other].axes;
                ++pipeline.entries[other].readers;
            }
            visits[chain.back()] = Visit::Done;
            pipeline.order.push_back(chain.back());
            chain.pop_back();
        } else if (visits[*need] == Visit::Unseen) {
            resumes[chain.back()] = *need;
            chain.push_back(*need);
        } else {
            std::vector<std::string> circle;
            for (auto at = std::ranges::find(chain, *need); at != chain.end(); ++at)
                circle.push_back(pipeline.entries[*at].names[0]);
            faults.attempt([&] {
                fail_at(pipeline.entries[*need].place, ErrorKind::Value, "'{0}' needs itself: {1} needs {0}", circle[0],
                        expr::join(circle, " needs "));
            });
            entry.kind = Entry::Kind::Faulty;
            entry.needs.erase(need);
        }
    }
}

}  // namespace

Values formulas_of(const Entry& entry) {
    if (entry.kind == Entry::Kind::Formula || entry.kind == Entry::Kind::Function) return {entry.value};
    Values formulas;
    for (const Entry::Input& input : entry.inputs)
        map_leaves(input.value, [&](const Value& leaf) {
            return kind_of(leaf) == KILN_KIND_FUNCTION ? formulas.emplace_back(leaf) : leaf;
        });
    return formulas;
}

std::set<std::string> names_read(const Value& function, const std::map<std::string, std::size_t>& owners) {
    std::set<std::string> names;
    for (const expr::FreeName& name : expr::free_names(*function->formula->program))
        if (owners.contains(name.path[0])) names.insert(name.path[0]);
    return names;
}

void put_in_order(Pipeline& pipeline, const Vocabulary& vocabulary, Faults& faults) {
    Formulas reported;
    for (Entry& entry : pipeline.entries) find_needs(entry, pipeline, vocabulary, reported, faults);
    std::vector<Visit> visits(pipeline.entries.size());
    std::vector<std::size_t> resumes(visits.size());
    for (std::size_t at = 0; at < visits.size(); ++at) visit(at, pipeline, visits, resumes, faults);
}

}  // namespace kiln::runtime
