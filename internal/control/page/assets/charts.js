// The charts of throughput and watermarks.
import uPlot from "./third_party/uplot-1.6.32/uPlot.esm.js";
import { byId, html, render } from "./dom.js";
import { clock, compact, lag, moment, rate } from "./format.js";
import { samples } from "./history.js";

const height = 170;
const leastSpan = 30_000;
const day = 86_400_000;
const timeSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600].map((s) => s * 1000)
  .concat([0.5, 1, 2, 7, 30, 90, 365, 3650, 36_500].map((days) => days * day));

// A canvas knows no style sheet, so colours are read from an element that does.
function colour(name) {
  const { style } = byId("palette");
  style.color = `var(--${name})`;
  return getComputedStyle(byId("palette")).color;
}
document.body.append(html("i", { id: "palette", hidden: "" }));

// Each line has its own dashes too, so that colour is not all that tells them apart.
const strokes = [{ name: "accent" }, { name: "violet", dash: [6, 4] }, { name: "busy", dash: [2, 3] }];

class Chart {
  constructor(element, lines, format, axis, range) {
    Object.assign(this, { element, format, lines, legend: html("ul", { class: "legend" }) });
    const common = {
      stroke: () => colour("muted"), font: `11px ${getComputedStyle(document.body).fontFamily}`,
      grid: { stroke: () => colour("line"), width: 1 }, ticks: { show: false },
    };
    this.plot = new uPlot({
      width: 0, height, legend: { show: false }, padding: [8, 28, 0, (_, side, hasAxis) => (hasAxis[side] ? 0 : 40)],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: { x: { time: false, range: (_, min, max) => [Math.min(min, max - leastSpan), max] }, y: { range } },
      axes: [
        { ...common, grid: { show: false }, size: 28, space: 90, incrs: timeSteps, values: (_, ticks) => ticks.map(clock) },
        { ...common, size: 76, space: 32, ...axis },
      ],
      series: [{}, ...lines.map(({ name, dash }) =>
        ({ stroke: () => colour(name), width: 2, dash: dash?.map((d) => d * devicePixelRatio), points: { show: false } }))],
      hooks: { setCursor: [() => this.#describe()] },
    }, [[], ...lines.map(() => [])], element);
    element.append(this.legend);
    addEventListener("themechange", () => this.plot.redraw(false));
  }

  // show takes, for each line, a label and a function of a sample.
  show(...series) {
    this.labels = series.map(([label]) => label);
    this.plot.setSize({ width: this.element.clientWidth, height });
    const lines = series.map(([, of]) => samples.map((s) => of(s) ?? null));
    // A line that lies on another would only muddy it.
    lines.forEach((line, i) => {
      this.plot.series[i + 1].show = !lines.slice(0, i).some((other) => other.every((value, at) => value === line[at]));
    });
    this.plot.setData([samples.map((s) => s.time), ...lines]);
    this.#describe();
  }

  // The legend has the figures under the pointer, or else the latest.
  #describe() {
    const { data, cursor } = this.plot;
    render(this.legend, this.labels?.map((label, i) => {
      const value = data[i + 1].at(cursor.idx ?? -1);
      return html("li", {}, html("i", { class: `stroke ${this.lines[i].name}` }), html("span", {}, label), html("b", {}, value == null ? "–" : this.format(value)));
    }));
  }
}

let throughput, watermarks;

export function showCharts(reading, operator) {
  throughput ??= new Chart(byId("throughput"), strokes, rate,
    { values: (_, ticks) => ticks.map(compact) }, (_, min, max) => [0, (max || 1) * 1.15]);
  watermarks ??= new Chart(byId("watermarks"), [strokes[0], strokes[2]], moment,
    { incrs: timeSteps, values: (_, ticks, axis, space, step) => ticks.map((t) => (step < day ? clock(t) : moment(t).slice(0, 10))) },
    (_, min, max) => (min === null ? [null, null] : [min - 1000, max + 1000]));

  throughput.show(["sources", (s) => s.read], ["sinks", (s) => s.written], [operator, (s) => s.operators.get(operator)?.rate]);
  watermarks.show(["lowest", (s) => s.lowest], [operator, (s) => s.operators.get(operator)?.watermark]);
  const lowest = samples.at(-1).lowest;
  render(byId("lag"), lowest === null ? "no operator has one" : lag(reading.now - lowest));
}
