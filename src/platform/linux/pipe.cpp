#include "platform/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cstdlib>

#include "base/fail.h"
#include "junco/video.h"

namespace junco {
namespace {

constexpr size_t pipe_capacity = 64 << 10;

bool names_standard_input(const std::string& source) { return source == "-" || source == "/dev/stdin"; }

}  // namespace

bool is_pipe(const std::string& source) {
  std::error_code ignored;
  return names_standard_input(source) ? !std::filesystem::is_regular_file("/dev/stdin", ignored)
                                      : std::filesystem::is_fifo(source, ignored);
}

Pipe::Pipe(const std::string& source, Cancelled cancelled)
    : name_(source == "-" ? "standard input" : source),
      cancelled_(std::move(cancelled)),
      // Standard input may be a socket, which cannot be opened by name. A named pipe's `open` would wait for a writer.
      file_(names_standard_input(source) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                         : open(source.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (!file_) checked_count(-errno);
  if (isatty(file_.descriptor()) != 0)
    fail(ErrorCategory::invalid_argument, "{} is a terminal; pipe a picture or a video into it", name_);
}

std::string_view Pipe::peek(size_t count) {
  std::vector<uint8_t> chunk(pipe_capacity);
  while (buffer_.size() - consumed_ < count) {
    const size_t received = checked_count(receive(chunk, cancelled_));
    if (received == 0) break;
    buffer_.append(reinterpret_cast<const char*>(chunk.data()), received);
  }
  return std::string_view(buffer_).substr(consumed_);
}

int Pipe::read(std::span<uint8_t> bytes, const Cancelled& cancelled) {
  if (consumed_ == buffer_.size()) return receive(bytes, cancelled);
  const size_t count = buffer_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), consumed_);
  consumed_ += count;
  return static_cast<int>(count);
}

File Pipe::spool() {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(ignored);
  std::string path = folder / "junco-XXXXXX";
  const auto fail_to_copy = [&] {
    const std::string reason = std::generic_category().message(errno);
    fail(ErrorCategory::io, "cannot copy {} to {}: {}; set TMPDIR to a folder with room for it", name_, folder.string(),
         reason);
  };
  File file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) fail_to_copy();
  unlink(path.c_str());
  std::vector<uint8_t> chunk(pipe_capacity);
  for (size_t size = 0;;) {
    const size_t count = checked_count(read(chunk, cancelled_));
    if (count == 0) return file;
    if (file.write_at(size, {chunk.data(), count}) < 0) fail_to_copy();
    size += count;
  }
}

int Pipe::receive(std::span<uint8_t> bytes, const Cancelled& cancelled) const {
  constexpr int wait_milliseconds = 50;
  while (!cancelled || !cancelled()) {
    pollfd wanted{file_.descriptor(), POLLIN, 0};
    if (poll(&wanted, 1, wait_milliseconds) <= 0) continue;
    const ssize_t count = ::read(file_.descriptor(), bytes.data(), bytes.size());
    if (count >= 0) return static_cast<int>(count);
    if (errno != EAGAIN && errno != EINTR) return -errno;
  }
  return -ECANCELED;
}

size_t Pipe::checked_count(int status) const {
  if (status >= 0) return status;
  fail(status == -ECANCELED ? ErrorCategory::cancelled : ErrorCategory::io, "cannot read {}: {}", name_,
       std::generic_category().message(-status));
}

}  // namespace junco
