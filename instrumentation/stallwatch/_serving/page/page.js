// Asks the side port for its reports, and keeps the page equal to them.

import { timeline } from "./chart.js";
import { clock, count, h, update } from "./elements.js";
import { pools } from "./pools.js";
import { breakersAndCalls, doctor, incidents, stacks, verdict } from "./sections.js";

const REFRESH_EVERY = 2000;
const REFRESH_HIDDEN_EVERY = 15000;
const ANSWER_WITHIN = 8000;
const DOCTOR_EVERY = 10;
const WORST_FIRST = ["stalled", "silent", "queueing", "healthy"];

const state = { problem: null, chosen: null, pointer: null, stacks: null };
let timer = null;

async function report(name) {
  const response = await fetch(new URL(`api/${name}`, location.href), {
    signal: AbortSignal.timeout(ANSWER_WITHIN),
  }).catch(() => Promise.reject(new Error("The service does not answer.")));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  timer = null;
  const names = ["overview", "history"];
  if (!(state.overview?.time - state.doctor?.time < DOCTOR_EVERY)) names.push("doctor");
  const results = await Promise.allSettled(names.map(report));
  // A service in trouble restarts, and its last picture is worth keeping.
  results.forEach((result, at) => (state[names[at]] = result.value ?? state[names[at]]));
  state.problem = results[0].reason?.message;
  timer = setTimeout(refresh, document.hidden ? REFRESH_HIDDEN_EVERY : REFRESH_EVERY);
  draw();
}

function draw() {
  const { overview, problem } = state;
  const rank = (service) => WORST_FIRST.indexOf(service.verdict);
  const services = overview?.services ?? [];
  const service =
    services.find((each) => each.name === state.chosen) ??
    services.toSorted((one, other) => rank(one) - rank(other))[0];
  const stale = overview ? ` This is how it looked at ${clock(overview.time)}.` : "";
  const word = problem ? "no answer" : service?.verdict;
  document.title = [word, service?.name, "stallwatch"].filter(Boolean).join(" · ");
  update(
    document.getElementById("page"),
    h(
      problem ? "div.stale" : "div",
      { id: "page" },
      masthead(services, service),
      h("p.problem", { role: "alert" }, problem && problem + stale),
      service && main(service, overview.time),
    ),
  );
}

function masthead(services, service) {
  const tab = ({ name, verdict }) =>
    h(
      `button.${verdict}`,
      { type: "button", "data-service": name, "aria-pressed": name === service.name },
      h("i.dot", { title: verdict }),
      name,
    );
  const workers = service && count(service.workers.length + service.silent.length, "worker");
  return h(
    "header.masthead",
    h("span.brand", h("img", { src: "icon.svg", alt: "" }), "stallwatch"),
    services.length > 1 ? h("nav", services.map(tab)) : h("b", service?.name),
    h("span.quiet", service && `${workers} · updated ${clock(state.overview.time)}`),
  );
}

function main(service, now) {
  const own = (report) => report?.services.find((each) => each.name === service.name);
  const axis = timeline(own(state.history)?.points ?? [], now, state.pointer);
  return h(
    "main",
    { "data-key": service.name },
    verdict(service, axis),
    pools(service, axis),
    breakersAndCalls(service),
    incidents(service, now),
    doctor(own(state.doctor)),
    stacks(service, state.stacks),
  );
}

document.addEventListener("click", async ({ target }) => {
  const { service, stacks } = target.closest("button")?.dataset ?? {};
  if (service !== undefined) state.chosen = service;
  else if (stacks) state.stacks = await report(stacks).catch((error) => ({ problem: error.message }));
  else return;
  draw();
});

document.addEventListener("pointermove", ({ target, clientX }) => {
  const box = target.closest?.(".chart svg")?.getBoundingClientRect();
  const pointer = box ? (clientX - box.left) / box.width : null;
  if (pointer !== state.pointer) {
    state.pointer = pointer;
    draw();
  }
});

document.addEventListener("visibilitychange", () => !document.hidden && timer && refresh());

refresh();
