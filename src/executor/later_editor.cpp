#include "executor/later_editor.h"

#include "executor/position.h"

namespace shoal::executor {
namespace {

class LaterEditor final : public backend::Editor {
 public:
  LaterEditor(std::unique_ptr<backend::Editor> first, Rewrite rewrite, std::string encoding)
      : first_(std::move(first)), rewrite_(std::move(rewrite)), encoding_(std::move(encoding)) {}

  std::optional<std::string> edit(std::string_view sql) override {
    std::uint64_t none = 0;
    return edit_prepared(sql, none);
  }

  std::optional<std::string> edit_prepared(std::string_view sql, std::uint64_t& id) override {
    auto edited = first_ ? first_->edit_prepared(sql, id) : std::nullopt;
    before_ = edited ? *edited : sql;
    latest_ = rewrite_(before_, id);
    if (!latest_) return edited;
    id = latest_->id;
    return latest_->piece.sql;
  }

  std::string_view edit_copy_data(std::string_view bytes, bool last) override {
    return first_ ? first_->edit_copy_data(bytes, last) : bytes;
  }

  void restore(Error& error) const override {
    if (latest_) restore_position(error, latest_->piece, before_, encoding_);
    if (first_) first_->restore(error);
  }

 private:
  std::unique_ptr<backend::Editor> first_;
  Rewrite rewrite_;
  std::string encoding_, before_;
  std::shared_ptr<const Rewritten> latest_;
};

}  // namespace

void edit_later(Context& context, backend::Connection& connection, Rewrite rewrite) {
  connection.editor = std::make_unique<LaterEditor>(
      std::move(connection.editor), std::move(rewrite),
      std::string(context.transaction.profile()->get("client_encoding")));
}

void edit_later(Context& context, backend::Connection& connection, TextRewrite rewrite) {
  edit_later(
      context, connection, [rewrite = std::move(rewrite)](std::string_view sql, std::uint64_t) {
        std::optional<planner::Piece> piece = rewrite(sql);
        return piece ? std::make_shared<const Rewritten>(Rewritten{std::move(*piece)}) : nullptr;
      });
}

}  // namespace shoal::executor
