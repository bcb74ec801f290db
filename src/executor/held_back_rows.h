#pragma once

#include "executor/client.h"

namespace shoal::executor {

// Keeps a statement's first rows from the client, so that the statement can still be run again.
class HeldBackRows {
 public:
  // `on_leaving` is called when there are too many to keep.
  explicit HeldBackRows(Client& client, std::function<void()> on_leaving = nullptr)
      : client_(client),
        on_leaving_(std::move(on_leaving)),
        diversion_(std::in_place, client, [this](const wire::Message& row) { take(row); }) {}
  HeldBackRows(const HeldBackRows&) = delete;

  bool have_left() const { return have_left_; }
  // Without this call, those that are kept are dropped.
  void release() {
    diversion_.reset();
    client_.forward(rows_);
  }

 private:
  static constexpr std::size_t kMostKeptBytes = 64 << 10;

  void take(const wire::Message& row) {
    if (have_left_) return client_.forward(row.whole);
    rows_ += row.whole;
    if (rows_.size() <= kMostKeptBytes) return;
    have_left_ = true;
    if (on_leaving_) on_leaving_();
    client_.forward(std::exchange(rows_, {}));
  }

  Client& client_;
  std::function<void()> on_leaving_;
  std::string rows_;
  bool have_left_ = false;
  std::optional<Client::Diversion> diversion_;
};

}  // namespace shoal::executor
