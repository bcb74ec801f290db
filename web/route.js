import { html } from "./dom.js";
import { badge, note, shardName, table } from "./widgets.js";

/**
 * As in EXPLAIN (FORMAT JSON).
 * @typedef {{Step: string, SQL: string, Shards: {Shard: string}[]}} Step
 * @typedef {{Tier: number, Method: string, Reason?: string, Shards: string[], Steps: Step[]}} Route
 */

/** @param {string[]} shards */
function shardList(shards) {
  return html("span", { class: "legend" }, ...shards.map(shardName));
}

/** @param {Route | null} route */
export function routeView(route) {
  if (!route) {
    const why = "It uses no sharded table, so the home shard runs it. Rows that it writes to a reference table are copied to every shard.";
    return html("div", { class: "line" }, badge("good", "Not sharded"), why);
  }
  return html(
    "div",
    {},
    html(
      "div",
      { class: "line" },
      badge(route.Tier === 1 ? "good" : route.Tier < 4 ? "plain" : "warn", `Tier ${route.Tier}`),
      html("strong", {}, route.Method),
      shardList(route.Shards),
      route.Reason && note(`because ${route.Reason}`),
    ),
    route.Steps.length > 1 &&
      table(route.Steps, [
        ["Step", (step) => step.Step],
        ["SQL", (step) => html("code", {}, step.SQL), "wraps"],
        ["Shards", (step) => shardList(step.Shards.map((visit) => visit.Shard))],
      ]),
  );
}
