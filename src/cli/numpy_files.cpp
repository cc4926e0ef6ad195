// A .npy file is a magic string, a version, the length of a header, the header as a Python dict, and the elements. A
// .npz file is a ZIP archive of them.

#include "cli/numpy_files.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <deque>
#include <fstream>
#include <sstream>

#include "junco/error.h"
#include "junco/files.h"
#include "vision/metadata/zip_archive.h"

namespace junco::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// As in "f4". NumPy's kinds are the first letters of its type names.
std::string type_code(DType dtype) {
  // Types that NumPy lacks are stored as raw bytes.
  return fmt::format("{}{}", dtype < DType::bfloat16 ? name_of(dtype)[0] : 'V', size_of(dtype));
}

std::string whole_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file)
    throw Error(ErrorCategory::io,
                fmt::format("cannot open {}: {}", path.string(), std::generic_category().message(errno)));
  return (std::ostringstream() << file.rdbuf()).str();
}

class NpyReader {
 public:
  /// `path` names it in errors.
  NpyReader(std::filesystem::path path, std::string bytes) : path_(std::move(path)), bytes_(std::move(bytes)) {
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
    const std::pair<DType, size_t> type = type_of(descr);
    check(descr[0] != '>', "is big-endian; save it in the machine's own byte order");
    const Shape sizes = shape();
    const size_t size = type.second;
    auto needed = static_cast<double>(size);
    for (const int64_t length : sizes) needed *= static_cast<double>(length);
    check(needed <= static_cast<double>(elements_.size()), "is truncated");
    const bool is_column_major = field("fortran_order", ':', ',').find("True") != std::string_view::npos;
    const std::string reordered = is_column_major ? in_row_major(sizes, size) : std::string();
    const std::string_view elements = is_column_major ? reordered : elements_;
    Tensor tensor(type.first, sizes);
    if (tensor.dtype() == DType::string) {
      for (size_t i = 0; std::string & string : tensor.as<std::string>())
        string = string_of(elements.substr(i++ * size, size), descr[1]);
    } else {
      tensor.copy_from(tensor.dtype(), elements.data(), sizes.elements());
    }
    return tensor;
  }

 private:
  void check(bool condition, std::string_view problem) const {
    if (!condition) throw Error(ErrorCategory::invalid_argument, fmt::format("{} {}", path_.string(), problem));
  }

  /// An element of the kind 'S', which is bytes, or 'U', which is UTF-32. Zeros pad both.
  std::string string_of(std::string_view element, char kind) const {
    if (kind == 'S') return std::string(element.substr(0, element.find_last_not_of('\0') + 1));
    std::u32string characters(element.size() / sizeof(char32_t), 0);
    std::memcpy(characters.data(), element.data(), element.size());
    const auto is_character = [](char32_t code) { return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff); };
    check(std::ranges::all_of(characters, is_character), "holds a string that is not Unicode");
    return std::filesystem::path(characters.substr(0, characters.find_last_not_of(U'\0') + 1)).string();
  }

  /// The text between `open` and `close` after `key` in the header.
  std::string_view field(std::string_view key, char open, char close) const {
    const size_t position = header_.find(key);
    const size_t begin = position == std::string_view::npos ? position : header_.find(open, position + key.size() + 1);
    const size_t end = begin == std::string_view::npos ? begin : header_.find(close, begin + 1);
    check(end != std::string_view::npos, "has a damaged header");
    return header_.substr(begin + 1, end - begin - 1);
  }

  /// The element type, and the bytes that each element takes in the file.
  std::pair<DType, size_t> type_of(std::string_view descr) const {
    if (descr.size() > 2 && (descr[1] == 'S' || descr[1] == 'U')) {
      uint32_t length = 0;
      std::from_chars(descr.data() + 2, descr.data() + descr.size(), length);
      if (length > 0) return {DType::string, length * (descr[1] == 'U' ? sizeof(char32_t) : 1)};
    }
    auto dtype = DType{};
    while (dtype != DType::string && (descr.empty() || descr.substr(1) != type_code(dtype))) {
      dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
    }
    check(dtype != DType::string, fmt::format("holds elements of type '{}', which Junco does not support", descr));
    return {dtype, size_of(dtype)};
  }

  Shape shape() const {
    Shape sizes;
    std::istringstream list{std::string(field("shape", '(', ')'))};
    for (int64_t size = 0; list >> size; list.ignore(2, ',')) {
      check(size >= 0 && sizes.rank() < Shape::max_rank,
            fmt::format("has a negative size or more than {} axes", Shape::max_rank));
      sizes.push_back(size);
    }
    check(list.eof(), "has a damaged header");
    return sizes;
  }

  /// numpy.save writes a transposed array with its first axis varying fastest.
  std::string in_row_major(const Shape& sizes, size_t size) const {
    std::string elements(sizes.elements() * size, '\0');
    for (int64_t stored = 0; stored < sizes.elements(); ++stored) {
      int64_t position = 0;
      for (int64_t rest = stored; const int64_t length : sizes) {
        position = position * length + rest % length;
        rest /= length;
      }
      std::memcpy(&elements[position * size], &elements_[stored * size], size);
    }
    return elements;
  }

  std::filesystem::path path_;
  std::string bytes_;
  std::string_view header_;
  std::string_view elements_;
};

