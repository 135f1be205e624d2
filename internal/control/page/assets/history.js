// What the page has seen since it was opened. The job itself keeps no history of its metrics.

const kept = 900; // samples: a quarter of an hour
const closest = 500; // in milliseconds
const gap = 5000; // without a sample for so long, the lines break

export const samples = [];

export function record(reading) {
  const since = reading.now - samples.at(-1)?.time;
  if (since < 0) samples.length = 0; // the job's clock has been set back
  else if (since < closest) return;
  else if (since > gap) samples.push({ time: reading.now - since / 2, operators: new Map() });
  const operators = [...reading.operators.values()];
  const watermarks = operators.map((o) => o.watermark).filter(Number.isFinite);
  samples.push({
    time: reading.now,
    read: reading.flow("source"),
    written: reading.flow("sink"),
    lowest: watermarks.length > 0 ? Math.min(...watermarks) : null,
    operators: new Map(operators.map(({ name, rate, watermark }) => [name, { rate, watermark }])),
  });
  samples.splice(0, samples.length - kept);
}
