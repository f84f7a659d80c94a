// What every form gets: it is sent once, its text is never cut, and no refresh interrupts it.
import { make } from "./elements.js";
import { countSeconds } from "./stopwatch.js";

const SENDING_MS = 15_000; // after that, the person may have stopped the request
const PRESSING_MS = 5000; // a release outside the page may go unseen
let sendingUntil = 0, pressingUntil = 0, stopCounting;

// The server carries a repeat out only once, but it cannot show a new token's secret again.
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (performance.now() < sendingUntil) return event.preventDefault();
  sendingUntil = performance.now() + SENDING_MS;
  // For a form whose answer may take minutes.
  const status = event.target.querySelector("[data-while-sending]");
  stopCounting?.();
  stopCounting = status && countSeconds(status, status.dataset.whileSending);
});
addEventListener("pageshow", () => {
  sendingUntil = 0;
  stopCounting?.();
});

// A browser cuts what is pasted past `maxlength`, and says nothing.
function liftLimits(page) {
  for (const field of page.querySelectorAll("[maxlength]")) {
    field.dataset.limit = field.maxLength;
    field.removeAttribute("maxlength");
  }
}

export function checkLimit(field) {
  const length = [...field.value.trim()].length, limit = Number(field.dataset.limit);
  const problem = length > limit
    ? `This has ${length.toLocaleString("en")} characters, and may have ${limit.toLocaleString("en")}.`
    : "";
  field.setCustomValidity(problem);
  if (field.nextElementSibling?.matches(".too-long")) field.nextElementSibling.remove();
  if (problem) field.after(make("small", "too-long", problem));
}

addEventListener("input", ({ target }) => target.dataset.limit && checkLimit(target));

// A click is lost if its button is replaced or moved between the press and the release.
addEventListener("pointerdown", () => (pressingUntil = performance.now() + PRESSING_MS));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressingUntil = 0));

/** Whether a refresh now would spoil a click, or show the page between a form and its answer. */
export const isInterrupting = () => performance.now() < Math.max(sendingUntil, pressingUntil);

// The server knows a repeat by its token, so a button that a refresh brings keeps the page's.
const tokensIn = (page) => page.querySelectorAll('[name="csrfmiddlewaretoken"]');
const token = tokensIn(document)[0]?.value;
function adopt(page) {
  for (const each of tokensIn(page)) each.value = token;
  liftLimits(page);
}
addEventListener("htmx:afterSwap", () => adopt(document));
document.addEventListener("fetched", ({ detail }) => adopt(detail));
document.addEventListener("refreshed", () => document.querySelectorAll("[data-limit]").forEach(checkLimit));

/** Puts a notice above the page's content. */
export function notify(notice) {
  notice.role = "alert";
  document.getElementById("messages")?.prepend(notice);
}

liftLimits(document);
