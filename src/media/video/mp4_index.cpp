// The file's packets are muxed a second time, each at the position that it already has. Of the muxer's output, only the
// index (the moov box) at the end reaches the file. The first fragment's header is then overwritten, so that all the
// fragments read as one mdat box.

#include "media/video/mp4_index.h"

#include <array>
#include <span>

#include "media/video/compatibility.h"

namespace junco::media {
namespace {

/// A file that ignores writes before `start`.
struct AppendOnlyFile {
  const File& file;
  int64_t start;
  int64_t position = 0;

  int write(const uint8_t* bytes, int size) {
    const int64_t status = position < start ? 0 : file.write_at(position, {bytes, static_cast<size_t>(size)});
    if (status < 0) return static_cast<int>(status);
    position += size;
    return size;
  }
};

void append_index(const File& file, int64_t end, const AVFormatContext& written, const std::string& failure) {
  const auto check = [&](int64_t status) { checked(status, failure); };
  AVFormatContext* opened = nullptr;
  check(avformat_open_input(&opened, ("file:" + file.path()).c_str(), av_find_input_format("mp4"), nullptr));
  const OwnedInput input(opened);

  AppendOnlyFile appended{file, end};
  const OwnedIo io(allocated(avio_alloc_context(
      static_cast<uint8_t*>(allocated(av_malloc(io_buffer_bytes))), io_buffer_bytes, 1, &appended, nullptr,
      [](void* self, auto* bytes, int size) { return static_cast<AppendOnlyFile*>(self)->write(bytes, size); },
      [](void* self, int64_t offset, int whence) -> int64_t {
        return whence == SEEK_SET ? static_cast<AppendOnlyFile*>(self)->position = offset : AVERROR(ENOSYS);
      })));
  check(avformat_alloc_output_context2(&opened, written.oformat, nullptr, nullptr));
  const std::unique_ptr<AVFormatContext, void (*)(AVFormatContext*)> output(opened, avformat_free_context);
  output->pb = io.get();
  check(av_dict_copy(&output->metadata, written.metadata, 0));
  for (const AVStream* from : std::span(input->streams, input->nb_streams)) {
    AVStream* to = allocated(avformat_new_stream(output.get(), nullptr));
    check(avcodec_parameters_copy(to->codecpar, from->codecpar));
    to->time_base = from->time_base;
  }
  check(avformat_write_header(output.get(), nullptr));

  const OwnedPacket packet(allocated(av_packet_alloc()));
  for (int status = 0; (status = av_read_frame(input.get(), packet.get())) != AVERROR_EOF;) {
    check(status);
    const int index = packet->stream_index;
    const int64_t packet_end = packet->pos + packet->size;
    AVStream* from = input->streams[index];
    // The demuxer only guesses at durations, and the muxer can work out all but the last.
    const AVIndexEntry* last = last_index_entry(*from);
    if (last != nullptr && last->pos == packet->pos) packet->duration = from->duration - packet->dts;
    av_packet_rescale_ts(packet.get(), from->time_base, output->streams[index]->time_base);
    avio_flush(io.get());
    check(avio_seek(io.get(), packet->pos, SEEK_SET));
    check(av_write_frame(output.get(), packet.get()));
    av_packet_unref(packet.get());
    // The index would be wrong if the muxer had changed or held back the packet.
    if (avio_tell(io.get()) != packet_end) check(AVERROR_BUG);
  }
  avio_flush(io.get());
  check(avio_seek(io.get(), end, SEEK_SET));
  check(av_write_trailer(output.get()));
}

}  // namespace

void add_mp4_index(const File& file, const AVFormatContext& written, const std::string& failure) {
  const int64_t end = file.size();
  checked(end, failure);
  try {
    append_index(file, end, written, failure);
  } catch (...) {
    checked(file.truncate(end), failure);
    throw;
  }
  // Otherwise a power cut could leave the new header without its index.
  checked(file.sync(), failure);
  std::array<uint8_t, 16> header{};
  checked(file.read_at(0, std::span(header).first(4)), failure);
  const int64_t after_file_type = AV_RB32(header.data());
  // A box size of 1 means that a 64-bit size follows the type.
  header = {0, 0, 0, 1, 'm', 'd', 'a', 't'};
  AV_WB64(&header[8], end - after_file_type);
  checked(file.write_at(after_file_type, header), failure);
}

}  // namespace junco::media
