#include "base/mishap.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace plait {

using namespace std::string_view_literals;

std::string_view failed_download_in(std::string_view file) {
  if (file.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; fetch the real file with `git lfs pull`";
  std::string_view head = file.substr(0, 512);
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  const auto has = [&](std::string_view tag) { return head.find(tag) != std::string_view::npos; };
  if (head.starts_with('<') &&
      std::ranges::any_of(std::array{"<html", "<HTML", "<!DOCTYPE", "<!doctype"}, has))
    return "it is an HTML page, perhaps saved in place of a download";
  return {};
}

std::string_view mishap_in(std::string_view file) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSignatures{{
      {"PK\x03\x04",
       "it is a zip archive, such as a PyTorch checkpoint; export the model with "
       "torch.onnx.export"},
      {"\x1f\x8b", "it is compressed with gzip; unpack it first"},
      {"\x89HDF", "it is an HDF5 file, such as a Keras model; convert it to ONNX first"},
      {"GGUF", "it is a GGUF file, which holds weights but no graph"},
      {"\x93NUMPY", "it is a NumPy array"},
  }};
  if (file.empty()) return "it is empty";
  for (const auto& [signature, meaning] : kSignatures) {
    if (file.starts_with(signature)) return meaning;
  }
  if (file.size() > 1 && file[0] == '\x80' && file[1] >= 2 && file[1] <= 5) {
    return "it looks like a pickle, such as a PyTorch checkpoint; export the model with "
           "torch.onnx.export";
  }
  if (file.size() > 9 && file.substr(4, 5) == "\0\0\0\0{"sv)
    return "it is a safetensors file, which holds weights but no graph";
  return failed_download_in(file);
}

}  // namespace plait
