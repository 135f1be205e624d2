// Draws the graph, and keeps what is selected in it.
import { byId, onChoice, option, render, svg } from "./dom.js";
import { percent, rate } from "./format.js";
import { arrange, lineHeight, padding, widthOf } from "./layout.js";
import { loadOf, troubles } from "./reading.js";

const hints = {
  stream: "Each box is an operator.",
  job: "Each box is a chain of operators.",
  execution: "Each cell is a subtask.",
  physical: "Each cell is a subtask in its slot.",
};
const legible = 0.75; // the least scale at which a graph opens
const pane = byId("graph");

let drawing; // the layout of drawing.plan, for a pane drawing.room wide
let scale;
let zoom; // the reader's scale, if any
let picked; // an operator's name and a subtask, which mean something at every layer
let changed;

export const onSelect = (listener) => { changed = listener; };

// showGraph returns the selection: the plan's node, and the operator that stands for it.
export function showGraph(reading) {
  const { plan } = reading;
  const room = pane.offsetWidth;
  const newLayer = drawing?.plan.layer !== plan.layer;
  if (newLayer) zoom = undefined;
  if (drawing?.plan !== plan || drawing.room !== room) drawing = { ...arrange(plan, room), plan, room };
  const { width, height } = drawing;
  scale = zoom ?? Math.max(legible, fitting());

  const selection = select(reading);
  render(byId("layer-hint"), hints[plan.layer]);
  render(pane, svg("svg", { role: "listbox", "aria-label": `The ${plan.layer} layer`, viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale },
    svg("g", { "aria-hidden": "true" }, drawing.edges.map(drawEdge), drawing.edges.map(drawLabel)),
    drawing.boxes.map((box) => drawBox(box, reading, selection.node))));
  if (newLayer) reveal();
  return selection;
}

// fitting is the scale at which all of the graph shows. A single row has room to be larger.
const fitting = () => Math.min(drawing.height < 200 ? 1.15 : 1,
  (drawing.room - 16) / drawing.width, (parseFloat(getComputedStyle(pane).maxHeight) - 4) / drawing.height);

// Until the reader picks a node, the selection follows the diagnosis.
function select(reading) {
  const boxOf = (choice) => drawing.boxes.find((box) => box.operators.includes(choice?.operator));
  const choice = [picked, ...reading.status.diagnosis].find(boxOf) ?? { operator: drawing.boxes[0].operators[0] };
  const { nodes } = boxOf(choice);
  return { node: nodes[choice.subtask] ?? nodes[0], operator: choice.operator };
}

// reveal scrolls the pane, but not the page, to the selection.
function reveal() {
  const node = pane.querySelector("[aria-selected=true]").getBoundingClientRect();
  const frame = pane.getBoundingClientRect();
  pane.scrollBy(node.x + node.width / 2 - frame.x - frame.width / 2, node.y + node.height / 2 - frame.y - frame.height / 2);
}

const drawEdge = (edge) => svg("path", { class: `edge ${edge.back ? "back" : edge.blocking ? "blocking" : ""}`, d: edge.path, "marker-end": "url(#arrow)" });
const drawLabel = (edge) => edge.text !== "" && svg("text", { class: "label", x: edge.x, y: edge.y + 4 }, edge.text);
const describe = (load) => (load.share === undefined ? load.word : `${load.word} ${percent(load.share)}`);

function drawBox(box, reading, selected) {
  const { name, width, height, nodes: [first] } = box;
  const operator = reading.plan.layer === "stream" ? reading.operators.get(name) : undefined;
  const chain = operator?.chain ?? reading.chains.get(name);
  const subtasks = chain?.subtasks ?? [];
  const load = loadOf(subtasks, operator);
  const flow = operator && operator !== chain.operators[0] ? operator.rate : chain?.rate;
  const blame = [...new Set(reading.findings(box.operators).map((f) => troubles[f.trouble]))];
  const label = [name, describe(load), ...blame].join(", ");
  const baseline = (line) => 2 + (line + 1) * lineHeight;
  const role = box.cells.length > 0 ? { role: "group", "aria-label": label } : option(first.id, first === selected, label);
  return svg("g", { ...role, class: `box ${load.level} ${blame.length > 0 ? "culprit" : ""}`, transform: `translate(${box.x - width / 2} ${box.y - height / 2})` },
    svg("title", {}, name),
    svg("rect", { class: "ring", x: -5, y: -5, width: width + 10, height: height + 10, rx: 12 }),
    svg("rect", { class: "frame", width, height, rx: 7 }),
    box.lines.map((line, i) => svg("text", { class: "name", x: padding, y: baseline(i) }, line)),
    svg("text", { class: "figure end", x: width - padding, y: baseline(0) }, `×${first.parallelism}`),
    svg("rect", { class: "cell", x: padding, y: baseline(box.lines.length) - 9, width: 10, height: 10, rx: 2 }),
    svg("text", { class: "figure load", x: padding + 15, y: baseline(box.lines.length) }, describe(load)),
    svg("text", { class: "figure end", x: width - padding, y: baseline(box.lines.length) }, flow !== undefined && load.level !== "off" && rate(flow)),
    box.captions.map(({ text, y }) => svg("text", { class: "figure", x: padding, y }, text)),
    box.cells.map((cell) => drawCell(cell, box, subtasks, reading, selected)),
    blame.length > 0 && drawTag(blame.length > 1 ? `${blame[0]} +${blame.length - 1}` : blame[0], width));
}

function drawCell({ node, x, y, size, text }, box, subtasks, reading, selected) {
  const load = loadOf(subtasks.slice(node.subtask, node.subtask + 1));
  const blamed = reading.findings(box.operators, node.subtask).length > 0;
  const label = `${node.name}, subtask ${node.subtask}${node.worker ? ` in slot ${node.slot} of ${node.worker}` : ""}, ${describe(load)}`;
  const related = picked && (reading.plan.layer === "physical"
    ? node.worker !== undefined && node.worker === selected.worker && node.slot === selected.slot
    : selected.inputs?.some((input) => node.id >= input.from && node.id < input.from + input.count));
  return svg("g", { ...option(node.id, node === selected, label), class: `subtask ${load.level} ${related ? "related" : ""} ${blamed ? "culprit" : ""}` },
    svg("title", {}, label),
    svg("rect", { class: "ring", x: x - 2, y: y - 2, width: size + 4, height: size + 4, rx: 5 }),
    svg("rect", { class: "cell", x, y, width: size, height: size, rx: size / 5 }),
    text !== undefined && svg("text", { x: x + size / 2, y: y + 14 }, text));
}

function drawTag(text, boxWidth) {
  const width = widthOf(text, "600 11px") + 14;
  return svg("g", { class: "tag", transform: `translate(${boxWidth - width + 2} -11)` },
    svg("rect", { width, height: 16, rx: 8 }), svg("text", { x: width / 2, y: 12 }, text));
}

onChoice(pane, (id) => {
  const { name, operators = [name], subtask } = drawing.plan.nodes[id];
  picked = { operator: operators[0], subtask };
  changed();
});

function zoomTo(to) {
  zoom = Math.max(0.1, Math.min(2, to));
  changed();
  reveal();
}

byId("zoom-in").addEventListener("click", () => zoomTo(scale * 1.25));
byId("zoom-out").addEventListener("click", () => zoomTo(scale / 1.25));
byId("zoom-fit").addEventListener("click", () => zoomTo(fitting()));
