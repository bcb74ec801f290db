#pragma once

#include <compare>
#include <map>

#include "mirror/spare_writer.h"

namespace shoal::mirror {

// A change's place in a shard's stream, which is the same whenever it is sent.
struct StreamPosition {
  changes::Lsn commit = 0;
  std::int64_t change = 0;  // From 1 within its transaction.

  auto operator<=>(const StreamPosition&) const = default;
};

// A run of changes, which need not be whole transactions: nobody sees spare rows.
struct ChangeBatch {
  struct Item {
    StreamPosition position;
    Tuple before;  // Empty for an insert. Both are for a TRUNCATE.
    Tuple after;   // Empty for a delete.
  };

  std::map<std::size_t, std::vector<Item>> by_table;  // By the table's place in the plan.
  std::vector<metastore::CopyData> storage;           // What the rows borrow from.
  std::vector<std::uint32_t> xids;
  StreamPosition end;
};

// Gives each of a mirror's targets its share of a batch, exactly once.
class Applier {
 public:
  // `on_delay` is called now and then while a batch is held up.
  Applier(const Crew& crew, const MirrorPlan& plan, std::function<void()> on_delay);

  // The changes are durable when it returns.
  void apply(const ChangeBatch& batch);
  // Keeps the mirror from going on without a new copy.
  void abandon();

 private:
  struct Receiver {
    const MirrorPlan::Target* target;
    RowConnection connection;
    StreamPosition position;
  };
  using Locators = StringMap<std::string>;  // From `spell_cells` of a key to its locator in hex.

  Locators locate(const MirroredTable& table, const std::vector<ChangeBatch::Item>& items);
  void send(const ChangeBatch& batch, const std::map<std::size_t, Locators>& locators,
            Receiver& receiver);
  NetChanges collapse(const MirroredTable& table, const std::vector<ChangeBatch::Item>& items,
                      Locators wanted, Receiver& receiver) const;
  Connection& caught_up_source(const ChangeBatch& batch);

  const Crew& crew_;
  const MirrorPlan& plan_;
  const std::function<void()> on_delay_;
  RowConnection source_;
  bool is_source_caught_up_ = false;
  std::vector<Receiver> receivers_;
};

// What a target has applied of a mirror; nothing before the copy is complete.
std::optional<StreamPosition> read_position(Connection& target, const MirrorPlan& plan);
void write_position(Connection& target, const MirrorPlan& plan, changes::Lsn start);
void erase_position(Connection& target, const MirrorPlan& plan);

}  // namespace shoal::mirror
