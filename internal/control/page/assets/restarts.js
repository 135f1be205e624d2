// Lists what has failed and what is stuck, with root causes and stacks.
import { byId, html, render } from "./dom.js";
import { moment, plural, splitError } from "./format.js";
import { muted } from "./parts.js";

const incident = (key, when, { message, stack }) =>
  html("li", { "data-key": key },
    muted(when),
    html("p", { class: "cause" }, message),
    stack && html("details", {}, html("summary", {}, "Stack"), html("pre", { tabindex: 0 }, stack)));

export function showRestarts({ status: { state, error, stuck, failures } }) {
  const incidents = [
    state === "failed" && error && incident("end", "The failure that ended the job", splitError(error)),
    ...stuck.map(({ operator, subtask, since, stack }) => incident(`stuck ${subtask} ${operator}`, `Stuck since ${moment(since)}`,
      { message: `A call in ${subtask < 0 ? "" : `subtask ${subtask} of `}"${operator}" does not return.`, stack })),
    ...failures.toReversed().map((f) => incident(f.time, `${moment(f.time)} · ${plural(f.tasks, "task")} restarted`, splitError(f.error))),
  ].filter(Boolean);
  render(byId("restarts"), incidents.length > 0 ? html("ol", {}, incidents) : muted("No task has failed in this run."));
}
