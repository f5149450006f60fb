#include "dlpack.hpp"

#include <algorithm>
#include <string>
#include <type_traits>

#include "plait/error.hpp"
#include "plait/interop.hpp"

namespace plait::python {
namespace {

// The structures of DLPack 1.1. Debian's header is older than the versioned one.

constexpr int32_t kHost = 1;
constexpr int32_t kCuda = 2;
constexpr int32_t kRocm = 10;
constexpr int32_t kCudaManaged = 13;
constexpr uint8_t kUnsigned = 1;
constexpr uint64_t kIsReadOnly = 1;
constexpr uint64_t kIsCopied = 2;

struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct Managed {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";
  Tensor tensor;
  void* context;
  void (*deleter)(Managed*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  uint32_t major = 1;
  uint32_t minor = 1;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

/// DLPack 1.2's table of C functions, which spare a call of `__dlpack__`.
struct Exchange {
  uint32_t major;
  uint32_t minor;
  void* earlier;
  void* allocate;
  int (*lend)(void* object, Versioned** out);
  void* take;
  int (*view)(void* object, Tensor* out);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

/// Null unless it is of this version.
const Exchange* exchange_in(PyObject* table) {
  const auto* found = static_cast<Exchange*>(PyCapsule_GetPointer(table, "dlpack_exchange_api"));
  return found != nullptr && found->major == 1 ? found : nullptr;
}

std::optional<DType> find_dtype(const Tensor& tensor) {
  for (const DType dtype : all_dtypes()) {
    if (dlpack_code(dtype) == tensor.code && 8 * size_of(dtype) == tensor.bits && tensor.lanes == 1)
      return dtype;
  }
  return std::nullopt;
}

DType dtype_of(const Tensor& tensor) {
  if (const std::optional<DType> dtype = find_dtype(tensor)) return *dtype;
  throw InputError("plait has no element type for DLPack's code " + std::to_string(tensor.code) +
                   " with " + std::to_string(tensor.bits * tensor.lanes) + " bits");
}

Location location_of(const Tensor& tensor) {
  if (tensor.device_type == kRocm) return {Location::Kind::Hip, tensor.device_id};
  if (tensor.device_type == kCuda || tensor.device_type == kCudaManaged)
    return {Location::Kind::Cuda, tensor.device_id};
  throw InputError("it is on a device of DLPack's type " + std::to_string(tensor.device_type) +
                   ", and plait takes arrays on CUDA and ROCm devices");
}

std::vector<int64_t> row_major_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

/// The stride of an axis of size 1 means nothing, and producers differ on it.
bool is_row_major(const Array& array, const int64_t* strides) {
  if (strides == nullptr || array.count() == 0) return true;
  int64_t wanted = 1;
  for (size_t axis = array.shape().size(); axis-- > 0; wanted *= array.shape()[axis]) {
    if (array.shape()[axis] != 1 && strides[axis] != wanted) return false;
  }
  return true;
}

template <class Kind>
std::shared_ptr<Kind> owning(Kind* managed) {
  return {managed, [](Kind* done) {
            if (done->deleter != nullptr) done->deleter(done);
          }};
}

/// Calls `use` with what the capsule holds, of whichever kind that is.
template <class Use>
decltype(auto) with_contents(PyObject* capsule, Use use) {
  if (PyCapsule_IsValid(capsule, Versioned::kName) != 0)
    return use(static_cast<Versioned*>(PyCapsule_GetPointer(capsule, Versioned::kName)));
  if (PyCapsule_IsValid(capsule, Managed::kName) != 0)
    return use(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName)));
  throw InputError("its __dlpack__ does not give an unused DLPack capsule");
}

template <class Kind>
Tensor& tensor_of(Kind* managed) {
  if constexpr (std::is_same_v<Kind, Versioned>) {
    if (managed->major != 1)
      throw InputError("it is of DLPack " + std::to_string(managed->major) + ", and plait reads 1");
  }
  return managed->tensor;
}

Tensor& tensor_in(PyObject* capsule) {
  return with_contents(capsule, [](auto* managed) -> Tensor& { return tensor_of(managed); });
}

template <class Kind>
Imported take(const std::shared_ptr<Kind>& managed) {
  const Tensor& tensor = tensor_of(managed.get());
  if (tensor.rank < 0) throw InputError("its rank is " + std::to_string(tensor.rank));
  Imported result{{dtype_of(tensor),
                   {tensor.shape, tensor.shape + tensor.rank},
                   static_cast<char*>(tensor.data) + tensor.byte_offset,
                   managed,
                   location_of(tensor)}};
  if (!is_row_major(result.array, tensor.strides))
    result.strides.emplace(tensor.strides, tensor.strides + tensor.rank);
  if constexpr (std::is_same_v<Kind, Versioned>)
    result.is_writable = (managed->flags & (kIsReadOnly | kIsCopied)) == 0;
  return result;
}

template <class Kind>
PyObject* give(const Array& array, Kind managed) {
  struct Loan {
    Kind managed;
    Array array;
    std::vector<int64_t> strides;
  };
  auto* loan = new Loan{managed, array, row_major_strides(array.shape())};
  loan->managed.context = loan;
  loan->managed.deleter = [](Kind* done) { delete static_cast<Loan*>(done->context); };
  loan->managed.tensor = {
      .data = array.data(),
      .device_type = array.location().kind == Location::Kind::Hip ? kRocm : kCuda,
      .device_id = array.location().device,
      .rank = static_cast<int32_t>(array.shape().size()),
      .code = static_cast<uint8_t>(dlpack_code(array.dtype()).value()),
      .bits = static_cast<uint8_t>(8 * size_of(array.dtype())),
      .lanes = 1,
      .shape = const_cast<int64_t*>(loan->array.shape().data()),
      .strides = loan->strides.data()};
  // A consumer renames the capsule when it takes the tensor over.
  PyObject* capsule = PyCapsule_New(&loan->managed, Kind::kName, [](PyObject* dropped) {
    if (PyCapsule_IsValid(dropped, Kind::kName) == 0) return;
    auto* unused = static_cast<Kind*>(PyCapsule_GetPointer(dropped, Kind::kName));
    unused->deleter(unused);
  });
  if (capsule == nullptr) delete loan;
  return capsule;
}

}  // namespace

PyObject* to_capsule(const Array& array, bool is_versioned, bool is_copy) {
  if (!dlpack_code(array.dtype())) {
    return PyErr_Format(PyExc_BufferError, "DLPack cannot carry %s at a byte for each element",
                        std::string(name_of(array.dtype())).c_str());
  }
  return is_versioned ? give(array, Versioned{.flags = is_copy ? kIsCopied : 0})
                      : give(array, Managed{});
}

Imported from_capsule(PyObject* capsule) {
  return with_contents(capsule, [&]<class Kind>(Kind* managed) {
    PyCapsule_SetName(capsule, Kind::kUsedName);
    return take(owning(managed));
  });
}

bool is_on_gpu(PyObject* capsule) {
  const int32_t type = tensor_in(capsule).device_type;
  return type == kCuda || type == kCudaManaged || type == kRocm;
}

bool is_versioned(PyObject* capsule) { return PyCapsule_IsValid(capsule, Versioned::kName) != 0; }

std::optional<DType> relabel_as_bits(PyObject* capsule, bool (*is_wanted)(DType)) {
  Tensor& tensor = tensor_in(capsule);
  const std::optional<DType> dtype = find_dtype(tensor);
  if (!dtype || !is_wanted(*dtype)) return std::nullopt;
  tensor.code = kUnsigned;
  return dtype;
}

std::optional<Imported> from_exchange(PyObject* table, PyObject* object) {
  const Exchange* exchange = exchange_in(table);
  Versioned* lent = nullptr;
  if (exchange != nullptr && exchange->lend(object, &lent) == 0) {
    const std::shared_ptr<Versioned> managed = owning(lent);
    const Tensor& tensor = managed->tensor;
    void* stream = nullptr;
    if ((tensor.device_type == kCuda || tensor.device_type == kRocm) &&
        exchange->current_stream(tensor.device_type, tensor.device_id, &stream) == 0 &&
        stream == nullptr) {
      return take(managed);
    }
  }
  PyErr_Clear();
  return std::nullopt;
}

std::optional<Array> view_on_host(PyObject* table, PyObject* object, std::span<const int> order) {
  const Exchange* exchange = exchange_in(table);
  Tensor tensor{};
  if (exchange == nullptr || exchange->view(object, &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = find_dtype(tensor);
  if (!dtype || tensor.device_type != kHost || tensor.data == nullptr ||
      tensor.rank != std::ssize(order)) {
    return std::nullopt;
  }
  char* const data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  if (reinterpret_cast<uintptr_t>(data) % size_of(*dtype) != 0) return std::nullopt;
  const auto in_order = [&](const int64_t* by_axis) {
    std::vector<int64_t> numbers(order.size());
    std::ranges::transform(order, numbers.begin(), [&](int axis) { return by_axis[axis]; });
    return numbers;
  };
  Array array(*dtype, in_order(tensor.shape), data, nullptr);
  if (!is_row_major(array, in_order(tensor.strides).data())) return std::nullopt;
  return array;
}

}  // namespace plait::python
