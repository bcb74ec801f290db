#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "base/error.h"
#include "frontend/config.h"
#include "net/socket.h"

// How many connections a router takes.
namespace shoal::frontend {

// Counts as one for as long as it lasts.
class Place {
 public:
  explicit Place(std::atomic<std::size_t>& count) : count_(&count), number_(++count) {}
  Place(Place&& other) noexcept
      : count_(std::exchange(other.count_, nullptr)), number_(other.number_) {}
  ~Place() { give_up(); }

  // The count when it was taken.
  std::size_t number() const { return number_; }
  void give_up() {
    if (count_ != nullptr) --*std::exchange(count_, nullptr);
  }

 private:
  std::atomic<std::size_t>* count_;
  std::size_t number_;
};

// A connection that has yet to log in.
struct Arrival {
  net::Socket socket;
  Place among_logins;
  bool took_last_descriptor = false;
};

// Lowers max_clients and max_logins so that descriptors are left for the shards.
void fit_to_descriptors(Config& config);

Error too_many_clients(const Config& config);
Error too_many_logins();
Error out_of_descriptors();

}  // namespace shoal::frontend
