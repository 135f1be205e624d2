// The page of a savepoint.
import "./theme.js";
import { get, post } from "./api.js";
import { byId, html, render } from "./dom.js";
import { bytes, count, json, moment, plural } from "./format.js";
import { lookUp, offer } from "./lookup.js";
import { answer, facts, meter, muted, notice, table } from "./parts.js";
import { sum } from "./totals.js";

const sizeOf = (operator) => sum(operator.states ?? [], (state) => state.bytes);
const watermark = (ms) => (ms === undefined ? "none" : moment(ms));
const code = (text) => html("code", {}, text);
const share = (part, whole) => meter(`${bytes(part)} of ${bytes(whole)}`, ["size", whole && part / whole]);

let described; // the checkpoint that the page shows

function show(report) {
  described = report.checkpoint;
  const operators = (report.operators ?? []).toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const keyed = operators.filter((operator) => operator.key_type);
  document.title = `${report.job} · ${report.kind} · weir`;
  render(byId("name"), report.job);
  render(byId("state"), report.kind);
  render(byId("subtitle"), report.path);
  const isEmpty = operators.every((operator) => (operator.states ?? []).every((state) => state.entries === 0));
  render(byId("notice"), isEmpty && notice("plain", `The ${report.kind} is empty.`, "It is whole, but no operator has any state in it."));
  render(byId("answers"), summary(report, operators, keyed));
  render(byId("operators"), operators.map((operator) => describe(operator, keyed.indexOf(operator), sum(operators, sizeOf))));
  offer(keyed.map(({ name }) => ({ name, label: name })), find, "No operator has keyed state.");
  document.querySelector("main").hidden = false;
}

function summary(report, operators, keyed) {
  const splits = operators.flatMap((operator) => operator.splits ?? []);
  return [
    answer("When was it taken?", {
      headline: report.created ? moment(report.created) : "Unknown",
      lines: [report.checkpoint && `At checkpoint ${report.checkpoint}.`, report.edited && "It has been edited since."],
    }),
    answer("How large is its state?", {
      headline: bytes(sum(operators, sizeOf)),
      lines: [
        `${plural(sum(keyed, (operator) => operator.keys), "key")} in ${plural(keyed.length, "keyed operator")}.`,
        `Sizes are of entries as they are stored, not as JSON. Its data files have ${bytes(report.bytes)}.`,
      ],
    }),
    answer("What takes the most?", {
      headline: operators[0]?.name ?? "Nothing",
      lines: [operators[0] && `Its entries have ${bytes(sizeOf(operators[0]))}.`],
    }),
    answer("Had the job ended?", {
      headline: report.terminal ? "Yes: finished or drained" : "No",
      lines: [
        `${count(splits.filter((split) => split.done).length)} of ${plural(splits.length, "split")} had been read to the end.`,
        ...Object.entries(report.pinned ?? {}).map(([name, value]) => `Pinned: ${name} ${json(value)}.`),
      ],
    }),
  ];
}

// target is the operator's place in the lookup form.
function describe(operator, target, total) {
  const { states, largest_keys: largest, splits } = operator;
  const keyButton = (key) => html("button", { class: "link", "data-target": target, title: "Look it up" }, JSON.stringify(key));
  const rows = (columns, cells) => html("div", { class: "scroll" }, table(columns, cells));
  return html("section", { class: "card" },
    html("div", { class: "bar" }, html("h2", {}, operator.name), html("span", { class: "muted" }, operator.kind)),
    html("div", { class: "body" },
      facts(["Settings", operator.settings], ...(operator.key_type
        ? [["Key type", code(operator.key_type)], ["Keys", count(operator.keys)], ["Watermark", watermark(operator.watermark)]] : [])),
      states?.length > 0 && rows([["State"], ["Kind"], ["Schema", "wide"], ["Keys", "number"], ["Entries", "number"], ["Size", "number"], ["Share of all", "share"]],
        states.map((s) => [s.name, s.kind, code(s.type), count(s.keys), count(s.entries), bytes(s.bytes), share(s.bytes, total)])),
      largest && rows([["Largest keys", "wide"], ["Size", "number"], ["Share of operator", "share"]],
        largest.map((k) => [keyButton(k.key), bytes(k.bytes), share(k.bytes, sizeOf(operator))])),
      splits && rows([["Split"], ["Position", "wide"], ["Watermark"], ["Done"]],
        splits.map((s) => [s.id, code(JSON.stringify(s.position)), watermark(s.watermark), s.done ? "yes" : "no"]))));
}

async function find({ name }, key) {
  const { checkpoint, entries, truncated } = await post("lookup", { operator: name, key });
  // What is left of an entry says which of the key's it is: a window, an index, a time.
  const rows = entries.map(({ operator, key, state, value, ...place }) =>
    [state, Object.entries(place).map(([field, v]) => `${field} ${JSON.stringify(v)}`).join(", "), code(JSON.stringify(value))]);
  return [
    rows.length > 0 && html("div", { class: "scroll tall" }, table([["State"], ["Entry"], ["Value", "wide"]], rows)),
    truncated ? muted("The key has more than fits here. weir savepoint dump prints it all.") : rows.length === 0 && muted("The key has no state."),
    checkpoint !== described && muted(`This is from checkpoint ${checkpoint}, which has replaced ${described}. Reload the page to see all of the newest.`),
  ];
}

byId("operators").addEventListener("click", ({ target }) => {
  if (target.dataset.target) lookUp(Number(target.dataset.target), target.textContent);
});

get("report").then(show, (error) => render(byId("notice"), notice("bad", "The savepoint cannot be read.", error.message)));
