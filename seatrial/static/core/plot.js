// What every chart shares: a uPlot that follows the width of its area and the page's theme.

const systemTheme = matchMedia("(prefers-color-scheme: dark)");

export class Plot {
  #removal = new AbortController();
  #resizing = new ResizeObserver(() => {
    const { plot, size } = this;
    if (plot && (plot.width !== size.width || plot.height !== size.height)) plot.setSize(size);
  });

  constructor(area, height) {
    Object.assign(this, { area, height });
    area.classList.add("chart");
    this.#resizing.observe(area);
    const [repaint, { signal }] = [() => this.plot?.redraw(), this.#removal];
    document.addEventListener("themechange", repaint, { signal });
    systemTheme.addEventListener("change", repaint, { signal });
  }

  get size() {
    return { width: this.area.clientWidth, height: this.height };
  }

  get axis() {
    return {
      stroke: () => this.colour("muted"),
      font: "11px Inter, sans-serif",
      grid: { stroke: () => this.colour("line"), width: 1 },
      ticks: { show: false },
    };
  }

  // One of theme.css's, faded to `strength`. A canvas cannot read light-dark(), so the area does.
  colour(name, strength = "100%") {
    this.area.style.outlineColor = `color-mix(in srgb, var(--${name === "neutral" ? "muted" : name}) ${strength}, var(--surface))`;
    return getComputedStyle(this.area).outlineColor;
  }

  // With no data, the area is left empty.
  show(data) {
    this.plot?.destroy();
    this.plot = data && new uPlot({ ...this.size, ...this.options() }, data, this.area);
  }

  remove() {
    this.#resizing.disconnect();
    this.#removal.abort();
    this.show(null);
  }
}

// A custom element, so that a chart which is fetched later draws itself, and one which is removed
// lets go of its listeners. It takes its figures from `data-chart`.
export function defineChart(tag, Chart) {
  class ChartElement extends HTMLElement {
    static observedAttributes = ["data-chart"];

    attributeChangedCallback() {
      this.disconnectedCallback();
      this.connectedCallback();
    }

    // Not at once: midway through a swap the page holds old and new, and measuring it then makes
    // the browser scroll. A microtask still comes before the next paint.
    connectedCallback() {
      queueMicrotask(() => {
        if (this.isConnected) this.chart ??= new Chart(this, JSON.parse(this.dataset.chart));
      });
    }

    disconnectedCallback() {
      this.chart?.remove();
      this.chart = null;
    }
  }
  customElements.define(tag, ChartElement);
}
