// Arrays cross by DLPack, without a copy. kiln_tensor has the layout of a DLTensor.

#include <atomic>
#include <mutex>

#include "values.hpp"

namespace binding {
namespace {

struct Managed {
    static constexpr const char *fresh = "dltensor", *used = "used_dltensor";

    kiln_tensor tensor;
    void* context;
    void (*deleter)(Managed*);
};

struct Versioned {
    static constexpr const char *fresh = "dltensor_versioned", *used = "used_dltensor_versioned";
    static constexpr std::uint64_t read_only = 1, copied = 2;

    std::uint32_t major, minor;
    void* context;
    void (*deleter)(Versioned*);
    std::uint64_t flags;
    kiln_tensor tensor;
};

// What a library may put on its array type, as __dlpack_c_exchange_api__, to be asked without a call into Python.
struct Exchange {
    std::uint32_t major, minor;
    const Exchange* older;
    void* allocate;
    int (*export_unsynchronised)(void* object, Versioned** out);
    void* import_tensor;
    // May be null.
    int (*view_unsynchronised)(void* object, kiln_tensor* out);
    int (*current_stream)(int device_type, std::int32_t device_id, void** stream);
};

constexpr int pinned_host = 3, managed_cuda = 13, complex_code = 5, legacy_stream = 1;

// A deleter may need the GIL, and taking that while kiln holds a lock could deadlock.
struct Finished {
    std::mutex mutex;
    std::vector<std::pair<void (*)(void*), void*>> arrays;
    std::atomic<bool> has_any = false;
};

Finished& finished() {
    static auto* list = new Finished;
    return *list;
}

template <class Given>
kiln::Value adopt(Given* given) {
    static constexpr auto destroy = [](void* owner) {
        if (static_cast<Given*>(owner)->deleter) static_cast<Given*>(owner)->deleter(static_cast<Given*>(owner));
    };
    const auto release = [](void* owner) {
        const std::lock_guard lock(finished().mutex);
        finished().arrays.emplace_back(destroy, owner);
        finished().has_any = true;
    };
    kiln_tensor view = given->tensor;
    view.device_type = view.device_type == pinned_host    ? KILN_HOST
                       : view.device_type == managed_cuda ? KILN_CUDA
                                                          : view.device_type;
    std::unique_ptr<void, void (*)(void*)> unless_wrapped(given, destroy);
    kiln::Value value = kiln::Value::from(kiln_wrap, &view, +release, static_cast<void*>(given));
    static_cast<void>(unless_wrapped.release());
    return value;
}

template <class Given>
Given* take(nb::handle capsule) {
    if (!PyCapsule_IsValid(capsule.ptr(), Given::fresh)) return nullptr;
    auto* given = static_cast<Given*>(PyCapsule_GetPointer(capsule.ptr(), Given::fresh));
    PyCapsule_SetName(capsule.ptr(), Given::used);
    return given;
}

kiln::Value adopt_versioned(Versioned* given, bool to_write) {
    // Of another major version, only the fields up to the deleter are known.
    if (const std::uint32_t major = given->major; major != 1) {
        if (given->deleter) given->deleter(given);
        throw kiln::Error(KILN_ERROR_TYPE,
                          "the array came by DLPack " + std::to_string(major) + ", and kiln reads DLPack 1");
    }
    const std::uint64_t flags = given->flags;
    kiln::Value value = adopt(given);
    if (to_write && (flags & Versioned::read_only) != 0) throw kiln::Error(KILN_ERROR_VALUE, "`out` is read-only");
    if (to_write && (flags & Versioned::copied) != 0)
        throw kiln::Error(KILN_ERROR_VALUE, "`out` came as a copy, so what is written to it would be lost");
    return value;
}

const Exchange* look_up_exchange(nb::handle type) {
    const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
    const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    return exchange->major == 1 ? exchange : nullptr;
}

struct TypeFacts {
    // Null if the type has none.
    const Exchange* exchange;
    bool negates_lazily;
};

// The latest types are remembered, under the GIL, and kept alive.
TypeFacts facts_of(nb::handle type) {
    static std::array<std::pair<nb::handle, TypeFacts>, 8> known;
    static std::size_t added = 0;
    for (const auto& [seen, facts] : known)
        if (seen.is(type)) return facts;
    const TypeFacts facts{look_up_exchange(type), nb::hasattr(type, "resolve_neg")};
    std::exchange(known[added++ % known.size()], {type.inc_ref(), facts}).first.dec_ref();
    return facts;
}

// The short way orders no streams and does not look at a lazy conjugate. __dlpack__ does both.
bool needs_no_more(const Exchange& exchange, const kiln_tensor& view, bool is_stream_known = false) {
    void* stream = nullptr;
    return view.dtype_code != complex_code &&
           (view.device_type == KILN_HOST || is_stream_known ||
            (exchange.current_stream(view.device_type, view.device_id, &stream) == 0 && !stream));
}

// PyTorch keeps the sign of z.conj().imag in a flag, which DLPack drops.
bool is_lazily_negated(nb::handle object) {
    return facts_of(object.type()).negates_lazily && nb::cast<bool>(object.attr("is_neg")());
}

// It starts halfway through a complex number.
bool may_be_imaginary_part(const kiln_tensor& view) {
    return ((std::uintptr_t(view.data) + view.byte_offset) & view.dtype_bits / 8) != 0;
}

Versioned* export_directly(nb::handle object) {
    const Exchange* exchange = facts_of(object.type()).exchange;
    if (!exchange) return nullptr;
    Versioned* given = nullptr;
    const bool came = exchange->export_unsynchronised(object.ptr(), &given) == 0;
    if (came && needs_no_more(*exchange, given->tensor)) return given;
    PyErr_Clear();
    if (came && given->deleter) given->deleter(given);
    return nullptr;
}

template <class Offered>
nb::object offer(const kiln::Tensor& tensor) {
    auto* offered = new Offered{};
    offered->tensor = tensor.descriptor();
    offered->context = kiln_retain(tensor.handle());
    offered->deleter = [](Offered* done) {
        kiln_release(static_cast<kiln_value*>(done->context));
        delete done;
    };
    if constexpr (std::same_as<Offered, Versioned>) offered->major = 1;
    return nb::steal(PyCapsule_New(offered, Offered::fresh, [](PyObject* capsule) {
        if (Offered* unused = take<Offered>(capsule)) unused->deleter(unused);
    }));
}

}  // namespace

kiln::Value import_array(nb::handle object, bool to_write) {
    if (is_lazily_negated(object)) {
        if (to_write) throw kiln::Error(KILN_ERROR_VALUE, "`out` is a negated view, so its values would change sign");
        return import_array(object.attr("resolve_neg")(), false);
    }
    if (Versioned* given = export_directly(object)) return adopt_versioned(given, to_write);
    const nb::object method = nb::getattr(object, "__dlpack__", nb::none());
    if (method.is_none()) return {};
    const int device_type = nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0]));
    const nb::object stream =
        device_type == KILN_CUDA || device_type == managed_cuda ? nb::object(nb::int_(legacy_stream)) : nb::none();
    nb::object capsule;
    try {
        capsule = method(nb::arg("stream") = stream, nb::arg("max_version") = nb::make_tuple(1, 0));
    } catch (nb::python_error& error) {
        // DLPack tells a consumer to ask an older producer again, without the version.
        if (!error.matches(PyExc_TypeError)) throw;
        capsule = method(nb::arg("stream") = stream);
    }
    if (auto* given = take<Versioned>(capsule)) return adopt_versioned(given, to_write);
    if (auto* given = take<Managed>(capsule)) return adopt(given);
    throw kiln::Error(KILN_ERROR_TYPE, "__dlpack__ gave no DLPack capsule");
}

