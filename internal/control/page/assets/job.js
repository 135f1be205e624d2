// The page of a job: it polls, and has each part show the result.
import "./theme.js";
import { enableActions, onAction } from "./actions.js";
import { showAnswers } from "./answers.js";
import { get, post, Refusal } from "./api.js";
import { showCharts } from "./charts.js";
import { showCheckpoints } from "./checkpoints.js";
import { showDetails } from "./details.js";
import { byId, html, render } from "./dom.js";
import { json, moment, plural, splitError } from "./format.js";
import { onSelect, showGraph } from "./graph.js";
import { record } from "./history.js";
import { offer } from "./lookup.js";
import { hasEnded, Reading } from "./reading.js";
import { muted, notice } from "./parts.js";
import { showRestarts } from "./restarts.js";

const interval = 1000;

let reading; // the latest
let plans = {}; // by layer, for the attempts in plans.of
let unreachable; // the error of the last poll, if it failed
let endedAs; // the state in which an action has left the job, since the last poll began

const chosenLayer = () => document.querySelector("#layers :checked").value;

async function read() {
  const [status, metrics, checkpoints] = await Promise.all([get("status"), get("metrics"), get("checkpoints")]);
  // The graph changes only when tasks start anew.
  const attempts = JSON.stringify([status.job, status.tasks.map((t) => [t.attempt, t.worker, t.slot])]);
  if (plans.of !== attempts || unreachable) {
    const [stream, { queryable }] = await Promise.all([get("plan/stream"), get("states")]);
    plans = { of: attempts, stream };
    offer(queryable.map((q) => ({ ...q, label: `${q.operator} · ${q.state}` })), query,
      "The job has no state that is marked with weir.Queryable().");
  }
  const layer = chosenLayer();
  plans[layer] ??= await get(`plan/${layer}`);
  return new Reading({ status, metrics, checkpoints, stream: plans.stream, plan: plans[layer] }, unreachable ? undefined : reading);
}

// fallBack keeps to the layers that were read while the job was there.
function fallBack() {
  reading.plan = plans[chosenLayer()] ?? reading.plan;
  document.querySelector(`#layers [value=${reading.plan.layer}]`).checked = true;
}

async function query({ operator, state }, key) {
  const { found, value, may_be_ahead_of_checkpoint: checkpoint } = await post("query", { operator, state, key });
  return [
    found ? html("pre", {}, json(value)) : html("p", {}, "The key has no state."),
    muted(`This may be ahead of the last checkpoint (${checkpoint || "none yet"}), so a failure can take it back.`),
  ];
}

function show() {
  const ended = reading && hasEnded(reading.status.state);
  const gone = unreachable && !ended;
  document.body.classList.toggle("stale", Boolean(gone));
  render(byId("notice"), gone ? goneNotice() : ended && endNotice(reading.status));
  enableActions(gone || ended ? undefined : reading);
  const state = gone ? "unreachable" : reading.status.state;
  render(byId("state"), state);
  byId("state").dataset.state = state;
  document.title = `${reading?.status.job ?? "job"} · ${state} · weir`;
  if (!reading) return;

  const { status } = reading;
  document.querySelector("main").hidden = false;
  render(byId("name"), status.job);
  render(byId("subtitle"), [status.id, plural(status.operators.length, "operator"), plural(status.tasks.length, "task")].filter(Boolean).join(" · "));
  showAnswers(reading, gone);
  const selection = showGraph(reading);
  showDetails(reading, selection);
  showCharts(reading, selection.operator);
  showCheckpoints(reading, !unreachable);
  showRestarts(reading);
}

function goneNotice() {
  if (unreachable instanceof Refusal) return notice("bad", "The job refuses this page.", unreachable.message);
  return notice("bad", "The job is gone.", "It has ended, or cannot be reached. ",
    reading && `What follows is how it stood at ${moment(reading.now)}. `, "This page keeps trying.");
}

function endNotice({ state, error }) {
  if (state === "failed") return notice("bad", "The job has failed.", error && splitError(error).message);
  return notice("plain", `The job has ${state}.`, state === "stopped" ? "It can be resumed." : "All its output is committed.");
}

// Polls take turns, so that an older answer never replaces a newer one.
let wake = () => {};
let wanted = false;

function refresh() {
  wanted = true;
  wake();
}

byId("layers").addEventListener("change", refresh);
addEventListener("resize", () => reading && show());
onSelect(show);
onAction((state) => {
  // A job's own server ends with the job, so no poll may be left to tell.
  if (state) reading.end(endedAs = state);
  show();
  refresh();
});

for (;;) {
  wanted = false;
  endedAs = undefined;
  try {
    reading = await read();
    if (endedAs) reading.end(endedAs);
    unreachable = undefined;
    record(reading);
  } catch (error) {
    unreachable = error;
    if (reading) fallBack();
  }
  try {
    show();
  } catch (error) {
    reportError(error); // the next reading may do better
  }
  if (!wanted) await new Promise((resolve) => setTimeout(wake = resolve, interval));
}
