// The form that looks up a key, in a job or in a savepoint.
import { byId, html, render } from "./dom.js";
import { muted } from "./parts.js";

let targets = [];
let find;
let latest = 0;

// offer lists the targets, each with a label. finder takes one and a key, and returns what to show.
export function offer(list, finder, ifNone) {
  if (find && JSON.stringify(list) === JSON.stringify(targets)) return;
  [targets, find] = [list, finder];
  byId("lookup").hidden = list.length === 0;
  render(byId("target"), list.map((target) => html("option", {}, target.label)));
  render(byId("found"), list.length === 0 && muted(ifNone));
}

export function lookUp(index, key) {
  byId("target").selectedIndex = index;
  byId("key").value = key;
  byId("key").focus();
  byId("lookup").requestSubmit();
}

byId("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  render(byId("found"), muted("Looking…"));
  const shown = await find(targets[byId("target").selectedIndex], byId("key").value)
    .catch((error) => html("p", { class: "error" }, error.message));
  if (turn === latest) render(byId("found"), shown);
});
