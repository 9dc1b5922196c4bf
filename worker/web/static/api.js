import { toQuery } from "./state.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const TIMEOUT_MS = 60_000; // the model may have to load

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const address = (path, parameters = {}) => `api/v1/${path}${toQuery(parameters)}`;

export const get = (path, parameters) => call(address(path, parameters));

/** For the routes that take a range, whose days begin in the viewer's time zone. */
export const getRanged = (path, parameters) => get(path, { ...parameters, tz: ZONE });

export const post = (path, body) =>
  call(address(path), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

async function call(url, options) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {
    throw new ApiError("The server does not answer.");
  });
  if (response.status === 401) location.reload(); // the sign-in has run out, and this brings the form
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new ApiError(body?.error ?? `The server answered with status ${response.status}.`, response.status);
}
