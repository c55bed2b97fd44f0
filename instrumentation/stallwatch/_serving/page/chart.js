// One number over the last few minutes. All charts share one time axis and one pointer.

import { clock, duration, h, number } from "./elements.js";

const [WIDTH, HEIGHT] = [1000, 100];
const [SHORTEST, LONGEST] = [60, 300];
const GAP = 5;

/** `pointer` is how far along the axis the pointer is, from 0 to 1, or null. */
export function timeline(points, now, pointer) {
  const span = Math.min(LONGEST, Math.max(SHORTEST, now - (points[0]?.time ?? now)));
  const start = now - span;
  return {
    now,
    span,
    points: points.filter((point) => point.time >= start && point.time <= now),
    pointed: pointer === null ? null : start + pointer * span,
    x: (time) => Math.round(Math.max(0, Math.min(1, (time - start) / span)) * WIDTH),
  };
}

/** `read` gives a point's value, or undefined. `spells` are the stalls to shade. */
export function chart(axis, { title, tone, read, latest, limit, spells }) {
  const past = axis.points.map((point) => [point.time, read(point)]);
  const samples = [...past.filter(([, value]) => value !== undefined), [axis.now, latest]];
  const peak = Math.max(...samples.map(([, value]) => value));
  const top = Math.max(1, peak, limit ?? 0);
  const y = (value) => (HEIGHT - 2 - (value / top) * (HEIGHT - 8)).toFixed(1);
  const rule = (name, x1, x2, y1, y2) => h(`line.${name}`, { x1, x2, y1, y2 });

  let [line, area] = ["", ""];
  for (const run of runs(samples)) {
    const path = run.map(([time, value]) => `${axis.x(time)},${y(value)}`).join("L");
    line += `M${path}`;
    area += `M${axis.x(run[0][0])},${y(0)}L${path}V${y(0)}Z`;
  }
  const pointed = axis.pointed && nearest(samples, axis.pointed);
  const reading = pointed ? `${number(pointed[1])} at ${clock(pointed[0])}` : `peak ${number(peak)}`;
  return h(
    `figure.chart.${peak ? tone : "flat"}`,
    h("figcaption", h("span", title), h("span.reading", reading)),
    h(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title}: ${latest} now, and at most ${peak} in ${duration(axis.span)}`,
      },
      spells.map(({ began, ended }) => {
        const [left, right] = [axis.x(began), axis.x(ended ?? axis.now)];
        return h("rect.spell", { x: left, width: Math.max(0, right - left), height: HEIGHT });
      }),
      h("path.area", { d: area }),
      Boolean(limit) && rule("limit", 0, WIDTH, y(limit), y(limit)),
      h("path.line", { d: line }),
      pointed && rule("pointer", axis.x(pointed[0]), axis.x(pointed[0]), 0, HEIGHT),
    ),
    h("div.axis", h("span", `${duration(axis.span)} ago`), h("span", "now")),
  );
}

// A process that was frozen took no samples, and the line must not pretend that it did.
function runs(samples) {
  const found = [];
  samples.forEach((sample, at) => {
    if (!at || sample[0] - samples[at - 1][0] > GAP) found.push([]);
    found.at(-1).push(sample);
  });
  return found;
}

function nearest(samples, time) {
  const away = (sample) => Math.abs(sample[0] - time);
  const best = samples.reduce((one, other) => (away(other) < away(one) ? other : one));
  return away(best) <= GAP ? best : null;
}
