// Turns a plan into boxes and edges, and finds their places.
//
// A box is an operator or a chain. Subtasks are cells in their chain's box, and edges join
// boxes, so the drawing does not grow with the square of the parallelism.
import { Graph, layout } from "./third_party/dagre-3.1.5/dagre.esm.js";

export const padding = 10;
export const lineHeight = 17;
const mostLines = 5;
const ruler = document.createElement("canvas").getContext("2d");

export function widthOf(text, style = "600 13px") {
  ruler.font = `${style} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function shorten(text, width) {
  if (widthOf(text) <= width) return text;
  const letters = [...text].slice(0, 60);
  while (letters.length > 1 && widthOf(`${letters.join("")}…`) > width) letters.pop();
  return `${letters.join("")}…`;
}

// arrange lays a plan out from left to right, unless from top to bottom fits the width better.
export function arrange(plan, width) {
  const across = place(plan, "LR");
  if (across.width * 0.85 <= width) return across;
  const down = place(plan, "TB");
  return down.width < across.width ? down : across;
}

function place(plan, rankdir) {
  const boxes = [...Map.groupBy(plan.nodes, (node) => node.name).values()].map((nodes) => measure(nodes, plan.layer));
  const indexes = new Map(boxes.map((box, i) => [box.name, i]));
  const edges = edgesOf(plan, (id) => indexes.get(plan.nodes[id].name));
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir, nodesep: 20, edgesep: 14, ranksep: rankdir === "LR" ? 44 : 34, marginx: 20, marginy: 22 });
  boxes.forEach((box, i) => graph.setNode(String(i), box));
  // A back edge is laid out forwards, so that the loop's head stays ahead of its tail.
  edges.forEach((edge, i) => graph.setEdge(...(edge.back ? [edge.to, edge.from] : [edge.from, edge.to]).map(String), edge, String(i)));
  layout(graph);
  for (const edge of edges) edge.path = pathOf(edge, boxes, rankdir === "LR");
  return { boxes, edges, width: graph.graph().width, height: graph.graph().height };
}

function measure(nodes, layer) {
  const [{ name, subtask, operators = [name] }] = nodes;
  const lines = operators.length > mostLines ? [...operators.slice(0, mostLines - 1), `and ${operators.length - mostLines + 1} more`] : operators;
  const width = Math.min(240, Math.max(nodes.length > 24 ? 216 : 168, ...lines.map((line) => Math.ceil(widthOf(line)) + 2 * padding + 30)));
  const box = { name, nodes, operators, width, lines: lines.map((line) => shorten(line, width - 2 * padding - 30)), cells: [], captions: [] };
  box.height = 6 + (lines.length + 1) * lineHeight + 7;
  if (subtask === undefined) return box;

  const size = nodes.length > 24 ? 10 : 20;
  const step = size + (size > 10 ? 4 : 2);
  const columns = Math.floor((width - 2 * padding + step - size) / step);
  const physical = layer === "physical";
  for (const [worker, group] of Map.groupBy(nodes, (node) => node.worker)) {
    if (physical) {
      box.captions.push({ text: worker === undefined ? "without a slot" : shorten(`slots of ${worker}`, width), y: box.height + 8 });
      box.height += 15;
    }
    group.forEach((node, i) => box.cells.push({
      node, size, text: size > 10 ? (physical ? node.slot : node.subtask) : undefined,
      x: padding + (i % columns) * step, y: box.height + Math.floor(i / columns) * step,
    }));
    box.height += Math.ceil(group.length / columns) * step + 2;
  }
  box.height += 5;
  return box;
}

function edgesOf(plan, boxOf) {
  const edges = [];
  const add = (edge, text) => edges.push({ ...edge, text, labelpos: "c", width: text ? widthOf(text, "11px") + 6 : 0, height: text ? 14 : 0 });
  // The subtasks of a chain all have the same inputs, so its first speaks for them.
  for (const node of plan.nodes.filter((n) => !n.subtask)) {
    for (const input of node.inputs ?? []) {
      const words = [input.partitioner !== "forward" && input.partitioner, input.blocking && "blocking", input.side_output && shorten(input.side_output, 110)];
      add({ from: boxOf(input.from), to: boxOf(node.id), blocking: input.blocking }, words.filter(Boolean).join(", "));
    }
    if (node.feeds_back_to !== undefined) add({ from: boxOf(node.id), to: boxOf(node.feeds_back_to), back: true }, "feedback");
  }
  return edges;
}

// pathOf curves through an edge's points, leaving and meeting boxes square to their sides.
function pathOf(edge, boxes, across) {
  const points = edge.back ? edge.points.toReversed() : [...edge.points];
  if (edge.from === edge.to) return `M${points.map(({ x, y }) => `${x} ${y}`).join("L")}`;
  const [along, aside, length, breadth] = across ? ["x", "y", "width", "height"] : ["y", "x", "height", "width"];
  // Between neighbours, a back edge that strayed from both would turn in a spike.
  if (edge.back && points.length === 3 && !across) {
    const { x, width } = boxes[edge.to];
    points[1].x = edge.x = Math.max(x - width / 2 + 10, Math.min(x + width / 2 - 10, edge.x));
  }
  const port = (box, next) => ({
    [along]: box[along] + (Math.sign(next[along] - box[along]) * box[length]) / 2,
    [aside]: box[aside] + Math.max(-box[breadth] / 3, Math.min(box[breadth] / 3, (next[aside] - box[aside]) / 2)),
  });
  points[0] = port(boxes[edge.from], points[1]);
  points[points.length - 1] = port(boxes[edge.to], points.at(-2));
  // The last stretch is straight, for the arrow's head to sit on.
  const end = points.pop();
  points.push({ ...end, [along]: end[along] - 6 * Math.sign(end[along] - points.at(-1)[along]) });
  const xy = ({ x, y }) => `${x} ${y}`;
  return points.map((to, i) => {
    if (i === 0) return `M${xy(to)}`;
    const from = points[i - 1];
    const middle = { [along]: (from[along] + to[along]) / 2 };
    return `C${xy({ ...from, ...middle })} ${xy({ ...to, ...middle })} ${xy(to)}`;
  }).join("") + `L${xy(end)}`;
}
