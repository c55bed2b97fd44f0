// A card for each pool: how full it is, who holds it, who waits, and how it got there.

import { chart } from "./chart.js";
import { among, cause, count, duration, h, number, table } from "./elements.js";

const CARDS = 8;
const NAMED_HOLDERS = 4;
const COUNTABLE_SLOTS = 50;

export function pools(service, axis) {
  if (!service.pools.length) {
    return h("section", h("h2", "Pools"), h("p.card.quiet", "No pool has been seen yet."));
  }
  // Those in trouble come first from the server. Of the rest, those in use earn a card.
  const inTrouble = (pool) => pool.stalled || pool.pending > 0;
  const isUsed = (pool) => pool.leased > 0 || axis.points.some((p) => p.pools[pool.name]?.[0] > 0);
  const ranked = service.pools.toSorted(
    (one, other) => inTrouble(other) - inTrouble(one) || isUsed(other) - isUsed(one),
  );
  const cards = Math.max(CARDS, service.pools.filter((pool) => pool.stalled).length);
  const rest = ranked.slice(cards);
  return h(
    "section.pools",
    h("h2", "Pools", service.workers.length > 1 && h("small", "each as in its worst worker")),
    ranked.slice(0, cards).map((pool) => card(pool, service, axis)),
    rest.length > 0 &&
      h(
        "details.card",
        h("summary", count(rest.length, "more pool")),
        table(
          ["Pool", "Kind", ">In use", ">Waiting", ">Refused"],
          rest.map((pool) => [
            pool.name,
            pool.kind,
            inUse(pool),
            number(pool.pending),
            number(pool.turned_away),
          ]),
        ),
      ),
  );
}

const inUse = ({ leased, limit }) =>
  limit === null ? number(leased) : `${number(leased)} of ${number(limit)}`;

function card(pool, service, axis) {
  const isOwn = (stall) => stall.kind === pool.kind && stall.pool === pool.name;
  const stall = service.stalls.find(isOwn);
  const spells = service.incidents.filter((incident) => incident.stalls.some(isOwn));
  const level = (at) => (point) => point.pools[pool.name]?.[at];
  const { leased, pending, limit } = pool;
  return h(
    `article.card.pool.${stall ? "stalled" : pending ? "queueing" : "healthy"}`,
    h(
      "div.now",
      h(
        "header",
        h("h3", pool.name),
        h("span.tag", pool.kind),
        stall && cause(stall),
        pool.site && h("code.site", { title: "Where it was made" }, pool.site),
      ),
      h(
        "p.figures",
        h("span", h("b", inUse(pool)), limit === null ? " in use, no limit" : " in use"),
        pending > 0 &&
          h("span.alarm", h("b", number(pending)), ` waiting, up to ${duration(pool.oldest_wait)}`),
        pool.leaked > 0 && h("span.bad", h("b", number(pool.leaked)), " leaked"),
        pool.turned_away > 0 && h("span", h("b", number(pool.turned_away)), " refused so far"),
      ),
      limit !== null && bar(pool),
      holders(pool),
      pool.waiters.length > 0 && waiters(pool),
      service.workers.length > 1 && workers(pool, service),
    ),
    chart(axis, { title: "In use", tone: "use", read: level(0), latest: leased, limit, spells }),
    chart(axis, { title: "Waiting", tone: "wait", read: level(2), latest: pending, spells }),
  );
}

function bar(pool) {
  const slots = Math.max(1, pool.limit, pool.leased);
  const shares = pool.holders.slice(0, NAMED_HOLDERS).map((holder) => holder.leases);
  const share = (part) => `${(100 * part) / slots}%`;
  const piece = (name, from, width) =>
    h(`rect.${name}`, { x: share(from), width: share(width), height: "100%" });
  let taken = 0;
  return h(
    "svg.bar",
    { role: "img", "aria-label": `${inUse(pool)} slots in use` },
    piece("free", 0, slots),
    piece("others", 0, pool.leased),
    shares.map((leases, at) => piece(`holder${at}`, (taken += leases) - leases, leases)),
    slots <= COUNTABLE_SLOTS &&
      Array.from({ length: slots - 1 }, (_, at) => {
        const x = share(at + 1);
        return h("line", { x1: x, x2: x, y1: 0, y2: "100%" });
      }),
  );
}

function holders(pool) {
  const rest = pool.holders.slice(NAMED_HOLDERS);
  const row = (name, leases, ...who) => h("li", h(`i.${name}`), h("b", number(leases)), h("span", who));
  return h(
    "ul.holders",
    pool.holders
      .slice(0, NAMED_HOLDERS)
      .map(({ holder, target, leases }, at) =>
        row(`holder${at}`, leases, holder, target && h("span.quiet", ` → ${target}`)),
      ),
    rest.length > 0 &&
      row("others", rest.reduce((sum, each) => sum + each.leases, 0), count(rest.length, "other")),
  );
}

function waiters(pool) {
  const named = pool.waiters.slice(0, NAMED_HOLDERS);
  const text = named.map(({ waiter, pending }) => `${waiter} (${number(pending)})`).join(", ");
  return h("p.quiet", `Waiting: ${text}${pool.waiters.length > named.length ? ", …" : ""}`);
}

function workers(pool, service) {
  return h(
    "p.workers",
    pool.workers.length === 1
      ? among([pool.worker], service)
      : pool.workers.map((each) =>
          h(
            each.pending ? "span.tag.warn" : "span.tag",
            `worker ${each.worker}: ${inUse(each)}`,
            each.pending > 0 && `, ${number(each.pending)} waiting`,
          ),
        ),
  );
}
