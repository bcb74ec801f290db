#pragma once

#include "executor/context.h"

// DDL on tables that a job mirrors, or that have spare rows: see metastore/sql/job_ddl.sql.
namespace shoal::executor {

bool may_meet_spares(const Portal& portal, const planner::Broadcast& ddl);

// Throws 55006 while a job moves the tables. One that only keeps them gives its mirror up.
Task<> begin_table_change(Context& context, const planner::Broadcast& ddl);

// Whether a row could have caused it, which may have been a spare one.
bool blames_rows(const Error& error);

// `locks` is for a statement that is going to lock the tables itself.
Task<> drop_spare_rows(Context& context, const planner::Broadcast& ddl,
                       const transaction::Group& all, bool locks);

}  // namespace shoal::executor
