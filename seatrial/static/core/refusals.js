// An action that is refused leads back to its page, with a message. This puts its form back as it
// was sent, opens its dialog again, and moves the message to the field that it is about.
import "./drafts.js"; // first, since it looks for the message where the server put it
import { make } from "./elements.js";

const SENT = "sent form";
const NOT_TYPED = ["hidden", "password", "file", "submit", "button"];
const controlsOf = (form) => [...form.elements].filter((each) => each.name && !NOT_TYPED.includes(each.type));
const keyOf = (form) => [form.getAttribute("action"), form.closest("dialog")?.id].join(" ");
const isTicked = (control) => ["checkbox", "radio"].includes(control.type);

addEventListener("submit", ({ target: form }) => {
  if (form.method !== "post" || !form.getAttribute("action")) return;
  const values = controlsOf(form).filter((each) => each.checked || !isTicked(each)).map((each) => [each.name, each.value]);
  sessionStorage.setItem(SENT, JSON.stringify({ key: keyOf(form), values }));
});

function refill(form, values) {
  const sent = new URLSearchParams(values);
  for (const control of controlsOf(form)) {
    if (isTicked(control)) control.checked = sent.getAll(control.name).includes(control.value);
    else if (sent.has(control.name)) control.value = sent.get(control.name);
  }
}

function showBeside(control, text) {
  const error = make("small", "error", text);
  error.id = "refusal";
  error.role = "alert";
  (control.closest("label") ?? control.closest(".moment") ?? control).after(error);
  control.hidden = false;
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", error.id);
  control.focus();
  return error;
}

function putBack(message, { key, values }) {
  const form = [...document.forms].find((each) => keyOf(each) === key);
  const dialog = form?.closest("dialog");
  if (!form || (dialog && !document.querySelector(`[data-opens="${CSS.escape(dialog.id)}"]`))) return;
  refill(form, values);
  const control = controlsOf(form).find((each) => each.name === message.dataset.field);
  if (!dialog) {
    // The message stays too, since a live page's next refresh would take the copy away.
    if (control) showBeside(control, message.textContent);
    return;
  }
  dialog.showModal();
  message.remove();
  const shown = control ? showBeside(control, message.textContent) : message;
  if (!control) form.querySelector("h2").after(message);
  dialog.addEventListener("close", () => {
    shown.remove();
    control?.removeAttribute("aria-invalid");
  }, { once: true });
}

const message = document.querySelector('.notice.bad[role="status"]');
const sent = JSON.parse(sessionStorage.getItem(SENT));
sessionStorage.removeItem(SENT);
if (message && sent) putBack(message, sent);
// On a long form, the first error may be out of sight. A list of them at the top comes first.
else if (!document.querySelector(".notice.bad")) document.querySelector('form[method="post"] [aria-invalid="true"]')?.focus();
