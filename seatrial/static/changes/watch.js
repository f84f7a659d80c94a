// The charts and the log of the node that a page has in focus. Both replay from the start of
// their streams, so a reload shows all that there was, once.
import { Chart } from "./chart.js";
import { follow } from "../core/streams.js";

const MAX_LOG_LINES = 5000;
let panel, charts, logCard, log;
let watched, bands, stops = [], byMetric = new Map();

function takeSamples(entries) {
  for (const { kind, data } of entries) {
    if (kind === "removed") {
      const textContent = "The live charts were removed because of their age.";
      charts.append(Object.assign(document.createElement("p"), { className: "muted", textContent }));
    }
    if (kind !== "samples") continue;
    if (!byMetric.has(data.metric)) byMetric.set(data.metric, new Chart(charts, data, bands[data.metric]));
    byMetric.get(data.metric).add(data);
  }
  for (const chart of byMetric.values()) chart.draw();
}

function takeLog(entries) {
  const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 24;
  for (const { kind, at, data } of entries) {
    for (const text of data.lines) {
      const [line, time] = ["div", "time"].map((tag) => document.createElement(tag));
      time.textContent = new Date(at).toLocaleTimeString("en-GB", { timeZone: log.dataset.zone });
      line.dataset.kind = kind;
      line.append(time, text);
      log.append(line);
    }
  }
  while (log.childElementCount > MAX_LOG_LINES) log.firstChild.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function refocus() {
  const { samples, log: logKey, bands: pinned } = document.querySelector("[data-samples]")?.dataset ?? {};
  const now = `${samples} ${logKey}`;
  if (now === watched && panel === document.getElementById("watch")) return;
  [watched, bands] = [now, JSON.parse(pinned || "{}")];
  for (const stop of stops) stop();
  for (const chart of byMetric.values()) chart.remove();
  [stops, byMetric] = [[], new Map()];
  // A refresh brings these when a change is approved, and takes them away if it is edited.
  [panel, charts, logCard, log] = ["watch", "charts", "log-card", "log"].map((id) =>
    document.getElementById(id),
  );
  if (!panel) return;
  charts.replaceChildren();
  log.replaceChildren();
  [panel.hidden, logCard.hidden] = [!samples, !logKey];
  if (samples) stops.push(follow(samples, 0, takeSamples));
  if (logKey) stops.push(follow(logKey, 0, takeLog));
}

document.addEventListener("refreshed", refocus);
refocus();
