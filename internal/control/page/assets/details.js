// Describes the node that is selected in the graph.
import { byId, html, render } from "./dom.js";
import { bytes, compact, count, lag, moment, percent, plural, rate } from "./format.js";
import { facts, meter, muted, table } from "./parts.js";

export function showDetails(reading, { node }) {
  const names = node.operators ?? [node.name];
  const operators = names.map((name) => reading.operators.get(name)).filter(Boolean);
  const subtasks = operators[0]?.chain.subtasks ?? [];
  const one = subtasks[node.subtask];
  const isOperator = reading.plan.layer === "stream";
  render(byId("details"),
    html("h3", {}, node.name),
    muted(one ? `subtask ${node.subtask} of ${node.parallelism}` : isOperator ? node.description || node.kind : "chain"),
    reading.findings(names, node.subtask).map((finding) => html("p", { class: "finding" }, finding.text)),
    one ? subtaskFacts(one, node, reading.plan) : [
      isOperator && operators.map((operator) => operatorFacts(operator, reading)),
      !isOperator && facts(["Parallelism", `${node.parallelism}, at most ${node.max_parallelism}`], ["Slot group", node.slot_sharing_group]),
      !isOperator && table([["Operator", "wide"], ["In", "number"], ["Out", "number"], ["Busy", "number"]],
        operators.map((o) => [o.name, compact(o.in), compact(o.out), percent(o.busy)])),
      !isOperator && muted("In and out count since its tasks started."),
    ],
    table([["Subtask"], ["Time", "wide"], ["Busy", "number"], ["Blocked", "number"], ["In", "number"]], subtasks.map((s, i) => [
      i, meter(`idle ${percent(s.idle)}`, ["busy", s.busy], ["blocked", s.blocked]), percent(s.busy), percent(s.blocked), rate(s.rate),
    ])));
}

// The totals are those of the job's state, which a restart takes back to the checkpoint. The metrics count
// what the present tasks have done, so they begin at zero and include what a restart repeats.
function operatorFacts(o, { now, status }) {
  const lookups = (o.cache_hits ?? 0) + (o.cache_misses ?? 0);
  const timed = o.watermark !== undefined;
  const rows = o.custom?.find(({ name }) => name === "table_rows");
  const totals = status.operators.find(({ name }) => name === o.name) ?? {};
  const counted = [[totals.read, "read"], [totals.written, "written"], [totals.late, "late"], [totals.dead_letters, "dead letters"]];
  return facts(
    ["Over all runs", counted.filter(([n]) => n).map(([n, what]) => `${count(n)} ${what}`).join(", ")],
    ["Since its tasks started", `${count(o.in)} in, ${count(o.out)} out`],
    ["Rows", rows && `${count(rows.value)} at the last checkpoint`],
    ["Lag", o.unread !== undefined && `${plural(o.unread, "record")} unread`],
    ["Watermark", timed && [moment(o.watermark), html("br", {}), lag(now - o.watermark)]],
    ["States", o.node?.states?.join(", ")],
    ["State size", (o.state_memory_bytes || o.state_stored_bytes) && `${bytes(o.state_memory_bytes ?? 0)} in memory, ${bytes(o.state_stored_bytes ?? 0)} stored`],
    ["Restore", o.state_downloading_bytes && `${bytes(o.state_downloading_bytes)} still to download`],
    ["Cache hits", o.cache_misses && percent(1 - o.cache_misses / lookups)],
    ["Chain", o.chain.operators.length > 1 && o.chain.name],
    ...(o.custom ?? []).filter((metric) => metric !== rows).map((metric) => [metric.name, custom(metric)]));
}

function custom({ kind, value, count: observed }) {
  if (value === null) return "not finite";
  if (kind !== "histogram") return count(value);
  return observed ? `mean ${compact((value.rawJSON ?? value) / observed)} of ${count(observed)}` : "nothing observed";
}

function subtaskFacts(subtask, node, plan) {
  const senders = (node.inputs ?? []).map(({ from, count: n, partitioner }) => {
    const first = plan.nodes[from];
    return html("div", {}, `${first.name} [${first.subtask}${n > 1 ? `–${first.subtask + n - 1}` : ""}], ${partitioner}`);
  });
  return facts(
    ["State", subtask.state],
    ["Attempt", subtask.attempt],
    ["Place", subtask.worker && `slot ${subtask.slot} of ${subtask.worker}`],
    ["Region", node.region?.toString()],
    ["Reads", senders.length > 0 && senders]);
}
