// Says what a refresh has brought that a person must not miss: an element with an ID and
// data-news="what to say". It may well be out of sight.
import { make } from "./elements.js";
import { notify } from "./forms.js";

const MAX_LINES = 3;
// Long enough that a click which was already on its way does nothing.
const READING_MS = 2000;
let timer;

export function announce(news) {
  if (news.length) {
    const lines = (document.querySelector(".news") ?? open()).firstChild;
    lines.append(...news.map((text) => make("p", "", text)));
    while (lines.childElementCount > MAX_LINES) lines.firstChild.remove();
    clearTimeout(timer);
    timer = setTimeout(() => { timer = null; holdAnswers(); }, READING_MS);
  }
  holdAnswers();
}

function open() {
  const notice = make("div", "notice warn between news");
  const dismiss = make("button", "small", "Dismiss");
  dismiss.onclick = () => notice.remove();
  notice.append(make("div", "tight"), dismiss);
  notify(notice);
  return notice;
}

// Not `disabled`, which would take the focus away.
function holdAnswers() {
  for (const button of document.querySelectorAll("[data-after-news]")) {
    button.ariaDisabled = timer ? "true" : null;
  }
}

addEventListener("submit", (event) => event.submitter?.ariaDisabled && event.preventDefault(), true);
