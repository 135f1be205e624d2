// The buttons that act on the job, and what came of them.
import { post, Refusal } from "./api.js";
import { byId, html, render } from "./dom.js";
import { notice } from "./parts.js";
import { most } from "./totals.js";

let reading; // undefined while the job cannot be acted on
let pending = 0;
let acted;

// The listener is called after each action, with the job's state if that has ended it.
export const onAction = (listener) => { acted = listener; };

// A button that is only marked as disabled keeps the focus. A stop need not wait its turn.
export function enableActions(latest) {
  reading = latest;
  for (const id of ["savepoint", "rescale", "stop"]) byId(id).ariaDisabled = String(!reading || (pending > 0 && id !== "stop"));
}

const tell = (...content) => render(byId("outcome"), notice(...content));
const path = (text) => html("code", {}, text);

async function act(doing, work) {
  pending++;
  enableActions(reading);
  tell("plain", `${doing}…`);
  let endedAs;
  try {
    endedAs = await work();
  } catch (error) {
    if (!(error instanceof Refusal)) tell("bad", `${doing}: no answer came.`, "The job may still carry out the request.");
    else if (error.body.path) tell("bad", "The savepoint is whole, but its output is not committed.", path(error.body.path), " ", error.message);
    else tell("bad", `${doing} failed.`, error.message);
  }
  pending--;
  acted(endedAs);
}

async function savepoint(request) {
  tell("good", "Savepoint taken.", path((await post("savepoints", request)).path));
}

async function rescale(parallelism) {
  await post("rescale", { parallelism });
  tell("good", `Rescaled to parallelism ${parallelism}.`);
}

async function stop(how) {
  if (how !== "cancel") {
    await savepoint({ [how]: true });
    return how === "drain" ? "finished" : "stopped";
  }
  const { state, latest_checkpoint: checkpoint } = await post("cancel", {});
  tell("good", checkpoint ? `Stopped at checkpoint ${checkpoint}.` : "Stopped.");
  return state;
}

function onPress(id, listener) {
  byId(id).addEventListener("click", () => byId(id).ariaDisabled === "true" || listener());
}

onPress("savepoint", () => act("Taking a savepoint", () => savepoint({})));
onPress("rescale", () => {
  byId("parallelism").value = most(reading.stream.nodes, (node) => node.parallelism);
  byId("rescale-dialog").showModal();
  byId("parallelism").select();
});
onPress("stop", () => {
  byId("stop-dialog").querySelector("form").reset();
  byId("stop-dialog").showModal();
});

byId("rescale-dialog").addEventListener("submit", () => act("Rescaling", () => rescale(byId("parallelism").valueAsNumber)));
byId("stop-dialog").addEventListener("submit", ({ target }) => act("Stopping", () => stop(target.elements.how.value)));
for (const button of document.querySelectorAll(".dismiss")) button.addEventListener("click", () => button.closest("dialog").close());
