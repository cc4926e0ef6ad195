#include "formats/find_model.h"

#include <set>

#include "base/fail.h"
#include "formats/tensorflow/module.h"
#include "platform/folders.h"
#include "platform/paths.h"

namespace junco {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view keras_advice =
    "a Keras model, which only Keras can read; export it with `keras.models.load_model(FILE).export(FOLDER)` and use "
    "that folder";
constexpr std::string_view checkpoint_advice =
    "a training checkpoint, not a model; restore it in the code that trained it and export a SavedModel";

std::string_view start_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 512)};
}

bool is_saved_model(const fs::path& file) { return format_by_file_name(file) == &format_named("saved_model"); }

bool is_keras_file(const fs::path& file) {
  return file.extension() == ".keras" || file.extension() == ".h5" || file.extension() == ".hdf5";
}

bool is_checkpoint(const fs::path& file) {
  const std::string extension = to_utf8(file.extension());
  return extension == ".ckpt" || extension == ".index" || extension == ".meta" || extension.starts_with(".data-") ||
         file.filename() == "checkpoint";
}

/// Whether it is a ZIP archive, a tar file or compressed with gzip.
bool is_archive(std::span<const std::byte> bytes) {
  constexpr size_t tar_magic_offset = 257;
  const std::string_view start = start_of(bytes);
  return format_by_magic(bytes) == nullptr &&
         (start.starts_with("PK\x03\x04") || start.starts_with("\x1f\x8b") || start.find("ustar") == tar_magic_offset);
}

std::shared_ptr<const fs::path> make_temporary_folder() {
  const fs::path name = create_temporary_directory();
  if (name.empty()) fail(ErrorCategory::io, "cannot make a temporary folder to unpack the archive in; check TMPDIR");
  return {new fs::path(name), [](const fs::path* folder) {
            std::error_code ignored;
            fs::remove_all(*folder, ignored);
            delete folder;
          }};
}

/// Other protocol buffers, such as label maps, are often stored beside models with the same extensions.
bool may_be_graph(const fs::path& file) {
  if (format_by_file_name(file) != &format_named("graph_def")) return true;
  try {
    const FileBytes bytes = FileBytes::map(file);
    ResourceBudget::add_file(bytes.span().size());
    const std::vector nodes = tensorflow::files_module().read_graph(bytes.span(), file.extension() == ".pbtxt").nodes;
    return std::ranges::any_of(nodes, [](const tensorflow::NodeDef& node) { return !node.inputs.empty(); });
  } catch (const Error& error) {
    return error.category() != ErrorCategory::invalid_model;
  }
}

class ModelSearch {
 public:
  void add(const fs::path& path) {
    if (std::error_code error; fs::is_directory(path, error)) {
      for (const fs::path& file : files_under(path)) add_file({file}, to_utf8(file));
      return;
    }
    const FileBytes bytes = FileBytes::map(path);
    if (!is_archive(bytes.span())) return add_file({path}, to_utf8(path));
    const std::shared_ptr<const fs::path> folder = make_temporary_folder();
    with_context([&] { return to_utf8(path); }, [&] { tensorflow::files_module().unpack(bytes.span(), *folder); });
    for (const fs::path& file : files_under(*folder))
      add_file({file, folder}, to_utf8(file.lexically_relative(*folder)));
  }

  /// `subject` starts each error, as in "models is a folder that holds".
  FoundModel choose(const std::string& subject) {
    if (saved_models_.empty() && single_files_.size() > 1) {
      std::erase_if(single_files_, [](const Candidate& candidate) { return !may_be_graph(candidate.found.file); });
    }
    // A bundle often lies beside the .tflite file that it was made from.
    const auto is_bundle = [](const Candidate& candidate) {
      return format_by_file_name(candidate.found.file) == &format_named("litertlm");
    };
    if (!std::ranges::all_of(single_files_, is_bundle)) std::erase_if(single_files_, is_bundle);
    const std::vector<Candidate>& candidates = saved_models_.empty() ? single_files_ : saved_models_;
    if (candidates.size() == 1) return candidates[0].found;
    if (candidates.size() > 1) {
      std::vector<std::string> labels(candidates.size());
      std::ranges::transform(candidates, labels.begin(), &Candidate::label);
      fail(ErrorCategory::invalid_argument, "{} more than one model; choose one of {}", subject, join(labels));
    }
    require(!has_keras_file_, "{} {}", subject, keras_advice);
    require(!has_checkpoint_, "{} {}", subject, checkpoint_advice);
    std::vector<std::string_view> names;
    for (const Format& format : formats())
      names.insert(names.end(), format.file_names.begin(), format.file_names.end());
    std::erase(names, "");
    fail(ErrorCategory::invalid_model, "{} no model; Junco looks for these files: {}", subject, join(names));
  }

