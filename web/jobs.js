import { html } from "./dom.js";
import { bytes, duration } from "./format.js";
import { badge, bar, note, panel } from "./widgets.js";

/** @import { Listing } from "./api.js" */
/**
 * @typedef {{id: string, kind: string, phase: string, is_paused: boolean, total_bytes: number | null,
 *   copied_bytes: number, lag_bytes: number | null, waves: number, switched_waves: number,
 *   seconds_left: number | null, reverts: string | null, error: string | null}} Job
 */

/** @param {Job} job */
export function isOver(job) {
  return ["done", "failed", "reverted"].includes(job.phase);
}

/** @param {Job} job @returns {{share: number, text: string} | null} */
function progress(job) {
  const left = job.seconds_left === null ? "" : duration(job.seconds_left);
  const lag = job.lag_bytes ? ` · lag ${bytes(job.lag_bytes)}` : "";
  switch (job.phase) {
    case "copying":
    case "verifying": {
      const total = Math.max(job.total_bytes ?? 0, job.copied_bytes);
      const text = `${bytes(job.copied_bytes)} of ${bytes(total)}${lag}${left && ` · ${left} left`}`;
      return { share: job.copied_bytes / total, text };
    }
    case "switching":
      return {
        share: job.switched_waves / job.waves,
        text: `${job.switched_waves} of ${job.waves} waves${lag}`,
      };
    case "keeping":
      return { share: 1, text: `Serving. It can be reverted for ${left}${lag}` };
    default:
      return null;
  }
}

/** @param {Job} job */
function buttons(job) {
  if (isOver(job)) return [];
  const actions = job.is_paused ? ["Resume"] : job.phase === "keeping" ? [] : ["Pause"];
  if (!["saga", "cleanup"].includes(job.kind) && job.phase !== "cleaning") actions.push("Revert");
  return actions.map((action) =>
    html("button", { "data-job": job.id, "data-action": action.toLowerCase() }, action),
  );
}

/** @param {Job} job */
function tone(job) {
  if (["failed", "stuck"].includes(job.phase)) return "bad";
  return ["done", "keeping"].includes(job.phase) ? "good" : "plain";
}

/** @param {Job} job */
function card(job) {
  const made = progress(job);
  const title = `${job.id} · ${job.kind}${job.reverts ? ` of ${job.reverts}` : ""}`;
  return html(
    "div",
    { class: "job", id: `job-${job.id}` },
    html(
      "div",
      { class: "line" },
      html("strong", {}, title),
      badge(tone(job), job.phase),
      job.is_paused && badge("warn", "paused"),
      html("span", { class: "actions" }, ...buttons(job)),
    ),
    made && bar(made.share, job.is_paused ? "warn" : tone(job)),
    made && note(made.text),
    job.error && html("p", { class: "failure" }, job.error),
  );
}

/** @param {Listing<Job>} jobs */
export function jobList(jobs) {
  return panel(jobs, "No job has run.", (rows) => html("div", {}, ...rows.map(card)));
}
