// The telemetry page: fetches the values, and keeps a chart for each metric that has any.

import { lineColour, make } from "../core/elements.js";
import { MARK_COLOURS, ThrottleChart, TimeChart, swatch } from "./time-chart.js";

const REFRESH_MS = 60_000;
const HOST_COLOUR = "#5b8fa8";
const byId = (id) => document.getElementById(id);

class Page {
  readout = Object.assign(make("div", "readout"), { hidden: true });
  picked = new Set();

  constructor(setup) {
    this.setup = setup;
    document.body.append(this.readout);
    this.charts = setup.metrics.map(
      (metric) => new (metric.key === "throttle" ? ThrottleChart : TimeChart)(byId("charts"), metric, this),
    );
    for (const { card } of this.charts) card.hidden = true;
  }

  // Swedish writes dates as ISO 8601 does.
  moment(time) {
    const [at, timeZone] = [new Date(time * 1000), this.setup.zone];
    const zone = at.toLocaleString("en", { timeZone, timeZoneName: "short" }).split(" ").at(-1);
    return `${at.toLocaleString("sv", { timeZone }).slice(0, 16)} ${zone}`;
  }

  tick(time, step) {
    const [day, clock] = this.moment(time).split(" ");
    return step >= 86_400 || clock === "00:00" ? day.slice(5) : clock;
  }

  get isZoomed() {
    const scale = this.charts.find(({ plot }) => plot)?.plot.scales.x;
    return Boolean(scale) && (scale.min > this.values.times[0] || scale.max < this.values.times.at(-1));
  }

  async load() {
    try {
      const reply = await fetch(this.setup.url);
      if (!reply.ok) throw new Error(`the console answered ${reply.status}`);
      this.take(await reply.json());
    } catch (error) {
      byId("status").textContent = `The samples could not be fetched: ${error.message}.`;
    }
  }

  take(values) {
    this.values = values;
    // One node's GPUs each have a colour. Of several nodes, each node has one.
    const several = new Set(values.lines.map(({ node }) => node)).size > 1;
    const groups = [...new Set(values.lines.map((line) => (line.group = several ? line.node : line.label)))];
    for (const line of values.lines) {
      line.name = several ? `${line.node} ${line.gpu ? line.label : ""}`.trim() : line.label;
      line.colour = line.gpu || several ? lineColour(groups.indexOf(line.group)) : HOST_COLOUR;
    }
    for (const mark of values.marks) {
      [mark.from, mark.to] = [mark.at, mark.until ?? mark.at].map((moment) => Date.parse(moment) / 1000);
    }
    this.several = several;
    this.drawLegend();
    this.drawMarks();
    this.draw();
  }

  draw() {
    const { lines, step_s } = this.values;
    const shown = lines.filter((line) => !this.picked.size || this.picked.has(line.group) || !(line.gpu || this.several));
    for (const chart of this.charts) chart.draw(shown.filter((line) => chart.metric.key in line.values));
    const absent = this.setup.metrics.filter(({ key }) => !lines.some((line) => key in line.values));
    const step = step_s === 60 ? "A point is one sample" : `A point is the mean of ${step_s / 60} minutes`;
    const unreported = absent.length ? ` Not reported: ${absent.map(({ label }) => label).join(", ")}.` : "";
    byId("status").textContent = `${step}, and times are in ${this.setup.zone}.${unreported}`;
    byId("status").parentElement.hidden = !lines.length;
    byId("nothing").hidden = lines.length > 0;
  }

  drawLegend() {
    const lines = this.values.lines.filter((line) => line.gpu || this.several);
    const buttons = [...new Map(lines.map((line) => [line.group, line.colour]))].map(([group, colour]) => {
      const button = make("button", "", group);
      button.prepend(swatch(colour));
      button.ariaPressed = this.picked.has(group);
      button.addEventListener("click", () => {
        if (!this.picked.delete(group)) this.picked.add(group);
        button.ariaPressed = this.picked.has(group);
        this.draw();
      });
      return button;
    });
    byId("legend").replaceChildren(...buttons);
  }

  drawMarks() {
    const items = this.values.marks.map(({ kind, node, from, summary, cause_kind, cause_id }) => {
      const [item, what, word] = [make("li", ""), make("span", "", `${node}: ${summary}`), make("small", "", kind)];
      word.prepend(swatch(MARK_COLOURS[kind]));
      item.append(make("small", "", this.moment(from)), word, what);
      const link = cause_id && this.setup.links[cause_kind];
      if (link) item.append(Object.assign(make("a", "", "Open"), { href: link.replace("/0/", `/${cause_id}/`) }));
      return item;
    });
    byId("marks").hidden = !items.length;
    byId("marks").querySelector("footer").hidden = !this.values.marks_cut;
    byId("marks").querySelector("ul").replaceChildren(...items.reverse());
  }
}

if (byId("setup")) {
  const page = new Page(JSON.parse(byId("setup").textContent));
  await page.load();
  if (page.setup.live) setInterval(() => document.hidden || page.isZoomed || page.load(), REFRESH_MS);
}
