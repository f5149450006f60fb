// Writing the tables of runtime/model/tables.hpp.
#pragma once

#include <string>

#include "driver/compile/artifact.hpp"
#include "driver/program/call.hpp"

namespace plait::driver {

/// How the `code` of a plait_tensor names a type.
enum class TypeCodes : uint8_t {
  Dlpack,
  Onnx,  ///< Unlike DLPack's, they tell the types of under a byte from u8.
};
int code_of(DType dtype, TypeCodes codes);
/// DLPack's number for it.
int device_type_of(Location location);

/// A runtime::Interface. Arrays may be on the host, or at `device`.
std::string interface_tables(const frontend::Signature& signature, const std::string& target,
                             Location device, TypeCodes codes);

/// A runtime::Binding. `call` is the one that the graph was imported for, if any.
std::string binding_tables(const frontend::Imported& imported, const Parameters& parameters,
                           const Call* call);
/// One that assumes nothing, for a model whose inputs and outputs are just the graph's.
std::string binding_tables(const Manifest& manifest);

/// A runtime::Code.
std::string code_tables(const Artifact& artifact);

}  // namespace plait::driver
