#include "executor/id_lender.h"

#include <sstream>

#include "base/log.h"
#include "executor/context.h"

namespace shoal::executor {
namespace {

struct IdQuestion {
  ShardId shard = 0;
  std::string box, tag;
  catalog::IdSource source;
};

Task<> send_id(backend::Account& account, backend::ProfilePtr profile, IdQuestion question,
               std::weak_ptr<Context*> asker) {
  backend::Cluster& cluster = account.cluster();
  backend::Borrower borrower(cluster.loop());
  catalog::Id id;
  std::string verdict;
  try {
    const backend::Ids ids =
        co_await account.id_batcher().draw(borrower, profile, question.source, 1);
    id = ids.list.front();
    verdict = id.fresh ? "fresh" : "drawn";
    if (const auto context = asker.lock()) (*context)->drawn_ids.record(ids);
  } catch (const Error& error) {
    verdict = error.sqlstate();
  }
  try {
    const auto catalog = cluster.catalog();
    const backend::Lease shard =
        co_await account.borrow(borrower, catalog->shards.at(question.shard), {profile});
    co_await shard->query("SELECT shoal.answer_with_id($1, $2, $3, $4, $5)",
                          {cluster.control().secret(), question.box, question.tag,
                           std::to_string(id.value), verdict});
  } catch (const Error& error) {
    log::warning(std::string("could not give a shard the id that it asked for: ") + error.what());
  }
}

}  // namespace

IdLender::IdLender(Context& context, backend::Borrower& borrower)
    : borrower_(borrower), context_(std::make_shared<Context*>(&context)) {
  borrower.on_id_wanted = [this, &context](ShardId shard, std::string_view message) {
    IdQuestion question{shard};
    catalog::IdSource& source = question.source;
    std::istringstream words{std::string(message)};
    backend::Cluster& cluster = context.account.cluster();
    if (!(words >> question.box >> question.tag >> source.relation >> source.index) ||
        shard >= cluster.catalog()->shards.size()) {
      return;
    }
    source.relation =
        OidTranslator(*context.participants().catalog(), shard, OidTranslator::Direction::to_home)
            .relation(source.relation);
    source.for_code = true;
    cluster.loop().spawn(
        send_id(context.account, context.transaction.profile(), std::move(question), context_));
  };
}

}  // namespace shoal::executor
