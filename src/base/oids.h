#pragma once

#include "base/values.h"

// Built-in types, whose OIDs are the same on every server.
namespace shoal::oid {

constexpr Oid kName = 19;
constexpr Oid kInt8 = 20;
constexpr Oid kInt2 = 21;
constexpr Oid kInt4 = 23;
constexpr Oid kText = 25;
constexpr Oid kXml = 142;
constexpr Oid kUnknown = 705;
constexpr Oid kVarchar = 1043;
constexpr Oid kDate = 1082;
constexpr Oid kTimestamp = 1114;
constexpr Oid kTimestamptz = 1184;
constexpr Oid kNumeric = 1700;
constexpr Oid kRecord = 2249;
constexpr Oid kUuid = 2950;

constexpr Oid kNameArray = 1003;
constexpr Oid kInt2Array = 1005;
constexpr Oid kInt4Array = 1007;
constexpr Oid kTextArray = 1009;
constexpr Oid kVarcharArray = 1015;
constexpr Oid kInt8Array = 1016;
constexpr Oid kTimestampArray = 1115;
constexpr Oid kDateArray = 1182;
constexpr Oid kTimestamptzArray = 1185;
constexpr Oid kNumericArray = 1231;
constexpr Oid kRecordArray = 2287;
constexpr Oid kUuidArray = 2951;

// Objects that users make are numbered from here.
constexpr Oid kFirstUserOid = 16384;

}  // namespace shoal::oid
