// The issue editor: its toolbar, images, and saving.
//
// What is typed goes to the browser's storage at once and to the server within a second. It leaves the
// storage only when the server has it, so neither a closed tab nor a lost connection loses a word.

import { Refused, all, call, cause, one, say, soon, values } from "./forms.js";

const FIELDS = ["subject:verbatim", "preheader:verbatim", "is_html:bool", "source:verbatim"];

/**
 * What goes before and after the selection, in Markdown and in HTML.
 * @type {Record<string, [string, string, string, string]>}
 */
const TOOLS = {
  heading: ["## ", "", "<h2>", "</h2>"],
  bold: ["**", "**", "<strong>", "</strong>"],
  italic: ["*", "*", "<em>", "</em>"],
  link: ["[", "](https://)", '<a href="https://">', "</a>"],
  list: ["- ", "", "<ul>\n<li>", "</li>\n</ul>"],
  quote: ["> ", "", "<blockquote>", "</blockquote>"],
  button: ['<a class="button" href="https://">', "</a>", '<a class="button" href="https://">', "</a>"],
};
/** @type {Record<string, string>} */
const KEYS = { b: "bold", i: "italic", k: "link" };

/** @param {HTMLFormElement} form @param {string} name */
function field(form, name) {
  return /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
}

/** @param {HTMLFormElement} form @param {string} url */
function autosave(form, url) {
  const [revision, conflict] = [field(form, "revision:number"), one(form, "#conflict", HTMLElement)];
  const typed = () => JSON.stringify(FIELDS.map((name) => field(form, name).value));
  const status = (/** @type {string} */ text) => (one(document, "#saving", HTMLElement).textContent = text);
  // What the server sent, and not what is there: typing may have begun before this script did.
  const stored = FIELDS.map((name) => field(form, name).defaultValue ?? one(form, "option[selected]", HTMLOptionElement).value);
  let [saved, saving] = [JSON.stringify(stored), Promise.resolve()];

  function keep() {
    try {
      if (typed() === saved) localStorage.removeItem(url);
      else localStorage.setItem(url, JSON.stringify({ revision: revision.value, typed: typed() }));
    } catch {
      // Storage is full or switched off. The warning on leaving still stands.
    }
  }

  async function send() {
    const sent = typed();
    if (sent === saved || !conflict.hidden) return;
    try {
      const answer = await call(url, values(form));
      [revision.value, saved] = [answer.revision, sent];
      keep();
      if (typed() === saved) status(answer.fault ? "Saved, with a fault to mend" : "Saved");
    } catch (error) {
      status(`Not saved: ${cause(error)}`);
      if (error instanceof Refused && error.status === 409) {
        one(conflict, "p", HTMLElement).textContent = `Your changes are not saved, because ${cause(error)}.`;
        conflict.hidden = false;
        status("Not saved");
      } else {
        setTimeout(saveSoon, 4000);
      }
    }
  }

  const save = () => (saving = saving.then(send));
  const saveSoon = soon(save, 700);
  function forget() {
    saved = typed();
    keep();
  }

  form.addEventListener("input", () => {
    keep();
    if (conflict.hidden) status(typed() === saved ? "Saved" : "Saving…");
    saveSoon();
  });
  // The form itself makes a copy, which only its own button should ask for, and not the Enter key.
  form.addEventListener("submit", (event) => (conflict.hidden ? event.preventDefault() : forget()));
  one(conflict, "[data-discard]", HTMLElement).addEventListener("click", () => {
    forget();
    location.reload();
  });
  addEventListener("beforeunload", (event) => typed() !== saved && event.preventDefault());
  addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key !== "s") return;
    event.preventDefault();
    void save();
  });
  const review = one(document, "[data-after-saving]", HTMLAnchorElement);
  review.addEventListener("click", async (event) => {
    event.preventDefault();
    await save();
    if (typed() === saved) location.assign(review.href);
  });

  const unsaved = JSON.parse(localStorage.getItem(url) ?? "null");
  if (unsaved && unsaved.typed !== saved) {
    // With its own revision, so that it meets a conflict if someone else has written since.
    revision.value = unsaved.revision;
    FIELDS.forEach((name, at) => (field(form, name).value = JSON.parse(unsaved.typed)[at]));
    say("What you last typed had not been saved, and is back.");
  }
  if (typed() !== saved) form.dispatchEvent(new Event("input"));
}

/** @param {HTMLFormElement} form */
function toolbar(form) {
  const [source, file] = [one(form, "textarea", HTMLTextAreaElement), one(form, "[type=file]", HTMLInputElement)];
  const isHtml = () => field(form, "is_html:bool").value === "true";

  /** @param {string} text */
  function insert(text) {
    source.focus();
    // The only way to change a text area that its own undo knows of.
    document.execCommand("insertText", false, text);
  }

  /** @param {string} name */
  function apply(name) {
    const tool = TOOLS[name];
    if (!tool) return file.click();
    const [before, after] = isHtml() ? [tool[2], tool[3]] : tool;
    const isForLines = after === "";
    if (isForLines) source.selectionStart = source.value.slice(0, source.selectionStart).lastIndexOf("\n") + 1;
    const [start, chosen] = [source.selectionStart, source.value.slice(source.selectionStart, source.selectionEnd)];
    insert(isForLines ? chosen.replace(/^/gm, before) : before + chosen + after);
    if (isForLines) return;
    // With words chosen for a link, its address is what is left to type.
    const address = chosen && (before + after).includes("https://");
    const at = address ? source.value.indexOf("https://", start + (isHtml() || name === "button" ? 0 : chosen.length)) : start + before.length;
    source.setSelectionRange(at, at + (address ? "https://" : chosen).length);
  }

  /** @param {File} image */
  async function upload(image) {
    say("Uploading the image…");
    try {
      const [{ url }, words] = [await call("/admin/images", image), image.name.replace(/\.\w+$|[^\p{L}\p{N}]+/gu, " ").trim()];
      insert(isHtml() ? `<img src="${url}" alt="${words}">` : `![${words}](${url})`);
      say("The image is in.");
    } catch (error) {
      say(`The image was not taken: ${cause(error).replace("body: ", "it ")}.`);
    }
  }

  /** @param {Event} event @param {DataTransfer | null} carried */
  function take(event, carried) {
    const image = carried?.files[0];
    if (!image) return;
    event.preventDefault();
    void upload(image);
  }

  for (const button of all(form, "[data-tool]", HTMLElement)) {
    button.addEventListener("click", () => apply(button.dataset.tool ?? ""));
  }
  source.addEventListener("keydown", (event) => {
    const name = KEYS[event.key];
    if (!name || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    apply(name);
  });
  source.addEventListener("paste", (event) => take(event, event.clipboardData));
  source.addEventListener("drop", (event) => take(event, event.dataTransfer));
  file.addEventListener("change", async () => {
    if (file.files?.[0]) await upload(file.files[0]);
    file.value = "";
  });
  const merge = one(form, "[data-merge]", HTMLSelectElement);
  merge.addEventListener("change", () => {
    insert(merge.value === "first_name" ? '{{ first_name | default("there") }}' : `{{ ${merge.value} }}`);
    merge.value = "";
  });
}

/** @param {HTMLElement} section */
export function editor(section) {
  const form = one(section, "form", HTMLFormElement);
  toolbar(form);
  autosave(form, section.dataset.save ?? "");
}
