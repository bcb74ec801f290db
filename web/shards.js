import { html } from "./dom.js";
import { bytes, count, plural, times } from "./format.js";
import { isOver } from "./jobs.js";
import { advice, badge, colour, gauge, note, panel, shardName, table } from "./widgets.js";

/** @import { Listing } from "./api.js" */
/** @import { Job } from "./jobs.js" */
/**
 * @typedef {{address: string, state: string, lag_bytes: number | null}} Replica
 * @typedef {{name: string, is_up: boolean, replicas: Replica[]}} Health
 * @typedef {{name: string, region: string | null, is_home: boolean, weight: number,
 *   is_draining: boolean, load: number | null, bytes: number | null, growth: number | null,
 *   cause: string | null, remedy: string | null, remedy_sql: string | null}} Shard
 * @typedef {"load" | "bytes"} Measure
 */

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** @param {Shard[]} shards @param {Measure} measure */
function figures(shards, measure) {
  return shards.map((shard) => shard[measure] ?? 0);
}

/** @param {Shard} shard */
function weightOf(shard) {
  return shard.is_draining ? 0 : shard.weight;
}

/**
 * What a shard has, over what its weight entitles it to.
 * @param {Shard} shard @param {Shard[]} shards @param {Measure} measure
 */
function skew(shard, shards, measure) {
  const fair = (sum(figures(shards, measure)) * weightOf(shard)) / sum(shards.map(weightOf));
  const figure = shard[measure];
  return fair > 0 && figure !== null ? figure / fair : null;
}

/** @param {Replica} replica */
function replicaBadge({ address, state, lag_bytes }) {
  const lag = lag_bytes ? `${bytes(lag_bytes)} behind` : "current";
  return html(
    "span",
    { title: address },
    state === "replica" ? badge("plain", lag) : badge("bad", state),
  );
}

/** @param {Shard} shard */
function title({ name, is_home, region, weight }) {
  const facts = [is_home && "home", region, weight !== 1 && `weight ${weight}`].filter(Boolean);
  return html("div", { class: "line" }, shardName(name), note(facts.join(" · ")));
}

/** @param {Health | undefined} health @param {boolean} isDraining */
function condition(health, isDraining) {
  const state = health && (health.is_up ? badge("good", "up") : badge("bad", "down"));
  return html("div", { class: "line" }, state, isDraining && badge("warn", "draining"));
}

/** @param {Health | undefined} health */
function replicas(health) {
  if (!health?.replicas.length) return note("none");
  return html("div", { class: "line" }, ...health.replicas.map(replicaBadge));
}

/** @param {Listing<Shard>} listing @param {Health[]} health */
export function shardTable(listing, health) {
  if (!listing.rows && health.length > 0) {
    return table(health, [
      ["Shard", (shard) => shardName(shard.name)],
      ["Health", (shard) => condition(shard, false)],
      ["Replicas", replicas],
    ]);
  }
  const known = new Map(health.map((shard) => [shard.name, shard]));
  return panel(listing, "", (shards) => {
    /** @param {Measure} measure @param {(figure: number | null) => string} format */
    const measured = (measure, format) => {
      const most = Math.max(...figures(shards, measure));
      return (/** @type {Shard} */ shard) =>
        gauge(format(shard[measure]), (shard[measure] ?? 0) / most, colour(shard.name));
    };
    return table(
      shards,
      [
        ["Shard", title],
        ["Health", (shard) => condition(known.get(shard.name), shard.is_draining)],
        ["Replicas", (shard) => replicas(known.get(shard.name))],
        ["Size", measured("bytes", bytes), "measure"],
        ["Skew", (shard) => times(skew(shard, shards, "bytes")), "ratio"],
        ["Load", measured("load", count), "measure"],
        ["Skew", (shard) => times(skew(shard, shards, "load")), "ratio"],
      ],
      advice,
    );
  });
}

/** @param {string} name @param {string} figure @param {string} remark @param {string} tone */
function tile(name, figure, remark, tone = "") {
  return html("div", { class: `tile ${tone}` }, note(name), html("strong", {}, figure), note(remark));
}

/** @param {Shard[]} shards @param {Measure} measure @param {string} name */
function skewTile(shards, measure, name) {
  const skews = shards.map((shard) => skew(shard, shards, measure) ?? 0);
  const most = Math.max(...skews);
  if (most === 0) return tile(name, "–", "nothing to compare");
  const remark = `${shards[skews.indexOf(most)].name}, against an even share`;
  return tile(name, times(most), remark, most >= 1.5 ? "warn" : "");
}

/** @param {Shard[] | undefined} shards @param {Health[]} health @param {Job[] | undefined} jobs */
export function summary(shards, health, jobs) {
  if (!shards) return [];
  const up = health.filter((shard) => shard.is_up).length;
  const spares = plural(sum(health.map((shard) => shard.replicas.length)), "replica");
  const open = jobs?.filter((job) => !isOver(job) && job.phase !== "keeping");
  const paused = `${open?.filter((job) => job.is_paused).length} paused`;
  return [
    tile("Shards up", `${up} of ${health.length}`, spares, up < health.length ? "bad" : ""),
    tile("Size", bytes(sum(figures(shards, "bytes"))), "all shards together"),
    skewTile(shards, "bytes", "Skew of size"),
    tile("Load", count(sum(figures(shards, "load"))), "statements a minute"),
    skewTile(shards, "load", "Skew of load"),
    open && tile("Jobs under way", count(open.length), paused),
  ];
}

/** @param {Health[]} health */
export function status(health) {
  const down = health.filter((shard) => !shard.is_up).map((shard) => shard.name);
  if (down.length > 0) return badge("bad", `Down: ${down.slice(0, 8).join(", ")}`);
  return health.length > 0 && badge("good", "All shards are up");
}
