// Small pieces of markup that both pages use.
import { html, svg } from "./dom.js";

// An answer is a card at the top. Its tone is "good", "warn", "bad" or absent.
export const answer = (question, { tone, headline, lines = [] }) =>
  html("div", { class: `card answer ${tone || ""}` },
    html("h2", {}, question),
    html("p", { class: "headline" }, headline),
    lines.filter(Boolean).map((line) => html("p", {}, line)));

export const notice = (tone, headline, ...rest) => html("p", { class: `notice ${tone}` }, html("strong", {}, headline), " ", rest);

export const muted = (...text) => html("p", { class: "muted" }, text);

// facts lists pairs of a label and a value, leaving out those without a value.
export const facts = (...pairs) =>
  html("dl", {}, pairs.filter(([, value]) => value).map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]));

// table takes its columns as pairs of a heading and a class.
export const table = (columns, rows) =>
  html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, kind]) => html("th", { scope: "col", class: kind }, heading)))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell, i) => html("td", { class: columns[i][1] }, cell))))));

// meter is a bar of parts side by side, each a class and a share of the width.
export function meter(label, ...parts) {
  let x = 0;
  return svg("svg", { class: "meter", role: "img", "aria-label": label }, svg("title", {}, label), parts.map(([kind, share]) => {
    const part = svg("rect", { class: kind, x: `${100 * x}%`, width: `${100 * Math.max(share, 0)}%`, height: "100%" });
    x += share;
    return part;
  }));
}
