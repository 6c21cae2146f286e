// What the scripts share: finding elements, calling the server, and following a form as it is typed in.

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T[]}
 */
export function all(parent, selector, type) {
  return [...parent.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} type
 */
export function one(parent, selector, type) {
  const [found] = all(parent, selector, type);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

/** The server said no. Without a `status`, it could not be reached. */
export class Refused extends Error {
  /** @param {string} detail @param {number} [status] */
  constructor(detail, status) {
    super(detail);
    this.status = status;
  }
}

/** Has the server answer with JSON, also when it refuses. */
export const SCRIPT = { "X-Script": "1" };

/** @param {string} url @param {BodyInit} [body] */
export async function call(url, body) {
  const request = body ? { method: "POST", body, headers: SCRIPT } : { headers: SCRIPT };
  const response = await fetch(url, request).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!response || !answer) throw new Refused("the server cannot be reached");
  if (response.status === 401) throw new Refused("you are signed out; sign in again in another tab", 401);
  if (!response.ok) throw new Refused(answer.detail, response.status);
  return answer;
}

/** @param {unknown} error */
export const cause = (error) => (error instanceof Error ? error.message : String(error));

/**
 * As the form would be sent, but with the fields that a viewer cannot change.
 * @param {HTMLFormElement} form
 */
export function values(form) {
  const pairs = new URLSearchParams();
  for (const field of form.querySelectorAll("input, select, textarea")) {
    const isUnticked = field instanceof HTMLInputElement && field.type === "checkbox" && !field.checked;
    const name = field.getAttribute("name");
    if (name && "value" in field && !isUnticked) pairs.append(name, String(field.value));
  }
  return pairs;
}

/**
 * Gives a function that asks for `work` to be done in a moment. Only one run is ever under way, and a
 * request that comes during it is met by another, so the last word typed is always worked on.
 * @param {() => Promise<void>} work
 * @param {number} wait
 */
export function soon(work, wait) {
  let [last, isAsked] = [Promise.resolve(), false];
  return () => {
    if (isAsked) return;
    isAsked = true;
    setTimeout(() => {
      last = last.then(() => {
        isAsked = false;
        return work();
      });
    }, wait);
  };
}

/** @type {number | undefined} */
let fading;

/** @param {string} text */
export function say(text) {
  const toast = one(document, "#said", HTMLElement);
  toast.textContent = text;
  clearTimeout(fading);
  fading = window.setTimeout(() => (toast.textContent = ""), 5000);
}
