// The timeline of checkpoints, and the phases of the one that is selected.
import { get } from "./api.js";
import { byId, html, onChoice, option, render, svg } from "./dom.js";
import { bytes, clock, count, duration, moment, wholeMillis } from "./format.js";
import { facts, meter, muted, table } from "./parts.js";
import { most, sum } from "./totals.js";

const phases = ["delay", "alignment", "snapshot", "upload"];
const leastColumns = 30;
const mostRows = 100;
const follow = byId("follow");

let history = [];
let selected; // an id
let loaded; // the phases of the selected one, or of the one before

export function showCheckpoints({ checkpoints }, reachable) {
  ({ history } = checkpoints);
  render(byId("checkpoint-counts"), `${count(checkpoints.completed)} complete, ${count(checkpoints.failed)} failed`);
  if (follow.checked) selected = history.at(-1)?.id;
  draw();
  // The latest is loaded again, since its commit ends after it does.
  if (reachable && (selected !== loaded?.id || selected === history.at(-1)?.id)) load();
}

async function load() {
  const id = selected;
  if (!history.some((c) => c.id === id)) return;
  const answer = await get(`checkpoints/${id}`).catch((error) => ({ id, unknown: error.message }));
  if (id !== selected || answer.unknown && loaded?.id === id) return;
  loaded = answer;
  draw();
}

function draw() {
  if (history.length === 0) {
    render(byId("timeline"), muted("None has ended yet."));
    render(byId("phases"));
    return;
  }
  const longest = most(history, (c) => c.duration_ms);
  render(byId("timeline"),
    html("div", { class: "axis" }, html("span", {}, `Duration; the longest took ${wholeMillis(longest)}`)),
    columns(longest),
    html("div", { class: "axis" }, html("span", {}, `since ${clock(history[0].started)}`), history.some((c) => c.error) && html("span", {}, "× failed")),
    loaded && !loaded.unknown && summary(loaded));
  render(byId("phases"), loaded && (loaded.unknown ? muted(`The phases cannot be read: ${loaded.unknown}`) : subtasks(loaded)));
}

function columns(longest) {
  const width = 100 / Math.max(history.length, leastColumns);
  const tabStop = history.some((c) => c.id === selected) ? selected : history[0].id;
  return svg("svg", { role: "listbox", "aria-label": "Checkpoints", "aria-orientation": "horizontal" }, history.map((c, i) => {
    const label = `${c.id} at ${clock(c.started)}: ${c.error ? "failed after" : "took"} ${wholeMillis(c.duration_ms)}`;
    const height = 3 + 83 * (c.duration_ms / (longest || 1));
    return svg("g", { ...option(c.id, c.id === selected, label), tabindex: c.id === tabStop ? 0 : -1, class: c.error && "failed" },
      svg("title", {}, label),
      svg("rect", { class: "ring", x: `${i * width}%`, width: `${width}%`, height: "100%" }),
      svg("rect", { class: "column", x: `${(i + 0.15) * width}%`, width: `${0.7 * width}%`, y: `${100 - height}%`, height: `${height}%` }),
      c.error && svg("text", { x: `${(i + 0.5) * width}%`, y: `${97 - height}%` }, "×"));
  }));
}

const summary = (c) => facts(
  ["Checkpoint", `${c.id}, begun ${moment(c.started)}`],
  [c.error ? "Failed after" : "Took", wholeMillis(c.duration_ms) + (c.commit_ms ? `, then ${duration(c.commit_ms)} to commit` : "")],
  ["Longest pause", !c.error && duration(c.pause_ms)],
  ["Size", !c.error && `${bytes(c.bytes)}, of which ${bytes(c.uploaded_bytes)} new`],
  ["In flight", c.in_flight_records && `${count(c.in_flight_records)} records`],
  ["Transactions", c.transactions && count(c.transactions)],
  ["Error", c.error && html("span", { class: "error" }, c.error)]);

// subtasks puts the slowest first, since the checkpoint waited for those.
function subtasks({ tasks, error }) {
  if (tasks.length === 0) return muted(error ? "No subtask had stored its part." : "It has no phases by subtask.");
  const total = (task) => sum(phases, (phase) => task[`${phase}_ms`]);
  const slowest = tasks.toSorted((a, b) => total(b) - total(a)).slice(0, mostRows);
  const scale = total(slowest[0]) || 1;
  return [
    html("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Phases by subtask" },
      table([["Subtask, slowest first", "name"], ["Phases", "wide"], ["Total", "number"]], slowest.map((task) => [
        html("span", { title: task.vertex }, html("span", {}, task.vertex), ` [${task.subtask}]`),
        meter(phases.map((phase) => `${phase} ${duration(task[`${phase}_ms`])}`).join(", "), ...phases.map((phase) => [phase, task[`${phase}_ms`] / scale])),
        duration(total(task)),
      ])),
      tasks.length > mostRows && muted(`And ${count(tasks.length - mostRows)} that were faster.`)),
    html("ul", { class: "legend" }, html("li", {}, "The slowest:"), phases.map((phase) =>
      html("li", {}, svg("svg", {}, svg("rect", { class: phase })), phase, html("b", {}, duration(slowest[0][`${phase}_ms`]))))),
  ];
}

function choose(id) {
  selected = id;
  draw();
  load();
}

onChoice(byId("timeline"), (id) => {
  follow.checked = false;
  choose(id);
});
follow.addEventListener("change", () => follow.checked && choose(history.at(-1)?.id));
