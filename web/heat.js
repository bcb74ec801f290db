import { html } from "./dom.js";
import { count } from "./format.js";
import { advice, gauge, panel, shardName, table } from "./widgets.js";

/** @import { Listing } from "./api.js" */
/**
 * @typedef {{table: string | null, key: string | null, shard: string, load: number, writes: number,
 *   percent: number, cause: string | null, remedy: string | null, remedy_sql: string | null}} HotKey
 * @typedef {{statement: string, role: string, calls: number, shards: number, load: number}} Statement
 */

/** @param {Listing<HotKey>} keys */
export function hotKeys(keys) {
  return panel(keys, "No key has been used lately.", (rows) =>
    table(
      rows,
      [
        ["Key", (row) => (row.key === null ? "–" : html("code", {}, row.key)), "wraps"],
        ["Table", (row) => row.table],
        ["Shard", (row) => shardName(row.shard)],
        ["Load", (row) => count(row.load), "number"],
        ["Writes", (row) => count(row.writes), "number"],
        ["Share of its shard", (row) => gauge(`${row.percent}%`, row.percent / 100), "measure"],
      ],
      advice,
    ),
  );
}

/** @param {Listing<Statement>} statements */
export function fanOuts(statements) {
  return panel(statements, "No statement has used several shards lately.", (rows) =>
    table(rows, [
      ["Statement", (row) => html("code", { title: `Run by ${row.role}` }, row.statement), "wraps"],
      ["Calls", (row) => count(row.calls), "number"],
      ["Shards", (row) => count(row.shards), "number"],
      ["Load", (row) => count(row.load), "number"],
    ]),
  );
}
