// The verdict, and everything below the pools.

import { chart } from "./chart.js";
import { among, cause, clock, count, duration, h, number, prose, table } from "./elements.js";

const BREAKER_TONES = { open: "bad", half_open: "warn", closed: "good" };
const MOST_STACKS = 100;

export function verdict(service, axis) {
  const healed = !service.stalls.length && service.incidents.find((incident) => incident.ended);
  return h(
    `section.card.verdict.${service.verdict}`,
    h(
      "div",
      h("h1", prose(service.headline)),
      service.verdict === "healthy" && h("p.quiet", "Nobody is waiting for a slot."),
      diagnoses(service.stalls, service),
      service.notes.map((note) => h("p", prose(note))),
      healed &&
        h(
          "p",
          "The latest stall, on ",
          h("code", healed.stalls[0].pool),
          `, ended at ${clock(healed.ended)}. `,
          h("a", { href: "#incidents" }, "See what happened"),
        ),
    ),
    chart(axis, {
      title: `${count(service.in_flight, "request")} in flight`,
      tone: "use",
      read: (point) => point.in_flight,
      latest: service.in_flight,
      spells: service.incidents,
    }),
  );
}

function diagnoses(stalls, service) {
  return stalls.map((stall, at) =>
    h(
      "div.diagnosis",
      h(
        "header",
        h("h3", stall.pool),
        cause(stall),
        among(stall.workers, service),
        stall.site && h("code.site", stall.site),
      ),
      h("p", prose(stall.summary)),
      // One that only waits for another pool has nothing to fix of its own.
      stall.advice &&
        (!at || stall.cause !== "other_pool") &&
        h("p.advice", h("b", "Next: "), prose(stall.advice)),
    ),
  );
}

export function breakersAndCalls(service) {
  const breakers = service.breakers.map((each) => [
    each.name,
    [
      h(`span.tag.${BREAKER_TONES[each.state]}`, each.state.replace("_", " ")),
      each.state !== "closed" && among(each.workers, service),
    ],
    ...[each.ok, each.failed, each.rejected].map(number),
  ]);
  const calls = (list, kind) =>
    list.map((call) => [
      [call.name, kind && h("span.tag", kind)],
      number(call.in_flight),
      duration(call.oldest_call),
      ...[call.calls, call.failed].map(number),
      ...[call.p50, call.p99].map(duration),
    ]);
  const section = (title, headings, rows) =>
    rows.length > 0 && h("section", h("h2", title), h("div.card", table(headings, rows)));
  return h(
    "div.pair",
    section("Breakers", ["Breaker", "State", ">OK", ">Failed", ">Rejected"], breakers),
    section(
      "Tools",
      ["Tool", ">Running", ">Oldest", ">Calls", ">Failed", ">P50", ">P99"],
      [...calls(service.tools), ...calls(service.agents, "agent")],
    ),
  );
}

export function incidents(service, now) {
  return h(
    "section",
    { id: "incidents" },
    h("h2", "Recent incidents"),
    !service.incidents.length && h("p.card.quiet", "None since the service started."),
    service.incidents.map(({ began, ended, stalls }, at) =>
      h(
        "details.card",
        { "data-key": `${began} ${Boolean(ended)}`, ...(!at && ended && { open: "" }) },
        h(
          "summary",
          h("time", { title: new Date(began * 1000).toString() }, clock(began)),
          h("b", stalls[0].pool),
          h("span.tag", stalls[0].cause),
          ended
            ? h("span.quiet", `lasted ${duration(ended - began)}, ended ${duration(now - ended)} ago`)
            : h("span.bad", `going on for ${duration(now - began)}`),
        ),
        diagnoses(stalls, service),
      ),
    ),
  );
}

export function doctor(service) {
  if (!service) return h("section");
  const { findings, suggestions } = service;
  const remark = (tone) => (each) =>
    h(
      "div.diagnosis",
      h(
        "header",
        h("h3", each.subject),
        h(`span.tag.${tone}`, each.rule),
        among(each.workers, service),
        each.site && h("code.site", each.site),
      ),
      h("p", prose(each.evidence)),
      each.advice && h("p.quiet", prose(each.advice)),
    );
  return h(
    "section.doctor",
    h("h2", "Doctor"),
    h(
      "details.card",
      h(
        "summary",
        h("b", findings.length ? count(findings.length, "finding") : "No findings"),
        h("span.quiet", `${count(suggestions.length, "suggestion")}, from ${count(service.calls, "call")}`),
      ),
      findings.map(remark("warn")),
      suggestions.map(remark("plain")),
    ),
  );
}

/** `taken` is the report that was last asked for, or the reason that it failed, or null. */
export function stacks(service, taken) {
  const found = taken?.services?.find((each) => each.name === service.name);
  const button = (report, text) => h("button", { type: "button", "data-stacks": report }, text);
  return h(
    "section.stacks",
    h("h2", "Stacks"),
    h(
      "div.card",
      h(
        "p.buttons",
        button("stacks", "Take stacks now"),
        service.incidents.length > 0 && button("incident-stacks", "From the latest incident"),
        found && h("span.quiet", `As of ${clock(found.began ?? taken.time)}, innermost frame first`),
        taken?.problem && h("span.bad", taken.problem),
      ),
      found && groups(found, taken.time),
    ),
  );
}

function groups(service, time) {
  const own = (group) => group.frames.find((frame) => frame.app);
  const all = ["thread", "task"]
    .flatMap((kind) => service[`${kind}s`].map((group) => ({ kind, ...group })))
    .sort((one, other) => Boolean(own(other)) - Boolean(own(one)) || other.count - one.count);
  const left = all.slice(MOST_STACKS).reduce((sum, group) => sum + group.count, service.omitted);
  const place = (frame) => `${frame.path}:${frame.line} in ${frame.function}`;
  return [
    service.silent.length > 0 && h("p.bad", `No answer from worker ${service.silent.join(", ")}.`),
    all.slice(0, MOST_STACKS).map((group) =>
      h(
        "details",
        { "data-key": time },
        h(
          "summary",
          h("b", count(group.count, group.kind)),
          own(group) ? h("code", place(own(group))) : h("span.quiet", group.names.join(", ")),
          among(group.workers, service),
        ),
        h("ol.frames", group.frames.map((frame) => h(frame.app ? "li.app" : "li", place(frame)))),
      ),
    ),
    left > 0 && h("p.quiet", `${number(left)} more are left out.`),
  ];
}
