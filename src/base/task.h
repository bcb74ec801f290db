#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "base/error.h"

namespace shoal {

namespace task_detail {

template <typename T>
struct Result {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct Result<void> {
  void return_void() {}
  void take() {}
};

}  // namespace task_detail

// A coroutine that starts when it is awaited. Its reference arguments must outlive it.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : task_detail::Result<T> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> caller;
    std::exception_ptr failure;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() {
    if (handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
    return handle_.promise().take();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// Returns the task's error, if any: a handler that must await cannot stand in a catch block.
template <typename T>
Task<std::optional<Error>> failure_of(Task<T> task) {
  try {
    co_await task;
  } catch (Error& error) {
    co_return std::move(error);
  }
  co_return std::nullopt;
}

}  // namespace shoal
