// Keeps a page equal to a reload of it, by fetching all of it again and morphing it into place.
//
// A page asks for this on its <main>: data-live="SECONDS" is the longest time between refreshes,
// and data-follow="key:cursor ..." names the streams that bring one at once. Scripts hear of each
// by the event "refreshed". data-nodes="NUMBER" spaces out the refreshes of a page of many nodes.
import { isInterrupting } from "./forms.js";
import { identify, morph } from "./morph.js";
import { announce } from "./news.js";
import { follow, reportConnection } from "./streams.js";

const SHORTEST_GAP_MS = 500;
// About ten times what a node costs the server, which every viewer shares with the workers.
const GAP_PER_NODE_MS = 4;
const RETRY_MS = 3000;
const MESSAGE_MS = 10_000;
const main = document.querySelector("main");
const followed = new Map(); // a stream's key to the function that stops following it
let stale = false, busy = false, timer;

function markStale() {
  stale = true;
  refreshIfStale();
}

async function refreshIfStale() {
  if (!stale || busy || document.hidden) return;
  [stale, busy] = [false, true];
  const began = performance.now();
  let gap = RETRY_MS;
  try {
    if (await refresh()) gap = gapAfter(performance.now() - began);
    else stale = true;
  } finally {
    setTimeout(() => { busy = false; refreshIfStale(); }, gap);
  }
}

// A page that is slow to make is asked for less often, so that it cannot crowd out the work.
const gapAfter = (took) => Math.max(SHORTEST_GAP_MS, took, GAP_PER_NODE_MS * (main.dataset.nodes ?? 0));

/** Returns whether the page is now up to date. */
async function refresh() {
  const { status, html } = await fetchPage();
  const works = status < 500 && status !== 429;
  reportConnection(refresh, works);
  if (!works || isInterrupting()) return false;
  if (status !== 200) {
    // The person was signed out, or may no longer see it. `busy` stays set until the page is gone.
    location.reload();
    return new Promise(() => {});
  }
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const news = [...fresh.querySelectorAll("[data-news]")].filter(({ id }) => !document.getElementById(id));
  document.dispatchEvent(new CustomEvent("fetched", { detail: fresh }));
  document.title = fresh.title;
  // Scripts measure the page before they have laid it out again. Were it shorter, it would scroll.
  document.body.style.minHeight = `${document.body.offsetHeight}px`;
  morph(main, fresh.querySelector("main"));
  announce(news);
  // What was said of the last click goes stale as the page moves on.
  if (performance.now() > MESSAGE_MS && followed.size) {
    document.querySelector("#messages .notice.good")?.remove();
  }
  awaitChanges();
  document.dispatchEvent(new Event("refreshed"));
  document.body.style.minHeight = "";
  return true;
}

async function fetchPage() {
  try {
    const answer = await fetch(location.href, { headers: { "Live-Refresh": "true" }, redirect: "manual" });
    return { status: answer.status, html: await answer.text() };
  } catch {
    return { status: 503 };
  }
}

function awaitChanges() {
  const { live, follow: positions = "" } = main.dataset;
  const wanted = new Map(positions.split(" ").filter(Boolean).map((each) => each.split(":")));
  for (const [key, stop] of followed) {
    if (!wanted.has(key)) {
      stop();
      followed.delete(key);
    }
  }
  for (const [key, cursor] of wanted) {
    if (!followed.has(key)) followed.set(key, follow(key, Number(cursor), markStale));
  }
  // Some things change with no word from a stream: the time, a role, another change.
  clearTimeout(timer);
  if (live) timer = setTimeout(markStale, Number(live) * 1000);
  reportConnection(refresh, true);
}

identify(main);
awaitChanges();
document.addEventListener("visibilitychange", refreshIfStale);
// A dialog was left as it stood while it was open.
main.addEventListener("close", markStale, true);