kiln::Value borrow_array(nb::handle object, Placement& placement) {
    const Exchange* exchange = facts_of(object.type()).exchange;
    if (!exchange || !exchange->view_unsynchronised) return {};
    kiln_tensor view{};
    if (exchange->view_unsynchronised(object.ptr(), &view) != 0 ||
        (view.device_type != KILN_HOST && view.device_type != KILN_CUDA) ||
        !needs_no_more(*exchange, view, placement.on_default_stream == Placement::Owner(exchange, view.device_id))) {
        PyErr_Clear();
        return {};
    }
    if (view.device_type == KILN_CUDA) placement.on_default_stream = {exchange, view.device_id};
    if (may_be_imaginary_part(view) && is_lazily_negated(object)) return {};
    placement.note(view);
    return kiln::Value::from(kiln_wrap, &view, nullptr, nullptr);
}

nb::object export_array(const kiln::Tensor& tensor, bool versioned) {
    return versioned ? offer<Versioned>(tensor) : offer<Managed>(tensor);
}

void release_finished_arrays() {
    if (!finished().has_any) return;
    const nb::error_scope pending;
    std::unique_lock lock(finished().mutex);
    finished().has_any = false;
    const auto arrays = std::exchange(finished().arrays, {});
    lock.unlock();
    for (const auto& [destroy, owner] : arrays) destroy(owner);
}

}  // namespace binding
