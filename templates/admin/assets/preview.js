// Shows a mail in a sandboxed frame. Its HTML is only ever parsed in there, where no script runs.

import { all, call, cause, one, soon, values } from "./forms.js";

/** A desktop's mail is laid out at least this wide, and scaled down to fit. */
const DESKTOP = 660;

/** @param {HTMLIFrameElement} frame */
async function loaded(frame) {
  if (frame.contentDocument?.URL === "about:blank" || frame.contentDocument?.readyState !== "complete") {
    await new Promise((resolve) => frame.addEventListener("load", resolve, { once: true }));
  }
  // Taken now, before a mail's elements can hide it behind their names.
  return frame.contentDocument?.documentElement;
}

/** @param {HTMLElement} section */
export function preview(section) {
  const [frame, text] = [one(section, "iframe", HTMLIFrameElement), one(section, "[data-text]", HTMLElement)];
  const [buttons, fault] = [all(section, "[data-view]", HTMLButtonElement), one(section, "[data-fault]", HTMLElement)];
  const form = section.dataset.form ? one(document, section.dataset.form, HTMLFormElement) : null;
  const [root, stage] = [loaded(frame), one(section, ".stage", HTMLElement)];

  /** @param {string | undefined} view */
  function show(view) {
    for (const button of buttons) button.ariaPressed = String(button.dataset.view === view);
    [frame.hidden, text.hidden] = [view === "text", view !== "text"];
    stage.classList.toggle("phone", view === "phone");
  }

  async function render() {
    const mail = await call(section.dataset.preview ?? "", form ? values(form) : undefined).catch((error) => ({
      fault: `No preview: ${cause(error)}.`,
    }));
    fault.textContent = mail.fault ?? "";
    if (mail.fault) return;
    one(section, "[data-subject]", HTMLElement).textContent = mail.subject || "No subject";
    text.textContent = mail.text ?? "This mail has no plain text.";
    const page = await root;
    if (page) page.innerHTML = `<base target="_blank">${mail.html}`;
    if (!mail.html && !form) show("text");
  }

  for (const button of buttons) button.addEventListener("click", () => show(button.dataset.view));
  new ResizeObserver(() => stage.style.setProperty("--fit", String(Math.min(1, stage.clientWidth / DESKTOP)))).observe(stage);
  if (stage.clientWidth < 400) show("phone");
  form?.addEventListener("input", soon(render, 250));
  void render();
}
