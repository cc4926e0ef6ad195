// A .npy file is a magic string, a version, the length of a header, the header as a Python dict, and the elements. A
// .npz file is a ZIP archive of them.

#include "cli/numpy_files.h"

#include <fmt/format.h>
#include <zip.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <deque>
#include <fstream>
#include <sstream>

#include "junco/error.h"

namespace junco::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// As in "f4". NumPy's kinds are the first letters of its type names.
std::string type_code(DType dtype) { return fmt::format("{}{}", name_of(dtype)[0], size_of(dtype)); }

class NpyReader {
 public:
  explicit NpyReader(const std::filesystem::path& path) : path_(path) {
    const std::ifstream file(path, std::ios::binary);
    if (!file)
      throw Error(ErrorCategory::io,
                  fmt::format("cannot open {}: {}", path.string(), std::generic_category().message(errno)));
    bytes_ = (std::ostringstream() << file.rdbuf()).str();
    check(!bytes_.starts_with("PK"), "is a .npz archive; save each input by itself with numpy.save");
    check(bytes_.starts_with(magic), "is not a .npy file; save the array with numpy.save");
    check(bytes_.size() >= 12, "is truncated");
    const size_t start = bytes_[6] == 1 ? 10 : 12;
    uint32_t length = 0;
    std::memcpy(&length, &bytes_[8], start - 8);
    check(length <= bytes_.size() - start, "is truncated");
    header_ = std::string_view(bytes_).substr(start, length);
    elements_ = std::string_view(bytes_).substr(start + length);
  }

  Tensor read() const {
    const std::string_view descr = field("descr", '\'', '\'');
    auto dtype = DType{};  // NumPy has the types before bfloat16.
    while (dtype != DType::bfloat16 && (descr.empty() || descr.substr(1) != type_code(dtype))) {
      dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    }
    check(dtype != DType::bfloat16, fmt::format("holds elements of type '{}', which no model takes", descr));
    check(descr[0] != '>', "is big-endian; save it in the machine's own byte order");
    const Shape sizes = shape();
    double needed = static_cast<double>(size_of(dtype));
    for (const int64_t size : sizes) needed *= static_cast<double>(size);
    check(needed <= static_cast<double>(elements_.size()), "is truncated");
    Tensor tensor(dtype, sizes);
    if (field("fortran_order", ':', ',').find("True") == std::string_view::npos) {
      tensor.copy_from(dtype, elements_.data(), sizes.elements());
    } else {
      copy_column_major(tensor);
    }
    return tensor;
  }

 private:
  void check(bool condition, std::string_view complaint) const {
    if (!condition) throw Error(ErrorCategory::invalid_argument, fmt::format("{} {}", path_.string(), complaint));
  }

  /// What stands between `open` and `close` after a key of the header.
  std::string_view field(std::string_view key, char open, char close) const {
    const size_t position = header_.find(key);
    const size_t begin = position == std::string_view::npos ? position : header_.find(open, position + key.size() + 1);
    const size_t end = begin == std::string_view::npos ? begin : header_.find(close, begin + 1);
    check(end != std::string_view::npos, "has a damaged header");
    return header_.substr(begin + 1, end - begin - 1);
  }

  Shape shape() const {
    Shape sizes;
    std::istringstream list{std::string(field("shape", '(', ')'))};
    for (int64_t size = 0; list >> size; list.ignore(2, ',')) {
      check(size >= 0 && sizes.rank() < Shape::max_rank, "has a shape that no model takes");
      sizes.push_back(size);
    }
    check(list.eof(), "has a damaged header");
    return sizes;
  }

  /// numpy.save writes a transposed array with its first axis varying fastest.
  void copy_column_major(const Tensor& tensor) const {
    const Shape& sizes = tensor.shape();
    const size_t size = size_of(tensor.dtype());
    for (int64_t stored = 0; stored < sizes.elements(); ++stored) {
      int64_t position = 0;
      for (int64_t rest = stored; const int64_t length : sizes) {
        position = position * length + rest % length;
        rest /= length;
      }
      std::memcpy(&tensor.bytes()[position * size], &elements_[stored * size], size);
    }
  }

  const std::filesystem::path& path_;
  std::string bytes_;
  std::string_view header_;
  std::string_view elements_;
};

std::string npy_bytes(const Tensor& tensor) {
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type_code(tensor.dtype()),
                  fmt::join(tensor.shape(), ", "), tensor.shape().rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return bytes.append(header).append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) { return NpyReader(path).read(); }

void write_npz(const std::filesystem::path& path, const std::vector<std::pair<std::string, Tensor>>& arrays) {
  const auto refuse = [&](zip_error_t* error) {
    return Error(ErrorCategory::io, fmt::format("cannot write {}: {}", path.string(), zip_error_strerror(error)));
  };
  std::deque<std::string> members;  // libzip reads them only when the archive is closed.
  int code = 0;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code),
                                                   zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> owner(&error, zip_error_fini);
    throw refuse(&error);
  }
  for (const auto& [name, tensor] : arrays) {
    const std::string& bytes = members.emplace_back(npy_bytes(tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_GUESS);
    if (index < 0) {
      zip_source_free(source);
      throw refuse(zip_get_error(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) throw refuse(zip_get_error(archive.get()));
  std::ignore = archive.release();
}

}  // namespace junco::cli
