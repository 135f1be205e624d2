// The four questions at the top, answered in words.
import { byId, render } from "./dom.js";
import { bytes, clock, count, duration, plural, rate, splitError, wholeMillis } from "./format.js";
import { answer } from "./parts.js";
import { hasEnded, loadOf } from "./reading.js";
import { sum } from "./totals.js";

const recently = 5 * 60_000; // for so long, a restart is worth a warning
const shown = 3; // findings; the details of each operator have all its own

export function showAnswers(reading, gone) {
  const unknown = { headline: "Unknown", lines: ["The job does not answer."] };
  render(byId("answers"),
    answer("Is it moving?", gone ? unknown : moving(reading)),
    answer("Is it checkpointing?", gone ? unknown : checkpointing(reading)),
    answer("What holds it back?", gone ? unknown : heldBack(reading)),
    answer("Has it restarted?", restarted(reading, gone)));
  holdHeight(byId("answers"));
}

let held = { height: 0, until: 0 };

// Findings come and go. The page below should not jump up and down with them.
function holdHeight(cards) {
  cards.style.minHeight = "";
  const height = cards.offsetHeight;
  if (height >= held.height || performance.now() > held.until || held.width !== innerWidth) {
    held = { height, until: performance.now() + 15_000, width: innerWidth };
  }
  cards.style.minHeight = `${held.height}px`;
}

function moving(reading) {
  const { state, operators } = reading.status;
  const totals = `Over all its runs, ${count(sum(operators, (o) => o.read))} read and ${count(sum(operators, (o) => o.written))} written.`;
  if (hasEnded(state)) return { tone: state === "failed" && "bad", headline: `No, it has ${state}`, lines: [totals] };
  if (state === "standby") return { headline: "No, it stands by", lines: ["It takes over when the other instance ends."] };
  if (state !== "running") return { tone: "warn", headline: `It is ${state}`, lines: [totals] };

  const rateOf = (chains) => sum(chains, (chain) => chain.rate);
  const chains = [...reading.chains.values()];
  const read = rateOf(reading.ofKind("source").map((source) => source.chain));
  const lines = [...backlog(reading), totals];
  if (read > 0) return { tone: "good", headline: `Yes, ${rate(read, "records")}`, lines };
  if (rateOf(chains) > 0) return { tone: "good", headline: "Yes, on earlier input", lines: ["The sources read nothing now.", ...lines] };
  if (reading.status.stuck.length > 0 || chains.some((chain) => ["busy", "blocked"].includes(loadOf(chain.subtasks).level))) {
    return { tone: "bad", headline: "No, it is held up", lines: ["Its tasks are busy or blocked, but take no records.", ...lines] };
  }
  return { headline: "It waits for input", lines };
}

// backlog says what a running job has yet to catch up on.
function backlog(reading) {
  const operators = [...reading.operators.values()];
  const unread = sum(operators, (o) => o.unread ?? 0);
  const downloading = sum(operators, (o) => o.state_downloading_bytes ?? 0);
  return [
    unread > 0 && `Its sources are ${plural(unread, "record")} behind.`,
    downloading > 0 && `Its restore has ${bytes(downloading)} of state still to download, and is slower until then.`,
  ];
}

function checkpointing({ status, checkpoints: { history }, stream, now }) {
  const at = history.findLastIndex((c) => !c.error);
  const last = history[at];
  const age = last && duration(Math.max(0, now - Date.parse(last.started) - last.duration_ms));
  const latest = last ? `The last complete one, ${last.id}, took ${wholeMillis(last.duration_ms)} and holds ${bytes(last.bytes)}.`
    : status.resumed && `It has resumed ${status.resumed}.`;
  const failed = history.length - 1 - at;
  if (hasEnded(status.state)) return { headline: "Not any more", lines: [latest] };
  if (failed > 0) {
    return { tone: "bad", headline: `No, the last ${failed > 1 ? `${failed} ` : ""}failed`, lines: [splitError(history.at(-1).error).message, latest] };
  }
  if (status.diagnosis.some((f) => f.trouble === "checkpoint")) {
    return { tone: "warn", headline: last ? `Slowly, last ${age} ago` : "The first one is slow", lines: [latest] };
  }
  if (last) return { tone: status.state === "running" && "good", headline: `Yes, ${age} ago`, lines: [latest] };
  if (stream.staged) return { headline: "Only at its end", lines: ["A staged job has one checkpoint, its last."] };
  return { headline: "Not yet", lines: [latest] };
}

const headlines = {
  bottleneck: (f) => `${f.operator} is the bottleneck`,
  watermark: (f) => `${f.operator} holds back time`,
  quiet: (f) => `${f.operator} is quiet`,
  checkpoint: () => "A slow checkpoint",
  skew: (f) => `${f.operator} is skewed`,
  stuck: (f) => `${f.operator} is stuck`,
};

function heldBack(reading) {
  const { state, diagnosis } = reading.status;
  const [first] = diagnosis;
  const blocked = reading.ofKind("source").find((source) => loadOf(source.chain.subtasks).level === "blocked");
  if (!first && blocked) {
    return { tone: "warn", headline: "No single operator", lines: [`"${blocked.name}" is blocked, but no operator after it is busy enough to be blamed.`] };
  }
  if (!first && state === "running") return { tone: "good", headline: "Nothing", lines: ["No bottleneck, skew, held watermark, quiet input or slow checkpoint."] };
  if (!first) return { headline: "Nothing to tell", lines: ["Only a job that runs is diagnosed."] };
  const more = diagnosis.length - shown;
  return {
    tone: first.trouble === "stuck" ? "bad" : "warn",
    headline: headlines[first.trouble](first),
    lines: [...diagnosis.slice(0, shown).map((f) => f.text), more > 0 && `The graph marks ${plural(more, "more finding")}.`],
  };
}

function restarted({ status: { state, restarts, failures }, now }, gone) {
  const last = failures.at(-1);
  if (!last) return { tone: !hasEnded(state) && "good", headline: "No", lines: [state !== "failed" && "No task has failed in this run."] };
  const age = Math.max(0, now - Date.parse(last.time));
  return {
    tone: age < recently && "warn",
    headline: `${restarts > 1 ? `${count(restarts)} times, last` : "Once,"} ${gone ? `at ${clock(last.time)}` : `${duration(age)} ago`}`,
    lines: [splitError(last.error).message],
  };
}
