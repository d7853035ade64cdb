// Walking an HDF5 file's groups.

#include "files.hpp"
#include "hdf5_dataset.hpp"

namespace formats::hdf5 {
namespace {

constexpr int most_group_depth = 100;
// So that a compressed chunk is unpacked once, although many batches of rows cross it. The count is a prime.
constexpr std::size_t chunk_cache_bytes = 256 << 20, chunk_cache_slots = 100'003;

// In the order in which they were made if the file knows it, or else by name.
std::vector<std::string> members_of(hid_t group) {
    unsigned tracking = 0;
    checked(H5Pget_link_creation_order(Handle(H5Gget_create_plist(group)), &tracking));
    std::vector<std::string> names;
    const auto add = [](hid_t, const char* name, const H5L_info_t*, void* all) {
        static_cast<std::vector<std::string>*>(all)->emplace_back(name);
        return herr_t(0);
    };
    checked(H5Literate(group, tracking ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
    for (const std::string& name : names) checked_text(name, "a name in it");
    return names;
}

class Walk {
public:
    explicit Walk(const Job& job) : job_(job) {
        if (job.input("rows").as_bool()) checked(H5Pset_chunk_cache(access_, chunk_cache_slots, chunk_cache_bytes, 1));
        checked(H5Pset_efile_prefix(access_, "${ORIGIN}"));
        if (job.input("external").as_bool()) return;
        const auto stop = [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void* met) {
            *static_cast<bool*>(met) = true;
            return herr_t(-1);
        };
        checked(H5Pset_elink_cb(access_, stop, &met_external_link_));
    }

    Value load_file() {
        const Handle file(H5Fopen(path_of(job_).c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
        if (job_.has("dataset")) {
            const std::string name = job_.input("dataset").as_string();
            require_member(file, name);
            return load(file, name, name, 0);
        }
        Value all = load(file, "/", "", 0);
        return datasets_.size() == 1 && !checked(H5Aexists(file, record_mark)) ? datasets_[0] : all;
    }

private:
    Handle open(hid_t group, const std::string& link, const std::string& name) const {
        const hid_t object = H5Oopen(group, link.c_str(), access_);
        if (met_external_link_)
            refuse_file("'", name, "' is a link to another file; the option `external` allows reading it");
        try {
            Handle opened(object);
            if (H5Iget_type(opened) != H5I_DATASET) return opened;
        } catch (const kiln::Error& error) {
            refuse_file("'", name, "' cannot be opened; ", error.what());
        }
        return Handle(H5Dopen2(group, link.c_str(), access_));
    }

    // Says what the deepest group on the way does have.
    void require_member(hid_t file, const std::filesystem::path& name) const {
        std::filesystem::path reached = "/";
        for (const std::filesystem::path& step : name.relative_path()) {
            if (step.empty() || step == ".") continue;
            const Handle parent = open(file, reached, reached);
            if (H5Iget_type(parent) != H5I_GROUP) refuse_file("'", reached.string(), "' is not a group");
            if (!checked(H5Lexists(parent, step.c_str(), access_))) {
                constexpr std::size_t most_letters = 200;
                std::string listed;
                for (const std::string& member : members_of(parent))
                    if (listed.size() < most_letters) listed += (listed.empty() ? "" : ", ") + member;
                refuse_file("has no '", name.string(), "'; '", reached.string(), "' has ",
                            listed.empty() ? "nothing" : listed, listed.size() < most_letters ? "" : ", ...");
            }
            reached /= step;
        }
    }

    // An object is read once, however many links lead to it.
    Value load(hid_t group, const std::string& link, const std::string& name, int depth) {
        Handle object = open(group, link, name);
        H5G_stat_t status{};
        checked(H5Gget_objinfo(object, ".", true, &status));
        const auto [place, is_new] =
            loaded_.try_emplace({status.fileno[0], status.fileno[1], status.objno[0], status.objno[1]});
        if (!is_new && !place->second) refuse_file("'", name, "' is a link to a group that holds it");
        if (!is_new) return *place->second;
        // A file keeps its number only while it is open.
        if (job_.input("external").as_bool()) files_.emplace_back(H5Iget_file_id(object));
        if (status.type == H5G_GROUP) return *(place->second = load_group(object, name, depth));
        if (status.type != H5G_DATASET) return *(place->second = Value());
        return *(place->second = datasets_.emplace_back(Dataset(job_, std::move(object), name).load()));
    }

    Value load_group(hid_t group, const std::string& name, int depth) {
        if (depth > most_group_depth) refuse_file("has groups more than ", most_group_depth, " deep");
        Fields fields;
        for (const std::string& member : members_of(group))
            fields.emplace_back(member, load(group, member, name + "/" + member, depth + 1));
        return kiln::record(fields);
    }

    const Job& job_;
    Handle access_{H5Pcreate(H5P_DATASET_ACCESS)};
    bool met_external_link_ = false;
    // By file and address; empty while it is being read.
    std::map<std::array<unsigned long, 4>, std::optional<Value>> loaded_;
    std::vector<Value> datasets_;
    std::vector<Handle> files_;
};

}  // namespace
}  // namespace formats::hdf5

formats::Value formats::load_hdf5(const Job& job) {
    const hdf5::Turn turn;
    return hdf5::Walk(job).load_file();
}
