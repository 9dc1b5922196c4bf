import { toQuery, zone } from "./state.js";

const TIMEOUT_MS = 60_000; // the model may have to load

export class ApiError extends Error {
  /** `position` is that of the fault in a search. */
  constructor(message, status, position) {
    super(message);
    Object.assign(this, { status, position });
  }
}

const address = (path, parameters = {}) => `api/v1/${path}${toQuery(parameters)}`;

/** For the routes that take a range, whose days begin in the page's time zone. */
export const rangedAddress = (path, parameters) =>
  address(path, { ...parameters, tz: parameters.tz ?? zone() });

export const get = (path, timeout) => call(address(path), {}, timeout);
export const getRanged = (path, parameters) => call(rangedAddress(path, parameters));

export const post = (path, body) =>
  call(address(path), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

/** For catch(): what only the archive can give is left out while that is away, and the view's notes say so. */
export function unlessUnavailable(error) {
  if (error.status !== 503) throw error;
  return null;
}

async function call(url, options, timeout = TIMEOUT_MS) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeout) }).catch(() => {
    throw new ApiError("The server does not answer.");
  });
  if (response.status === 401) location.reload(); // the sign-in has run out, and this brings the form
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const message = body?.error ?? `The server answered with status ${response.status}.`;
  throw new ApiError(message, response.status, body?.position);
}
