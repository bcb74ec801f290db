#pragma once

#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace shoal::mirror {

// Calls `work` for all the items at once, waits for every call, and throws the first error.
template <class Items, class Work>
void together(Items&& items, const Work& work) {
  std::mutex mutex;
  std::exception_ptr failure;
  {
    std::vector<std::jthread> threads;
    threads.reserve(std::size(items));
    for (auto& item : items) {
      threads.emplace_back([&, own = &item] {
        try {
          work(*own);
        } catch (...) {
          const std::scoped_lock lock(mutex);
          if (!failure) failure = std::current_exception();
        }
      });
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shoal::mirror
