#include "executor/large_text.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kHugeText = 1 << 20;

// Remembers what another editor has made of one statement.
class PrimedEditor final : public backend::Editor {
 public:
  explicit PrimedEditor(std::unique_ptr<backend::Editor> inner) : inner_(std::move(inner)) {}

  bool is_primed_for(std::string_view sql) const { return sql_ == sql; }

  void prime(std::string_view sql) {
    failure_.reset();
    try {
      edited_ = inner_->edit(sql);
    } catch (const Error& error) {
      failure_ = error.fields();
    }
    sql_ = sql;
  }

  std::optional<std::string> edit(std::string_view sql) override {
    std::uint64_t none = 0;
    return edit_prepared(sql, none);
  }

  std::optional<std::string> edit_prepared(std::string_view sql, std::uint64_t& id) override {
    if (!is_primed_for(sql)) {
      sql_.reset();  // `restore` is about the latest statement.
      return inner_->edit_prepared(sql, id);
    }
    if (failure_) throw Error(*failure_);
    if (edited_) id = 0;
    return edited_;
  }

  std::string_view edit_copy_data(std::string_view bytes, bool last) override {
    return inner_->edit_copy_data(bytes, last);
  }
  void restore(Error& error) const override { inner_->restore(error); }

 private:
  std::unique_ptr<backend::Editor> inner_;
  std::optional<std::string> sql_, edited_;
  std::optional<Error::Fields> failure_;
};

}  // namespace

Task<> offload_parsing(net::Loop& loop, std::string_view sql, std::function<void()> work) {
  using Lane = net::Loop::Lane;
  return loop.offload(std::move(work), sql.size() > kHugeText ? Lane::heavy : Lane::ordinary);
}

Task<> edit_ahead(Context& context, const transaction::Group& group, std::string_view sql) {
  net::Loop& loop = context.borrower.signal.loop();
  for (const transaction::Participant* member : group) {
    auto& editor = member->connection->editor;
    if (!editor) continue;
    if (dynamic_cast<PrimedEditor*>(editor.get()) == nullptr)
      editor = std::make_unique<PrimedEditor>(std::move(editor));
    auto& primed = static_cast<PrimedEditor&>(*editor);
    if (!primed.is_primed_for(sql)) co_await offload_parsing(loop, sql, [&] { primed.prime(sql); });
  }
}

}  // namespace shoal::executor
