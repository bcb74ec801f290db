#include "copy/splitter.h"

#include "base/error.h"

namespace shoal::copy {

Splitter::Splitter(Layout layout, const placement::Keyspace& keyspace)
    : keyspace_(&keyspace),
      max_row_bytes_(layout.max_row_bytes),
      framer_(layout.format == Format::binary ? make_binary_framer(layout)
                                              : make_line_framer(layout)),
      keys_(std::move(layout), keyspace),
      streams_(keyspace.shards.back() + std::size_t{1}),
      witness_(keyspace.shards.front()) {}

void Splitter::feed(std::string_view bytes) {
  if (unfinished_.empty()) {
    unfinished_ = bytes.substr(split(bytes, false));
  } else {
    unfinished_ += bytes;
    unfinished_.erase(0, split(unfinished_, false));
  }
}

void Splitter::finish() {
  split(unfinished_, true);
  unfinished_.clear();
}

std::string& Splitter::output(ShardId shard) {
  return streams_.at(shard).bytes;
}

std::optional<std::uint64_t> Splitter::client_line(ShardId shard, std::uint64_t line) const {
  return shard < streams_.size() ? streams_[shard].lines.find(line) : std::nullopt;
}

std::size_t Splitter::split(std::string_view bytes, bool last) {
  std::string_view rest = bytes;
  while (!rest.empty() && !has_ended_) {
    const std::optional<Frame> frame = framer_->next(rest, last);
    if ((frame ? frame->size : rest.size()) > max_row_bytes_) {
      throw Error("54000", "row in COPY data is too long")
          .detail("Line " + std::to_string(lines_ + waiting_.size() + 1) + " has more than " +
                  std::to_string(max_row_bytes_) + " bytes.");
    }
    if (!frame) return bytes.size() - rest.size();
    take(*frame, rest.substr(0, frame->size));
    has_ended_ = frame->ends_rows;
    rest.remove_prefix(frame->size);
  }
  // Dropping this would be a silent loss on a server that does read on.
  if (has_ended_) (waiting_.empty() ? streams_[heir_].bytes : waiting_bytes_) += rest;
  return bytes.size();
}

void Splitter::take(const Frame& frame, std::string_view bytes) {
  const ShardId shard = owner(frame);
  if (!keys_.has_doubts()) return pass_on(frame, bytes, shard);
  waiting_.push_back(frame);
  waiting_bytes_ += bytes;
}

void Splitter::release() {
  std::string_view rest = waiting_bytes_;
  for (Frame& frame : waiting_) {
    frame.content = rest.substr(0, frame.content.size());
    pass_on(frame, rest.substr(0, frame.size), owner(frame));
    rest.remove_prefix(frame.size);
  }
  if (!rest.empty()) streams_[heir_].bytes += rest;
  waiting_.clear();
  waiting_bytes_.clear();
  for (Doubts& doubts : keys_.doubts()) doubts.clear();
}

void Splitter::pass_on(const Frame& frame, std::string_view bytes, ShardId shard) {
  if (frame.kind == Frame::Kind::common) {
    for (const ShardId each : keyspace_->shards) write(each, frame, bytes);
  } else {
    if (frame.needs_padding) streams_[shard].bytes += ' ';
    write(shard, frame, bytes);
  }
  if (lines_ == 0) witness_ = shard;
  lines_ += frame.lines;
  if (frame.ends_rows) heir_ = shard;
}

ShardId Splitter::owner(const Frame& frame) {
  if (frame.kind != Frame::Kind::row) return witness_;
  const auto point = keys_.point(frame.content);
  return point ? keyspace_->shard_of(*point) : keyspace_->shards.front();
}

void Splitter::write(ShardId shard, const Frame& frame, std::string_view bytes) {
  Stream& stream = streams_[shard];
  stream.bytes += bytes;
  stream.lines.add(lines_ + 1, lines_ + frame.lines,
                   stream.lines.empty() ? frame.lines_if_first : frame.lines);
}

}  // namespace shoal::copy
