// Logging in, refreshing the panels, and the user's actions.

import { Refusal, call, forgetToken, hasToken, logIn, problemOf } from "./api.js";
import { byId, show } from "./dom.js";
import { fanOuts, hotKeys } from "./heat.js";
import { jobList } from "./jobs.js";
import { ownership } from "./map.js";
import { routeView } from "./route.js";
import { shardTable, status, summary } from "./shards.js";
import { badge, colour, problem } from "./widgets.js";

/** @import { Listing, Problem } from "./api.js" */
/**
 * The listings are absent if there is an error.
 * @typedef {object} Overview
 * @property {string} role
 * @property {string} database
 * @property {string} map_version
 * @property {Problem} [error]
 * @property {import("./shards.js").Health[]} [health]
 * @property {Listing<import("./shards.js").Shard>} [shards]
 * @property {Listing<import("./heat.js").HotKey>} [hot_keys]
 * @property {Listing<import("./heat.js").Statement>} [statements]
 * @property {Listing<import("./jobs.js").Job>} [jobs]
 */

const REFRESH_MILLISECONDS = 2000;
const PANELS = ["map", "jobs", "hot-keys", "statements"];

/** @type {Overview | undefined} */
let latest;
let shownMap = "";
/** Only the latest refresh draws, and sets the timer for the next. */
let round = 0;
let timer = 0;

/** @param {boolean} isLoggedIn */
function showPage(isLoggedIn) {
  byId("login").hidden = isLoggedIn;
  byId("dashboard").hidden = byId("log-out").hidden = !isLoggedIn;
}

/** Leaves nothing of the session on the page. @param {Problem} [reason] */
function showLogin(reason) {
  ++round;
  forgetToken();
  latest = undefined;
  shownMap = "";
  const parts = ["database", "status", "role", "trouble", "summary", "shards", "job-error", "route"];
  for (const id of [...parts, ...PANELS]) show(id);
  for (const form of document.forms) form.reset();
  show("login-error", reason && problem(reason));
  showPage(false);
}

/** @param {string} id @param {unknown} error */
function report(id, error) {
  if (error instanceof Refusal && error.status === 401) showLogin(error.problem);
  else show(id, problem(problemOf(error)));
}

/** @param {string[]} ids */
function markStale(ids) {
  for (const id of ["summary", "shards", ...PANELS]) {
    byId(id).classList.toggle("stale", ids.includes(id));
  }
}

/** What could not be read stays as it was. @param {Overview} news */
function draw(news) {
  latest = { ...latest, ...news };
  const { health = [], error } = news;
  const { shards = {}, jobs = {}, hot_keys = {}, statements = {} } = latest;
  for (const shard of health) colour(shard.name);
  show("database", news.database);
  show("role", news.role);
  show("status", status(health));
  show("trouble", error && problem(error));
  show("summary", ...summary(shards.rows, health, jobs.rows));
  show("shards", shardTable(shards, health));
  show("jobs", jobList(jobs));
  show("hot-keys", hotKeys(hot_keys));
  show("statements", fanOuts(statements));
  markStale(error ? PANELS : []);
}

async function refresh() {
  const own = ++round;
  clearTimeout(timer);
  if (!hasToken()) return showLogin();
  if (document.hidden && latest) return;
  showPage(true);
  try {
    /** @type {Overview} */
    const news = await call("overview");
    if (own !== round) return;
    draw(news);
    if (!news.error && news.map_version !== shownMap) {
      const map = await call("map");
      if (own !== round) return;
      show("map", ownership(map));
      shownMap = news.map_version;
    }
  } catch (error) {
    if (own !== round) return;
    show("status", badge("warn", "Out of date"));
    markStale(["summary", "shards", ...PANELS]);
    report("trouble", error);
  }
  if (own === round) timer = setTimeout(refresh, REFRESH_MILLISECONDS);
}

/**
 * @param {HTMLButtonElement} button Is disabled meanwhile
 * @param {string} errorId @param {() => Promise<void>} work
 */
async function act(button, errorId, work) {
  button.disabled = true;
  show(errorId);
  try {
    await work();
  } catch (error) {
    report(errorId, error);
  }
  button.disabled = false;
}

/** @param {string} id @param {string} errorId @param {(fields: object) => Promise<void>} send */
function onSubmit(id, errorId, send) {
  const form = /** @type {HTMLFormElement} */ (byId(id));
  const button = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(button, errorId, () => send(Object.fromEntries(new FormData(form))));
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  });
  return form;
}

const login = onSubmit("login", "login-error", async (fields) => {
  await logIn(fields);
  login.reset();
  await refresh();
});

onSubmit("ask-route", "route", async (fields) => {
  const { route } = await call("route", fields);
  if (hasToken()) show("route", routeView(route));
});

byId("jobs").addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const { job, action } = target.dataset;
  if (action === "revert" && !confirm(`Revert job ${job}? What it has moved goes back.`)) return;
  act(target, "job-error", async () => {
    await call("job", { job, action });
    await refresh();
  });
});

byId("log-out").addEventListener("click", () => {
  // Without its token the session is of no use, even if the router does not hear of its end.
  call("logout", {}).catch(() => {});
  showLogin();
});

document.addEventListener("visibilitychange", () => {
  if (!byId("dashboard").hidden) refresh();
});
refresh();