 private:
  struct Candidate {
    FoundModel found;
    std::string label;
  };

  void add_file(FoundModel found, std::string label) {
    static const std::set<fs::path> auxiliary_files{"fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb"};
    const fs::path file = found.file;
    has_keras_file_ |= is_keras_file(file);
    has_checkpoint_ |= is_checkpoint(file);
    if (auxiliary_files.contains(file.filename()) || format_by_file_name(file) == nullptr) return;
    // A SavedModel is one model even if it has both a binary and a text file.
    std::error_code error;
    const fs::path absolute = fs::absolute(file, error).lexically_normal();
    if (!seen_.insert(is_saved_model(file) ? absolute.parent_path() : absolute).second) return;
    (is_saved_model(file) ? saved_models_ : single_files_).push_back({std::move(found), std::move(label)});
  }

  std::vector<Candidate> saved_models_;
  std::vector<Candidate> single_files_;
  std::set<fs::path> seen_;
  bool has_keras_file_ = false;
  bool has_checkpoint_ = false;
};

}  // namespace

FoundModel find_model(const std::vector<fs::path>& paths) {
  std::string subject = "the paths hold";
  if (paths.size() == 1) {
    const fs::path& path = paths[0];
    std::error_code error;
    // A checkpoint is named by the prefix that its files share.
    require(fs::exists(path, error) || !fs::exists(fs::path(path) += ".index", error), "{} is {}", to_utf8(path),
            checkpoint_advice);
    const bool is_folder = fs::is_directory(path, error);
    if (!is_folder) {
      FileBytes bytes = FileBytes::map(path);
      if (path.extension() == ".keras" || !is_archive(bytes.span())) return {path, {}, std::move(bytes)};
    }
    subject = text("{} is {} that holds", to_utf8(path), is_folder ? "a folder" : "an archive");
  }
  ModelSearch search;
  for (const fs::path& path : paths) search.add(path);
  return search.choose(subject);
}

const Format& identify_format(std::span<const std::byte> bytes, const fs::path& path, std::string_view subject) {
  if (const Format* format = format_by_magic(bytes)) return *format;
  std::string_view start = start_of(bytes);
  require(!start.empty(), "{} is empty", subject);
  // An editor or a server may have put a byte order mark or blank lines in front of text.
  start.remove_prefix(std::min(start.find_first_not_of("\xef\xbb\xbf \t\r\n"), start.size()));
  require(!start.starts_with("version https://git-lfs"), "{} is a Git LFS pointer, not a model; run `git lfs pull`",
          subject);
  // In a binary GraphDef the length of the first node may be the byte '<' too, but the tag of its name comes next.
  require(!start.starts_with('<') || start.starts_with("<\n"),
          "{} is a web page, not a model; download the raw file instead", subject);
  require(!start.starts_with("\x89HDF") && !is_keras_file(path), "{} is {}", subject, keras_advice);
  require(!is_checkpoint(path), "{} is part of {}", subject, checkpoint_advice);
  require(!is_archive(bytes), "{} is a ZIP archive or a tar file; load it by its path", subject);

  const Format* named = format_by_file_name(path);
  if (named != nullptr && named->has_magic == nullptr) return *named;
  const auto hinted = std::ranges::find(formats(), std::optional(static_cast<char>(bytes[0])), &Format::first_byte);
  if (named == nullptr && hinted != formats().end()) return *hinted;
  require(bytes.size() >= 8, "{} is truncated: it is too short to be a model", subject);
  require(named != &format_named("litertlm"), "{} is not a .litertlm bundle: it does not start with LITERTLM", subject);
  fail(ErrorCategory::invalid_model, "{} is not a .tflite model: it lacks the identifier TFL3", subject);
}

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  if (!fs::is_directory(folder, error)) return files;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (to_utf8(entry->path().filename()).starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (std::error_code dangling; entry->is_regular_file(dangling)) {
      files.push_back(entry->path());
    }
  }
  if (error) fail(ErrorCategory::io, "cannot list {}: {}", to_utf8(folder), error.message());
  std::ranges::sort(files);
  return files;
}

}  // namespace junco
