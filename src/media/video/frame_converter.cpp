#include "media/video/frame_converter.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "media/background.h"
#include "media/linear_light.h"
#include "media/raster.h"

// It is there if FFmpeg has loaded libzimg.
extern "C" [[gnu::weak]] void zimg_get_version_info(unsigned* major, unsigned* minor, unsigned* micro);

namespace junco::media {
namespace {

template <typename T>
bool is_among(T value, std::initializer_list<T> values) {
  return std::ranges::find(values, value) != values.end();
}

const AVPixFmtDescriptor& layout_of(const AVFrame& frame) {
  return *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
}

bool has_alpha(const AVFrame& frame) { return (layout_of(frame).flags & AV_PIX_FMT_FLAG_ALPHA) != 0; }
bool is_hdr(const AVFrame& frame) { return is_among(frame.color_trc, {AVCOL_TRC_SMPTE2084, AVCOL_TRC_ARIB_STD_B67}); }

/// Whether the transfer function is very different from sRGB's.
bool has_unusual_transfer(const AVFrame& frame) {
  return is_hdr(frame) ||
         is_among(frame.color_trc, {AVCOL_TRC_LINEAR, AVCOL_TRC_LOG, AVCOL_TRC_LOG_SQRT, AVCOL_TRC_SMPTE428});
}

bool has_wide_primaries(const AVFrame& frame) {
  return is_among(frame.color_primaries,
                  {AVCOL_PRI_BT2020, AVCOL_PRI_FILM, AVCOL_PRI_SMPTE428, AVCOL_PRI_SMPTE431, AVCOL_PRI_SMPTE432});
}

/// Whether the colours need zscale, since swscale knows only the common matrices.
bool needs_zscale(const AVFrame& frame) {
  return has_unusual_transfer(frame) || has_wide_primaries(frame) ||
         is_among(frame.colorspace, {AVCOL_SPC_YCGCO, AVCOL_SPC_BT2020_CL, AVCOL_SPC_CHROMA_DERIVED_NCL,
                                     AVCOL_SPC_CHROMA_DERIVED_CL, AVCOL_SPC_ICTCP});
}

/// Fills in the usual values for colour tags that the video leaves unspecified.
void fill_default_colors(AVFrame& frame) {
  if ((layout_of(frame).flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0) {
    frame.colorspace = AVCOL_SPC_RGB;
  } else if (is_among(frame.colorspace, {AVCOL_SPC_RGB, AVCOL_SPC_UNSPECIFIED, AVCOL_SPC_RESERVED}) ||
             av_color_space_name(frame.colorspace) == nullptr) {
    frame.colorspace = is_hdr(frame) ? AVCOL_SPC_BT2020_NCL : AVCOL_SPC_SMPTE170M;
  }
  if (is_among(frame.color_primaries, {AVCOL_PRI_RESERVED0, AVCOL_PRI_UNSPECIFIED, AVCOL_PRI_RESERVED}))
    frame.color_primaries = is_hdr(frame) ? AVCOL_PRI_BT2020 : AVCOL_PRI_BT709;
  if (!has_unusual_transfer(frame) && frame.color_trc != AVCOL_TRC_IEC61966_2_1) frame.color_trc = AVCOL_TRC_BT709;
}

/// The formats that tasks read as they are.
std::optional<PixelFormat> format_of(const AVFrame& frame) {
  if (std::ranges::any_of(frame.linesize, [](int stride) { return stride < 0; })) return std::nullopt;
  switch (frame.format) {
    case AV_PIX_FMT_YUV420P:
    case AV_PIX_FMT_YUVJ420P: return PixelFormat::i420;
    case AV_PIX_FMT_NV12: return PixelFormat::nv12;
    case AV_PIX_FMT_YUYV422: return PixelFormat::yuyv;
    case AV_PIX_FMT_RGB24: return PixelFormat::rgb;
    case AV_PIX_FMT_BGR24: return PixelFormat::bgr;
    default: return std::nullopt;
  }
}

/// Whether it has YUYV's samples in another order, as MJPEG cameras and capture cards give them.
bool reorders_to_yuyv(const AVFrame& frame) {
  return is_among<int>(frame.format, {AV_PIX_FMT_YUV422P, AV_PIX_FMT_YUVJ422P, AV_PIX_FMT_UYVY422});
}

/// Whether the samples can reach a task unchanged.
bool is_passthrough(const AVFrame& frame) {
  return (format_of(frame) || reorders_to_yuyv(frame)) && !needs_zscale(frame) &&
         is_among(frame.colorspace, {AVCOL_SPC_RGB, AVCOL_SPC_BT709, AVCOL_SPC_BT470BG, AVCOL_SPC_SMPTE170M});
}

void uyvy_row_to_yuyv(const uint8_t* from, uint8_t* to, int64_t width) {
  for (int64_t at = 0; at < 2 * round_up(width, 2); at += 2) {
    to[at] = from[at + 1];
    to[at + 1] = from[at];
  }
}

void planar_row_to_yuyv(const uint8_t* luma, const uint8_t* blue, const uint8_t* red, uint8_t* to, int64_t width) {
  const auto write_pair = [&](int64_t pair, uint8_t second) {
    to[4 * pair] = luma[2 * pair];
    to[4 * pair + 1] = blue[pair];
    to[4 * pair + 2] = second;
    to[4 * pair + 3] = red[pair];
  };
  for (int64_t pair = 0; pair < width / 2; ++pair) write_pair(pair, luma[2 * pair + 1]);
  if (width % 2 != 0) write_pair(width / 2, luma[width - 1]);
}

OwnedFrame as_yuyv(const AVFrame& frame) {
  OwnedFrame yuyv = allocate_frame(AV_PIX_FMT_YUYV422, frame.width, frame.height);
  yuyv->colorspace = frame.colorspace;
  yuyv->color_range = frame.format == AV_PIX_FMT_YUVJ422P ? AVCOL_RANGE_JPEG : frame.color_range;
  for (int64_t y = 0; y < frame.height; ++y) {
    const auto row = [&](int plane) { return frame.data[plane] + y * frame.linesize[plane]; };
    uint8_t* to = yuyv->data[0] + y * yuyv->linesize[0];
    if (frame.format == AV_PIX_FMT_UYVY422) {
      uyvy_row_to_yuyv(row(0), to, frame.width);
    } else {
      planar_row_to_yuyv(row(0), row(1), row(2), to, frame.width);
    }
  }
  return yuyv;
}

/// Before version 3.0.4, libzimg gives HLG wrong colours. Ubuntu 22.04 has 3.0.3.
bool zscale_gets_wrong(const AVFrame& frame) {
  if (frame.color_trc != AVCOL_TRC_ARIB_STD_B67 || zimg_get_version_info == nullptr) return false;
  std::array<unsigned, 3> version{};
  zimg_get_version_info(version.data(), &version[1], &version[2]);
  return version < std::array{3U, 0U, 4U};
}

/// The filters that give planar RGB: in sRGB, or still as HLG of 16 bits.
std::string color_filters(const AVFrame& frame, bool keeps_hlg) {
  const char* alpha = has_alpha(frame) ? "a" : "";
  std::string filters;
  // zscale refuses a side that the chroma's resolution does not divide.
  if (frame.width % (1 << layout_of(frame).log2_chroma_w) != 0 ||
      frame.height % (1 << layout_of(frame).log2_chroma_h) != 0) {
    filters += text("scale,format=yuv{}444p16,", alpha);
  }
  if (keeps_hlg) {
    require_support(!has_alpha(frame), "HLG with transparency needs libzimg 3.0.4 or later");
    return filters + "zscale,format=gbrp16,";
  }
  if (is_hdr(frame)) {
    // The same tone mapping as `LinearLight`, built from filters that are fast enough for video.
    const bool is_pq = frame.color_trc == AVCOL_TRC_SMPTE2084;
    // zscale's approximation of HLG would saturate the colours.
    filters += text("zscale=t=linear:p=bt709:npl={}:agamma={},format=gbr{}pf32,", white_nits, is_pq, alpha);
    filters += text("tonemap=mobius:param={}:desat=0:peak={},", highlight_knee,
                    (is_pq ? pq_peak_nits : hlg_peak_nits) / white_nits);
  }
  return filters + text("zscale=p=bt709{},format=gbr{}p,", has_unusual_transfer(frame) ? ":t=iec61966-2-1" : "", alpha);
}

/// The filters that give packed RGB or RGBA of that width.
std::string filters_for(const AVFrame& frame, int64_t width, bool keeps_hlg) {
  // swscale has fast paths for unscaled 8-bit frames, which the accuracy flags would turn off. Those for subsampled
  // chroma repeat it, and come out a level too dark.
  const bool is_subsampled =
      layout_of(frame).log2_chroma_w + layout_of(frame).log2_chroma_h > 0 && !needs_zscale(frame);
  const bool is_plain = width == frame.width && layout_of(frame).comp[0].depth <= 8 && !is_subsampled;
  const char* packed = keeps_hlg ? "rgb48" : has_alpha(frame) ? "rgba" : "rgb24";
  return text("{}scale={}:{}:flags=bicubic{},format={}", needs_zscale(frame) ? color_filters(frame, keeps_hlg) : "",
              width, frame.height, is_plain ? "" : "+accurate_rnd+full_chroma_int", packed);
}

const uint8_t* pixel_of(const AVFrame& rgba, int64_t x, int64_t y) {
  return rgba.data[0] + y * rgba.linesize[0] + 4 * x;
}

bool is_fully_transparent(const AVFrame& rgba) {
  for (int y = 0; y < rgba.height; ++y) {
    for (int x = 0; x < rgba.width; ++x) {
      if (pixel_of(rgba, x, y)[3] != 0) return false;
    }
  }
  return true;
}

/// Without a background, alpha is dropped.
OwnedFrame without_alpha(const AVFrame& rgba, std::optional<int> background) {
  OwnedFrame rgb = allocate_frame(AV_PIX_FMT_RGB24, rgba.width, rgba.height);
  for (int64_t y = 0; y < rgba.height; ++y) {
    const uint8_t* from = pixel_of(rgba, 0, y);
    uint8_t* to = rgb->data[0] + y * rgb->linesize[0];
    for (int x = 0; x < rgba.width; ++x, from += 4, to += 3) {
      for (int channel = 0; channel < 3; ++channel)
        to[channel] = background ? blend_over(from[channel], from[3], *background) : from[channel];
    }
  }
  return rgb;
}

/// Copies a frame with a negative stride. Bitmaps are stored bottom-up, and filters with nothing to do leave them so.
OwnedFrame top_down(const AVFrame& rgb) {
  OwnedFrame copy = allocate_frame(AV_PIX_FMT_RGB24, rgb.width, rgb.height);
  checked(av_frame_copy(copy.get(), &rgb), "cannot copy a frame");
  return copy;
}

Image image_of(OwnedFrame frame) {
  Image image{*format_of(*frame), {frame->width, frame->height}};
  for (int plane = 0; plane < av_pix_fmt_count_planes(static_cast<AVPixelFormat>(frame->format)); ++plane) {
    const size_t stride = frame->linesize[plane];
    image.planes[plane] = {{frame->data[plane], stride * (plane == 0 ? frame->height : (frame->height + 1) / 2)},
                           stride};
  }
  const bool full = frame->color_range == AVCOL_RANGE_JPEG || frame->format == AV_PIX_FMT_YUVJ420P;
  image.colors = frame->colorspace == AVCOL_SPC_BT709 ? (full ? YuvColors::bt709_full : YuvColors::bt709)
                                                      : (full ? YuvColors::bt601_full : YuvColors::bt601);
  image.owner = std::move(frame);
  return image;
}

/// Copies a frame of packed RGB.
Raster raster_of(const AVFrame& rgb) {
  Raster raster(rgb.width, rgb.height, {.bytes = layout_of(rgb).comp[0].depth / 8}, INT64_MAX);
  for (int64_t y = 0; y < rgb.height; ++y)
    std::copy_n(rgb.data[0] + y * rgb.linesize[0], raster.stride(), raster.row(y));
  return raster;
}

/// The other Dolby Vision profiles have a compatible base layer.
void refuse_dolby_vision_5(const AVStream& stream) {
  const uint8_t* data = side_data_of(stream, AV_PKT_DATA_DOVI_CONF).data();
  if (data != nullptr && reinterpret_cast<const AVDOVIDecoderConfigurationRecord*>(data)->dv_profile == 5) {
    fail(ErrorCategory::unsupported,
         "it is Dolby Vision of profile 5, whose colours Junco cannot decode; convert it with ffmpeg -vf libplacebo");
  }
}

/// The colour space that the filters leave the frame in, if that is not sRGB.
std::optional<ColorSpace> unconverted_space(const AVFrame& frame, const AVStream& stream, bool keeps_hlg) {
  if (keeps_hlg) return ColorSpace{.primaries = frame.color_primaries, .transfer = frame.color_trc};
  // HDR and wide-gamut tags take precedence over an ICC profile.
  if (has_unusual_transfer(frame) || has_wide_primaries(frame)) return std::nullopt;
  const AVFrameSideData* own = av_frame_get_side_data(&frame, AV_FRAME_DATA_ICC_PROFILE);
  const std::span<const uint8_t> profile =
      own != nullptr ? std::span(own->data, own->size) : side_data_of(stream, AV_PKT_DATA_ICC_PROFILE);
  if (profile.empty()) return std::nullopt;
  return ColorSpace{.profile = {profile.begin(), profile.end()}};
}

void apply_display_matrix(Image& image, DisplayMatrix matrix) {
  image.mirrored = int64_t{matrix[0]} * matrix[4] < int64_t{matrix[1]} * matrix[3];
  av_display_matrix_flip(matrix.data(), image.mirrored ? 1 : 0, 0);
  const double anticlockwise = av_display_rotation_get(matrix.data());
  if (std::isfinite(anticlockwise)) image.rotation = static_cast<int>(std::lrint(-anticlockwise / 90) + 4) % 4 * 90;
}

}  // namespace

Image FrameConverter::convert(OwnedFrame frame, const AVStream& stream) {
  refuse_dolby_vision_5(stream);
  fill_default_colors(*frame);
  update_orientation(*frame, stream);
  const bool keeps_hlg = zscale_gets_wrong(*frame);
  const std::optional<ColorSpace> space = unconverted_space(*frame, stream, keeps_hlg);
  const double aspect = frame->sample_aspect_ratio.num > 0 ? av_q2d(frame->sample_aspect_ratio) : 1;
  const int64_t width = std::max<int64_t>(std::llrint(frame->width * aspect), 1);
  const bool is_filtered = width != frame->width || !is_passthrough(*frame);
  if (is_filtered || space) check_pixel_limit(width, frame->height, pixel_limit_);
  if (is_filtered) {
    const std::string filters = filters_for(*frame, width, keeps_hlg);
    frame = filtered(std::move(frame), filters);
    if (has_alpha(*frame)) frame = flattened(*frame, stream);
    if (!space && !format_of(*frame)) frame = top_down(*frame);
  } else if (reorders_to_yuyv(*frame)) {
    frame = as_yuyv(*frame);
  }
  Image image;
  if (space) {
    Raster raster = is_filtered ? raster_of(*frame) : colors_.to_rgb(image_of(std::move(frame)));
    raster.space = *space;
    image = colors_.to_srgb(raster);
  } else {
    image = image_of(std::move(frame));
  }
  if (orientation_) apply_display_matrix(image, *orientation_);
  return image;
}

/// H.264 and H.265 state an orientation only now and then, and it holds until the next. Each JPEG has its own.
void FrameConverter::update_orientation(const AVFrame& frame, const AVStream& stream) {
  if (stream.codecpar->codec_id == AV_CODEC_ID_MJPEG) orientation_.reset();
  if (const std::optional<DisplayMatrix> own = display_matrix_of(frame)) orientation_ = own;
  if (!orientation_) orientation_ = display_matrix_at(side_data_of(stream, AV_PKT_DATA_DISPLAYMATRIX).data());
}

OwnedFrame FrameConverter::flattened(const AVFrame& rgba, const AVStream& stream) {
  if (background_) return without_alpha(rgba, background_);
  if (is_fully_transparent(rgba)) {
    // FFmpeg takes the padding of Windows' 32-bit bitmaps for alpha, and screen recorders leave it at 0.
    const bool is_bitmap = stream.codecpar->codec_id == AV_CODEC_ID_RAWVIDEO && stream.codecpar->codec_tag == 0;
    return without_alpha(rgba, is_bitmap ? std::nullopt : std::optional(UINT8_MAX));
  }
  background_ = choose_background(
      {rgba.width, rgba.height}, [&](int64_t x, int64_t y) { return pixel_of(rgba, x, y)[3]; },
      [&](int64_t x, int64_t y) { return std::span(pixel_of(rgba, x, y), 3); });
  return without_alpha(rgba, background_);
}

OwnedFrame FrameConverter::filtered(OwnedFrame frame, const std::string& filters) {
  std::string source = text("video_size={}x{}:pix_fmt={}:time_base=1/1", frame->width, frame->height, frame->format);
#if LIBAVFILTER_VERSION_MAJOR >= 10
  source += text(":colorspace={}:range={}", int{frame->colorspace}, int{frame->color_range});
#endif
  const std::string description = text("buffer@in={},{},buffersink@out", source, filters);
  const auto check = [&, matrix = frame->colorspace, transfer = frame->color_trc](int status) {
    if (status >= 0) return;
    description_.clear();
    fail(ErrorCategory::unsupported, "FFmpeg cannot convert frames with the matrix {} and the transfer {}: {}",
         av_color_space_name(matrix), av_color_transfer_name(transfer),
         avfilter_get_by_name("zscale") == nullptr ? "it was built without libzimg" : cause_of(status));
  };
  if (description != description_) {
    graph_.reset(allocated(avfilter_graph_alloc()));
    AVFilterInOut* inputs = nullptr;
    AVFilterInOut* outputs = nullptr;
    check(avfilter_graph_parse2(graph_.get(), description.c_str(), &inputs, &outputs));
    check(avfilter_graph_config(graph_.get(), nullptr));
    description_ = description;
  }
  check(av_buffersrc_add_frame(avfilter_graph_get_filter(graph_.get(), "buffer@in"), frame.get()));
  check(av_buffersink_get_frame(avfilter_graph_get_filter(graph_.get(), "buffersink@out"), frame.get()));
  return frame;
}

}  // namespace junco::media
