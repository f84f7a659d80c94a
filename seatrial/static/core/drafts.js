// Keeps what is typed in a <textarea data-draft="what it is"> until the server has taken it: through
// reloads, refusals and visits to other pages. Drafts belong to one tab and one person.
import { make } from "./elements.js";
import { checkLimit, notify } from "./forms.js";

const person = document.querySelector(".me strong")?.textContent;
const stored = JSON.parse(sessionStorage.getItem("drafts")) ?? {};
const drafts = !person || stored.person === person ? (stored.drafts ?? {}) : {};
const owner = person ?? stored.person;

const save = () => sessionStorage.setItem("drafts", JSON.stringify({ person: owner, drafts }));
const fieldsIn = (element) => [...element.querySelectorAll("[data-draft]")];
const keyOf = (field) =>
  [new URL(field.form.action).pathname, field.closest("dialog")?.id, field.name].join(" ");
const unsent = new Map(); // a draft's key to the notice that shows it

function forget(key) {
  delete drafts[key];
  unsent.get(key)?.remove();
  unsent.delete(key);
  save();
}

function remember(field, sent = false) {
  if (!field.value) return forget(keyOf(field));
  drafts[keyOf(field)] = { text: field.value, label: field.dataset.draft, page: location.pathname, sent };
  save();
}

/** Returns whether the page still has a place for the draft. */
function putBack(key, { text }) {
  const field = fieldsIn(document).find((each) => keyOf(each) === key);
  const dialog = field?.closest("dialog");
  if (!field || (dialog && !document.querySelector(`[data-opens="${CSS.escape(dialog.id)}"]`))) {
    return false;
  }
  field.value ||= text;
  checkLimit(field);
  dialog?.showModal();
  if (stored.focus === key) field.focus();
  unsent.get(key)?.remove();
  unsent.delete(key);
  return true;
}

function showUnsent(key, { text, label }) {
  if (unsent.has(key)) return;
  const notice = make("div", "notice warn tight unsent");
  unsent.set(key, notice);
  const discard = make("button", "small", "Discard");
  discard.onclick = () => forget(key);
  const heading = make("div", "between");
  heading.append(make("strong", "", `Not sent, and its form is gone: ${label}`), discard);
  notice.append(heading, make("p", "prose", text));
  notify(notice);
}

addEventListener("input", ({ target }) => target.dataset.draft && remember(target));
addEventListener("submit", ({ target }) => {
  if (target.matches(".me form")) Object.keys(drafts).forEach(forget);
  for (const field of fieldsIn(target)) remember(field, true);
});
// Closing a dialog is calling it off.
addEventListener("close", ({ target }) => fieldsIn(target).map(keyOf).forEach(forget), true);
addEventListener("pagehide", () => {
  const focus = document.activeElement?.dataset.draft && keyOf(document.activeElement);
  sessionStorage.setItem("drafts", JSON.stringify({ person: owner, drafts, focus }));
});

// A form that was carried out leads on to a page with no refusal on it.
const redirected = performance.getEntriesByType("navigation")[0].redirectCount > 0;
const taken = person && redirected && !document.querySelector('.notice.bad[role="status"]');
for (const [key, draft] of Object.entries(drafts)) {
  if (draft.sent && taken) delete drafts[key];
  else if (person && (draft.sent || draft.page === location.pathname) && !putBack(key, draft)) {
    showUnsent(key, draft);
  }
  draft.sent = false;
}
delete stored.focus;
save();

// A refresh may take a draft's form away, or bring it back. It leaves dialogs alone.
document.addEventListener("refreshed", () => {
  for (const [key, draft] of Object.entries(drafts)) {
    const inDialog = key.split(" ")[1];
    if (draft.page === location.pathname && !inDialog && !putBack(key, draft)) showUnsent(key, draft);
  }
});
