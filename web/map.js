import { html, svg } from "./dom.js";
import { plural } from "./format.js";
import { colour, note, panel, shardName, table } from "./widgets.js";

/** @import { Listing } from "./api.js" */
/**
 * @typedef {{shard: string, first_slot: number, slots: number}} Run
 * @typedef {{shard: string, lower: string | null, upper: string | null, bounds: string}} Range
 * @typedef {{shard: string, amount: number}} Share
 * @typedef {{name: string, strategy: string, placement: string | null, tables: string[] | null,
 *   runs: Run[] | null, ranges: Range[] | null, shares: Share[] | null}} Keyspace
 */

// Slots fill the picture column by column, so a run is a band and scattered slots stay visible.
const SLOTS = 16384;
const ROWS = 32;

/** @param {Run} run */
function outline({ first_slot, slots }) {
  let path = "";
  for (let slot = first_slot, end = first_slot + slots; slot < end; ) {
    const row = slot % ROWS;
    const columns = row === 0 ? Math.floor((end - slot) / ROWS) : 0;
    const [width, height] = columns > 0 ? [columns, ROWS] : [1, Math.min(ROWS - row, end - slot)];
    path += `M${Math.floor(slot / ROWS)} ${row}h${width}v${height}h${-width}z`;
    slot += width * height;
  }
  return path;
}

/** @param {number} width @param {Element[]} shapes */
function strip(width, shapes) {
  const frame = { class: "strip", viewBox: `0 0 ${width} ${ROWS}`, preserveAspectRatio: "none" };
  return svg("svg", frame, ...shapes);
}

/** @param {Run[]} runs @param {Share[]} shares */
function slotMap(runs, shares) {
  const shapes = shares.map(({ shard }) => {
    const d = runs.flatMap((run) => (run.shard === shard ? outline(run) : [])).join("");
    return svg("path", { class: colour(shard), d }, svg("title", {}, shard));
  });
  return strip(SLOTS / ROWS, shapes);
}

/** Side by side, each as wide as its amount. @param {(Share & {label?: string})[]} parts */
function partMap(parts) {
  let x = 0;
  const shapes = parts.map(({ shard, amount, label }) => {
    const box = { class: colour(shard), x, width: amount, height: ROWS };
    x += amount;
    return svg("rect", box, svg("title", {}, label ? `${label} on ${shard}` : shard));
  });
  return strip(x, shapes);
}

/** @param {Range} range */
function span({ lower, upper, bounds }) {
  return `${bounds[0]}${lower ?? "−∞"}, ${upper ?? "∞"}${bounds[1]}`;
}

/** @param {Range[]} ranges @param {number} total */
function rangeList(ranges, total) {
  const list = table(ranges, [
    ["Range", (range) => html("code", {}, span(range)), "wraps"],
    ["Shard", (range) => shardName(range.shard)],
  ]);
  const rest = total > ranges.length && note(`The first ${ranges.length} of ${total} ranges.`);
  return html("div", { class: "ranges" }, rest, list);
}

/** @param {Keyspace} keyspace */
function keyspaceMap({ name, strategy, placement, tables, runs, ranges, shares }) {
  const owners = shares ?? [];
  const unit = runs ? "slot" : ranges ? "range" : "key";
  const parts = ranges?.map((range) => ({ shard: range.shard, amount: 1, label: span(range) }));
  const legend = owners.map(({ shard, amount }) =>
    html("span", {}, shardName(shard), ` ${plural(amount, unit)}`),
  );
  const total = owners.reduce((sum, { amount }) => sum + amount, 0);
  const about = [placement ? `${strategy}, ${placement}` : strategy, tables?.join(", ")];
  return html(
    "div",
    { class: "keyspace" },
    html("div", { class: "line" }, html("strong", {}, name), note(about.filter(Boolean).join(" · "))),
    total === 0 && note("No key has been assigned."),
    total > 0 && (runs ? slotMap(runs, owners) : partMap(parts ?? owners)),
    html("div", { class: "legend" }, ...legend),
    ranges && rangeList(ranges, total),
  );
}

/** @param {Listing<Keyspace>} keyspaces */
export function ownership(keyspaces) {
  return panel(keyspaces, "No table is sharded yet. Start with shoal.distribute.", (rows) =>
    html("div", {}, ...rows.map(keyspaceMap)),
  );
}
