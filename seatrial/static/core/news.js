// Says what a refresh has brought that a person must not miss: an element with an ID and
// data-news="what to say". It may well be out of sight.
//
// Buttons with data-after-news rest for a moment. If the element has data-news-confirm="a button's
// label", they rest until the person presses that button.
import { make } from "./elements.js";
import { notify } from "./forms.js";

const MAX_LINES = 3;
// Long enough that a click which was already on its way does nothing.
const READING_MS = 2000;
let timer;

const confirmButton = () => document.querySelector(".news .confirm");

export function announce(elements) {
  if (elements.length) {
    const [lines, button] = (document.querySelector(".news") ?? open()).children;
    for (const { dataset: { news, newsConfirm } } of elements) {
      lines.append(make("p", "", news));
      if (newsConfirm) Object.assign(button, { className: "small confirm", textContent: newsConfirm });
    }
    while (lines.childElementCount > MAX_LINES) lines.firstChild.remove();
    clearTimeout(timer);
    timer = setTimeout(() => { timer = null; holdAnswers(); }, READING_MS);
  }
  holdAnswers();
}

function open() {
  const notice = make("div", "notice warn between news");
  const dismiss = make("button", "small", "Dismiss");
  dismiss.onclick = () => { notice.remove(); holdAnswers(); };
  notice.append(make("div", "tight"), dismiss);
  notify(notice);
  return notice;
}

// Not `disabled`, which would take the focus away.
function holdAnswers() {
  for (const button of document.querySelectorAll("[data-after-news]")) {
    button.ariaDisabled = timer || confirmButton() ? "true" : null;
  }
}

addEventListener("submit", (event) => {
  if (!event.submitter?.ariaDisabled) return;
  event.preventDefault();
  confirmButton()?.focus();
}, true);
