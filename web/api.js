// Calls to the router; src/http/dashboard.cpp answers them.

/** @typedef {{code: string, message: string, detail?: string, hint?: string}} Problem */
/**
 * @template Row
 * @typedef {{rows?: Row[], error?: Problem}} Listing
 */

// Browsers send a cookie to every port of a host, but keep storage to one origin.
const TOKEN = "shoal.token";

export class Refusal extends Error {
  /** @param {number} status @param {Problem} problem */
  constructor(status, problem) {
    super(problem.message);
    this.status = status;
    this.problem = problem;
  }
}

/** @param {unknown} error @returns {Problem} */
export function problemOf(error) {
  if (error instanceof Refusal) return error.problem;
  return { code: "08006", message: "could not reach the router", detail: String(error) };
}

/** With a body it is a POST. @param {string} name @param {object} [body] */
export async function call(name, body) {
  const response = await fetch(`api/${name}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", "Shoal-Token": localStorage[TOKEN] ?? "" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export function hasToken() {
  return TOKEN in localStorage;
}

export function forgetToken() {
  localStorage.removeItem(TOKEN);
}

/** @param {object} credentials */
export async function logIn(credentials) {
  localStorage[TOKEN] = (await call("login", credentials)).token;
}
