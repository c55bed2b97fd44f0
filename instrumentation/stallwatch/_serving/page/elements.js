// Builds the page from text nodes alone, so that no name from the application can become markup.

const SVG = new Set(["svg", "path", "rect", "line"]);

/** `h("p.note", {title}, ...children)`. Children that are false, null or undefined are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Makes `old` equal to `fresh` in place, which keeps the selection, the focus and what is open. */
export function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of old.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
    after.forEach((child, at) => (before[at] ? update(before[at], child) : old.append(child)));
    before.slice(after.length).forEach((child) => child.remove());
  }
}

/** A sentence, with what it has in backticks set as code. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

/** A heading that starts with > is of a number. */
export function table(headings, rows) {
  const cell = (tag, at, content) => h(headings[at][0] === ">" ? `${tag}.number` : tag, content);
  return h(
    "div.scroll",
    h(
      "table",
      h("thead", h("tr", headings.map((text, at) => cell("th", at, text.replace(/^>/, ""))))),
      h("tbody", rows.map((row) => h("tr", row.map((content, at) => cell("td", at, content))))),
    ),
  );
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const cause = (stall) => h("span.tag.bad", stall.cause);

export function duration(seconds) {
  if (!seconds) return "–";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** Names the workers, if the service has more than one. */
export function among(workers, service) {
  const label = `worker${workers.length === 1 ? "" : "s"} ${workers.join(", ")}`;
  return service.workers.length + service.silent.length > 1 && h("span.tag", label);
}
