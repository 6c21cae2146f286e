// What every page has: local times, parts that keep themselves up to date, and asking before an action.

import { editor } from "./editor.js";
import { SCRIPT, all, call, cause, one, say, soon, values } from "./forms.js";
import { preview } from "./preview.js";

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const STYLES = {
  day: { dateStyle: "medium" },
  minute: { dateStyle: "medium", timeStyle: "short" },
  second: { dateStyle: "medium", timeStyle: "medium" },
};
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const LANGUAGE = navigator.language.startsWith("en") ? navigator.language : "en-GB";
const POLL = 1000;

/** @param {Date} time @param {string} style */
function written(time, style) {
  const ahead = (time.getTime() - Date.now()) / 1000;
  if (style !== "relative" || Math.abs(ahead) > 7 * 86400) return time.toLocaleString(LANGUAGE, STYLES[style] ?? STYLES.minute);
  const [unit, size] = UNITS.find(([, seconds]) => Math.abs(ahead) >= seconds) ?? ["second", 1];
  return new Intl.RelativeTimeFormat(LANGUAGE, { numeric: "auto" }).format(Math.round(ahead / size), unit);
}

/** @param {ParentNode} parent */
function localise(parent) {
  for (const time of all(parent, "time", HTMLTimeElement)) {
    time.title = new Date(time.dateTime).toLocaleString(LANGUAGE, { dateStyle: "full", timeStyle: "long" });
    time.textContent = written(new Date(time.dateTime), time.dataset.style ?? "");
  }
}

/** Fetches this page again for as long as it says so, and swaps in those of its live parts that have changed. */
async function poll() {
  const shown = new Map(all(document, "[data-live]", HTMLElement).map((part) => [part.dataset.live, part.innerHTML]));
  let isPressed = false;
  addEventListener("pointerdown", () => (isPressed = true));
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (isPressed = false));
  for (let [isLive, wait] = [true, POLL / 4]; isLive; wait = POLL) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (document.hidden) continue;
    const response = await fetch(location.href, { headers: SCRIPT }).catch(() => null);
    if (response && response.status >= 400 && response.status < 500) return;
    const html = response?.ok && (await response.text().catch(() => ""));
    // A button must not be swapped away between a press and its answer.
    if (!html || isPressed || document.querySelector("dialog[open], [aria-busy=true]")) continue;
    const page = new DOMParser().parseFromString(html, "text/html");
    isLive = page.querySelector("main[data-poll]") !== null;
    for (const fresh of all(page, "[data-live]", HTMLElement)) {
      const part = document.querySelector(`[data-live="${fresh.dataset.live}"]`);
      if (!part || shown.get(fresh.dataset.live) === fresh.innerHTML) continue;
      shown.set(fresh.dataset.live, fresh.innerHTML);
      const focused = all(part, "a, button", HTMLElement).findIndex((control) => control === document.activeElement);
      part.replaceChildren(...fresh.childNodes);
      all(part, "a, button", HTMLElement)[focused]?.focus({ preventScroll: true });
      localise(part);
    }
  }
}

/** @param {string} question @param {string} yes @returns {Promise<boolean>} */
function ask(question, yes) {
  const dialog = one(document, "#question", HTMLDialogElement);
  one(dialog, "p", HTMLElement).textContent = question;
  one(dialog, ".primary", HTMLElement).textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || event.defaultPrevented) return;
  // A second click must not send a second message.
  if (form.ariaBusy === "true") return event.preventDefault();
  form.ariaBusy = "true";
  if (!form.dataset.ask) return;
  event.preventDefault();
  if (await ask(form.dataset.ask, event.submitter?.textContent ?? "Yes")) form.submit();
  else form.ariaBusy = null;
}

/** @param {HTMLElement} button */
async function copy(button) {
  const text = one(button.parentElement ?? document, "pre", HTMLElement);
  getSelection()?.selectAllChildren(text);
  // On plain http there is no clipboard to write to.
  const copied = await navigator.clipboard?.writeText(text.textContent ?? "").then(() => true, () => false);
  say(copied ? "Copied." : "It is selected. Press Ctrl+C to copy it.");
}