std::string npy_bytes(const Tensor& tensor) {
  const std::span<std::string> strings =
      tensor.dtype() == DType::string ? tensor.as<std::string>() : std::span<std::string>();
  size_t longest = 1;
  for (const std::string& string : strings) longest = std::max(longest, string.size());
  const std::string code = tensor.dtype() == DType::string ? fmt::format("S{}", longest) : type_code(tensor.dtype());
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                                   fmt::join(tensor.shape(), ", "), tensor.shape().rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  for (const std::string& string : strings) bytes.append(string).append(longest - string.size(), '\0');
  return bytes.append(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) { return NpyReader(path, whole_file(path)).read(); }

std::map<std::string, Tensor> read_npz(const std::filesystem::path& path) {
  const std::string bytes = whole_file(path);
  const vision::ZipArchive archive({bytes.begin(), bytes.end()});
  std::map<std::string, Tensor> arrays;
  for (const std::string& name : archive.names()) {
    if (!name.ends_with(".npy")) continue;
    const NpyReader reader(path / name, archive.read(name, uint64_t{1} << 34).value_or(""));
    arrays.emplace(name.substr(0, name.rfind('.')), reader.read());
  }
  if (arrays.empty())
    throw Error(ErrorCategory::invalid_argument,
                path.string() + " is not an .npz file with arrays; save them with numpy.savez");
  return arrays;
}

void write_npz(const std::filesystem::path& path, const std::vector<std::pair<std::string, Tensor>>& arrays) {
  const auto refuse = [&](zip_error_t* error) {
    return Error(ErrorCategory::io, fmt::format("cannot write {}: {}", path.string(), zip_error_strerror(error)));
  };
  std::deque<std::string> members;  // libzip reads them only when the archive is closed.
  // libzip would make a temporary file of its own, and cannot write to a pipe.
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      memory ? zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr) : nullptr, zip_discard);
  if (!archive) throw std::bad_alloc();
  zip_source_keep(memory.get());
  zip_set_archive_comment(archive.get(), output_mark.data(), output_mark.size());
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
  members.clear();
  if (arrays.empty()) throw Error(ErrorCategory::invalid_argument, "the model has no outputs to save");

  zip_stat_t status;
  if (zip_source_stat(memory.get(), &status) != 0 || zip_source_open(memory.get()) != 0) {
    throw refuse(zip_source_error(memory.get()));
  }
  std::vector<uint8_t> file(status.size);
  if (zip_source_read(memory.get(), file.data(), file.size()) != std::ssize(file))
    throw refuse(zip_source_error(memory.get()));
  write_file(path, file);
}

}  // namespace junco::cli
