// Calling the service. The key stays in sessionStorage, so it goes when the tab closes.

const KEY = "matinee-key";
const READ_ONLY = "This key is read-only. Sign in with the full key to do that.";

export const session = {
  get key() {
    return sessionStorage.getItem(KEY);
  },
  set key(value) {
    if (value) sessionStorage.setItem(KEY, value);
    else sessionStorage.removeItem(KEY);
  },
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function call(method, path, query = {}, body = undefined) {
  const headers = session.key ? { Authorization: `Bearer ${session.key}` } : {};
  let reply;
  try {
    // Relative, so that it works behind a proxy that adds a prefix.
    const address = `v1/${path}?${new URLSearchParams(query)}`;
    reply = await fetch(address, { method, headers, body: JSON.stringify(body) });
  } catch {
    throw new Refusal(0, "The service does not answer. Run matinee doctor to find out why.");
  }
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  if (reply.status === 401) dispatchEvent(new Event("locked"));
  const { error = `The service answered ${reply.status}.` } = await reply.json().catch(() => ({}));
  throw new Refusal(reply.status, reply.status === 403 && session.key ? READ_ONLY : error);
}

export const get = (path, query) => call("GET", path, query);

/** Runs `task` now and then every few seconds, while the tab shows and until `signal` aborts. */
export async function every(seconds, signal, task) {
  do {
    await task();
    do await new Promise((resume) => setTimeout(resume, seconds * 1000));
    while (document.hidden && !signal.aborted);
  } while (!signal.aborted);
}