/** @param {HTMLElement} output */
function count(output) {
  const form = one(document, output.dataset.form ?? "", HTMLFormElement);
  async function recount() {
    const answer = await call(output.dataset.count ?? "", values(form)).catch((error) => ({ count: "–", text: cause(error) }));
    one(output, "strong", HTMLElement).textContent = answer.count;
    one(output, "span", HTMLElement).textContent = answer.text;
  }
  const recountSoon = soon(recount, 200);
  form.addEventListener("input", recountSoon);
  recountSoon();
}

/** @param {HTMLElement} zone */
function upload(zone) {
  const [input, progress] = [one(zone, "input", HTMLInputElement), one(zone, "progress", HTMLProgressElement)];
  /** @param {File | undefined} file */
  function send(file) {
    if (!file) return;
    // Unlike fetch, this tells how far an upload has come.
    const request = new XMLHttpRequest();
    request.open("POST", zone.dataset.upload ?? "");
    for (const [name, value] of Object.entries(SCRIPT)) request.setRequestHeader(name, value);
    [request.responseType, progress.hidden] = ["json", false];
    request.upload.addEventListener("progress", (event) => (progress.value = event.loaded / (event.total || 1)));
    request.addEventListener("loadend", () => {
      if (request.status === 200) {
        if (request.response.said) sessionStorage.setItem("said", request.response.said);
        return location.assign(request.response.url ?? location.href);
      }
      one(zone, ".fault", HTMLElement).textContent = `The file was not taken: ${request.response?.detail ?? "the upload was cut off"}.`;
      [progress.hidden, input.value] = [true, ""];
    });
    request.send(file);
  }
  input.addEventListener("change", () => send(input.files?.[0]));
  for (const name of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(name, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", name === "dragover");
      if (name === "drop" && event instanceof DragEvent) send(event.dataTransfer?.files[0]);
    });
  }
}

/** Warns before a changed form is left unsent. @param {HTMLElement} section */
function guard(section) {
  let isChanged = section.querySelector("[aria-invalid]") !== null;
  section.addEventListener("input", () => (isChanged = true));
  section.addEventListener("submit", () => (isChanged = false));
  addEventListener("beforeunload", (event) => isChanged && event.preventDefault());
}

// After a refusal the address bar has the form's target, and reloading would send the form again.
history.replaceState(null, "", (document.body.dataset.url ?? "") + location.hash);
say(sessionStorage.getItem("said") ?? one(document, "#said", HTMLElement).textContent ?? "");
sessionStorage.removeItem("said");
if (document.querySelector("main[data-poll]")) void poll();
localise(document);

addEventListener("submit", submit);
addEventListener("pageshow", () => all(document, "form", HTMLFormElement).forEach((form) => (form.ariaBusy = null)));
addEventListener("click", ({ target }) => target instanceof HTMLElement && target.matches("[data-copy]") && copy(target));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
addEventListener("pointerover", ({ target }) => {
  const step = target instanceof Element ? target.closest(".chart g") : null;
  for (const output of all(document, ".chart output", HTMLElement)) {
    const isHere = step instanceof SVGElement && output.closest(".chart")?.contains(step);
    output.textContent = isHere ? `${step.dataset.value} from ${written(new Date(step.dataset.at ?? ""), "minute")}` : "";
  }
});

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
for (const hidden of all(document, "[name=_zone]", HTMLInputElement)) hidden.value = zone;
for (const select of all(document, "[name=time_zone]", HTMLSelectElement)) {
  if (!document.querySelector("main > [role=alert]") && [...select.options].some(({ value }) => value === zone)) select.value = zone;
}
for (const invalid of document.querySelectorAll("details [aria-invalid]")) invalid.closest("details")?.setAttribute("open", "");
all(document, "[aria-invalid]", HTMLElement)[0]?.focus();
// An audience that was ticked and not saved would be sent to as it was before.
for (const form of all(document, "form.at-once", HTMLFormElement)) form.addEventListener("change", () => form.requestSubmit());
document.querySelector(".tabs [aria-current=page]")?.scrollIntoView({ block: "nearest", inline: "nearest" });

all(document, "[data-save]", HTMLElement).forEach(editor);
all(document, "[data-preview]", HTMLElement).forEach(preview);
all(document, "[data-count]", HTMLElement).forEach(count);
all(document, "[data-upload]", HTMLElement).forEach(upload);
all(document, "[data-guard]", HTMLElement).forEach(guard);
