// Calls the API beside the page, and asks for the token when the server wants one.
import { byId } from "./dom.js";

// One origin may serve several jobs, each under its own path and with its own token.
const tokenKey = `weir token ${location.pathname}`;
const readTimeout = 10_000;

// A Refusal is an error that the API itself gave. Any other means that it was not reached.
export class Refusal extends Error {
  constructor(status, body) {
    super(body.error);
    Object.assign(this, { status, body });
  }
}

export const get = (path) => call(path, () => ({ signal: AbortSignal.timeout(readTimeout) }));

// post has no timeout, since an answer takes as long as a savepoint does.
export const post = (path, body) => call(path, () => ({ method: "POST", body: JSON.stringify(body) }));

async function call(path, options) {
  for (;;) {
    const token = sessionStorage.getItem(tokenKey);
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`v1/${path}`, { ...options(), headers, redirect: "error" });
    if (response.status === 401) {
      if (token === sessionStorage.getItem(tokenKey)) await askForToken(token !== null);
      continue;
    }
    if (response.headers.get("Content-Type") !== "application/json") throw new Error(`HTTP status ${response.status}`);
    const text = await response.text();
    const body = JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
    if (!response.ok) throw new Refusal(response.status, body);
    return body;
  }
}

// keepDigits keeps 64-bit keys and values from being rounded.
const keepDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

let asking; // shared by the calls that are refused together

function askForToken(wasWrong) {
  return asking ??= new Promise((resolve) => {
    const dialog = byId("token-dialog");
    byId("token-error").textContent = wasWrong ? "That token was refused." : "";
    dialog.addEventListener("close", () => {
      if (byId("token").validity.valid) sessionStorage.setItem(tokenKey, byId("token").value.trim());
      byId("token").value = "";
      asking = undefined;
      resolve();
    }, { once: true });
    dialog.showModal();
  });
}
