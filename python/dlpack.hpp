// Arrays as DLPack's capsules. The caller holds the GIL.
#pragma once

#include <Python.h>

#include <optional>

#include "plait/array.hpp"

namespace plait::python {

/// A new reference, or null with Python's error set. Only a versioned capsule says `is_copy`.
PyObject* to_capsule(const Array& array, bool is_versioned, bool is_copy);

struct Imported {
  Array array;
  std::optional<std::vector<int64_t>> strides;  ///< None if it is row-major.
  bool is_writable = true;
};

/// Takes over the capsule's tensor. What plait cannot use is an InputError.
Imported from_capsule(PyObject* capsule);
/// By the `__dlpack_c_exchange_api__` of the object's type, which orders no work. So nothing,
/// unless the object is on a GPU and its library is using the default stream.
std::optional<Imported> from_exchange(PyObject* table, PyObject* object);
/// By such a table, the object's own memory with its axes in that order. Nothing, unless that is
/// row-major, aligned and on the host. It lasts as long as the object stays as it is.
std::optional<Array> view_on_host(PyObject* table, PyObject* object, std::span<const int> order);

/// Leaves the capsule as it is. One that has been used is an InputError.
bool is_on_gpu(PyObject* capsule);
bool is_versioned(PyObject* capsule);
/// If its elements are of a type that `is_wanted`, calls them unsigned integers of the same width,
/// and returns what they were.
std::optional<DType> relabel_as_bits(PyObject* capsule, bool (*is_wanted)(DType));

}  // namespace plait::python
