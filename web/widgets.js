import { html, svg } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Listing, Problem } from "./api.js" */

const COLOURS = 10;

/** @type {Map<string, number>} */
const places = new Map();

/** The class that gives a shard one colour all over the page. @param {string} shard */
export function colour(shard) {
  if (!places.has(shard)) places.set(shard, places.size);
  return `colour-${(places.get(shard) ?? 0) % COLOURS}`;
}

/** @param {string} shard */
export function shardName(shard) {
  return html("span", { class: `shard ${colour(shard)}` }, shard);
}

/** @param {"good" | "warn" | "bad" | "plain"} tone @param {string} text */
export function badge(tone, text) {
  return html("span", { class: `badge ${tone}` }, text);
}

/** @param {number} share From 0 to 1 @param {string} style A class */
export function bar(share, style = "") {
  const width = `${(100 * Math.min(Math.max(share || 0, 0), 1)).toFixed(1)}%`;
  return svg(
    "svg",
    { class: `bar ${style}`, "aria-hidden": "true" },
    svg("rect", { width, height: "100%", rx: 3 }),
  );
}

/** @param {string} figure @param {number} share @param {string} [style] */
export function gauge(figure, share, style) {
  return html("div", { class: "gauge" }, html("span", {}, figure), bar(share, style));
}

/** @param {Child[]} children */
export function note(...children) {
  return html("p", { class: "note" }, ...children);
}

/** @param {Problem} error */
export function problem({ message, detail, hint }) {
  return html(
    "div",
    { class: "problem" },
    html("strong", {}, message),
    detail && html("p", {}, detail),
    hint && html("p", {}, hint),
  );
}

/** @param {{cause: string | null, remedy: string | null, remedy_sql: string | null}} finding */
export function advice({ cause, remedy, remedy_sql }) {
  if (!cause) return null;
  const sql = remedy_sql && html("code", {}, remedy_sql);
  return html("div", { class: "advice" }, badge("warn", cause), html("span", {}, remedy), sql);
}

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, style?: string]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows @param {Column<Row>[]} columns
 * @param {(row: Row) => Child} [remark] Goes under its row
 */
export function table(rows, columns, remark) {
  const head = columns.map(([title, , style]) => html("th", { class: style ?? "" }, title));
  const body = rows.map((row) => {
    const cells = columns.map(([, cell, style]) => html("td", { class: style ?? "" }, cell(row)));
    const below = remark?.(row);
    const second = below && html("tr", {}, html("td", { colspan: columns.length }, below));
    return html("tbody", {}, html("tr", {}, ...cells), second);
  });
  return html("table", {}, html("thead", {}, html("tr", {}, ...head)), ...body);
}

/**
 * The rows as `draw` has them, or why there are none.
 * @template Row
 * @param {Listing<Row>} listing @param {string} ifEmpty @param {(rows: Row[]) => Child} draw
 */
export function panel({ rows, error }, ifEmpty, draw) {
  if (rows) return rows.length > 0 ? draw(rows) : note(ifEmpty);
  return error?.code === "42501" ? problem(error) : note("Could not be read just now.");
}
