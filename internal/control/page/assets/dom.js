// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const present = (value) => value != null && value !== false;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (present(value)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

// render gives parent these children. It changes the nodes that are there instead of replacing
// them, so that focus, selected text and scrolling outlive a refresh. Items of a list that
// shifts need a data-key.
export function render(parent, ...children) {
  patchChildren(parent, html("div", {}, children));
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf)).add(undefined);
  for (const old of [...parent.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  let old = parent.firstChild;
  for (const node of wanted) {
    if (old?.nodeName === node.nodeName && keyOf(old) === keyOf(node)) {
      patch(old, node);
      old = old.nextSibling;
    } else {
      parent.insertBefore(node, old);
      // What stood here gives way, so that its later siblings still match.
      if (old && keyOf(old) === undefined && keyOf(node) === undefined) old = drop(old);
    }
  }
  while (old) old = drop(old);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function patch(old, node) {
  if (old.isEqualNode(node)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    old.data = node.data;
    return;
  }
  // Whether a disclosure is open is the reader's to say.
  for (const name of old.getAttributeNames()) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patchChildren(old, node);
}

// option returns the attributes of an item in a listbox, which is one stop for the Tab key.
export const option = (key, selected, label) =>
  ({ role: "option", "data-key": key, "aria-selected": String(selected), "aria-label": label, tabindex: selected ? 0 : -1 });

// onChoice calls choose with the key of the option that a click or an arrow key picks.
export function onChoice(container, choose) {
  const pick = (item) => {
    if (!item) return;
    choose(keyOf(item));
    item.focus();
  };
  container.addEventListener("click", (event) => pick(event.target.closest("[role=option]")));
  container.addEventListener("keydown", (event) => {
    const items = [...container.querySelectorAll("[role=option]")];
    const at = items.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowUp: at - 1, ArrowRight: at + 1, ArrowDown: at + 1, Home: 0, End: items.length - 1 }[event.key];
    if (at < 0 || to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick(items[to]);
  });
}
