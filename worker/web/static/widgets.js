// The pieces that views are made of.

import { address, ZONE } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { linkWith } from "./state.js";

/** Isolated, so that a right-to-left name cannot reorder what stands around it. */
export const name = (text) => h("bdi", null, text);

export function card({ title, about, tools, key }, ...content) {
  const heading = h("div", null, h("h2", null, title), about && h("p.quiet", null, about));
  return h(
    "section.card",
    { "data-key": key },
    h("header", null, heading, tools && h("div.tools", null, tools)),
    content,
  );
}

export const tile = (label, value, detail) =>
  h(
    "div.card.tile",
    { "data-key": label },
    h("h2", null, label),
    h("div.figure", null, value),
    h("div.quiet", null, detail),
  );

export const empty = (title, ...advice) =>
  h("div.empty", null, icon("empty"), h("h3", null, title), h("p", null, advice));

export const longerRange = () => [
  "Try a longer range, or ",
  h("a", { href: linkWith({ range: "all", start: null, end: null }) }, "all time"),
  ".",
];

export const notice = (title, ...text) =>
  h("div.notice", { "data-key": title }, icon("warning"), h("p", null, h("strong", null, title), " ", text));

/** Links that each set one parameter. `options` maps its values to their labels. */
export function choices(label, parameter, options, chosen, alsoSet = {}) {
  const choice = ([value, text]) =>
    h(
      "a",
      { href: linkWith({ ...alsoSet, [parameter]: value }), "aria-current": value === chosen && "true" },
      text,
    );
  return h("div.choices", { role: "group", "aria-label": label }, Object.entries(options).map(choice));
}

export function csvLink(path, parameters) {
  const href = address(`${path}.csv`, { ...parameters, tz: ZONE });
  return h(
    "a.button",
    { href, download: true, "aria-label": `Download the ${path} as CSV` },
    icon("download"),
    "CSV",
  );
}

export const table = (headings, rows) =>
  h(
    "div.scroller",
    null,
    h("table", null, h("thead", null, h("tr", null, headings)), h("tbody", null, rows)),
  );

export const column = (label, kind) => h("th", { scope: "col", class: kind }, label);

export const pageLink = (label, changes) =>
  changes
    ? h("a.button", { href: linkWith(changes) }, label)
    : h("a.button", { "aria-disabled": "true" }, label);

/** Entities get colours that stay apart from those of the polarities. */
export const colourOf = (index) => `--series-${index + 1}`;
export const swatch = (colour) => h("span.swatch", { style: { "--colour": `var(${colour})` } });
