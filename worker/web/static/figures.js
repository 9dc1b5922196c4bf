// Sentiment and its change, each shown with how sure it is.

import { h } from "./dom.js";
import { capital, count, NONE, percent, plural, POLARITIES, signed, signedTenths } from "./format.js";
import { postsHref } from "./state.js";
import { tile } from "./widgets.js";

export const UNCERTAIN = "* A small sample, or a change that chance could explain";
export const SMALL = "* A small sample";
const BEGAN_LATE = "Began partway through the period before";
const Z_95 = 1.96;

export const tone = (value) => (value > 0 ? "positive" : value < 0 ? "negative" : "neutral");
export const starred = (text, title) => h("span.uncertain", { title }, `${text}*`);

export function net(figures) {
  if (figures.net === null) return h("span.quiet", null, NONE);
  const title = `±${count(figures.margin)} points, from ${count(figures.total)}`;
  if (figures.uncertain) return starred(signed(figures.net), `Small sample: ${title}`);
  return h("span.net", { class: tone(Math.round(figures.net)), title }, signed(figures.net));
}

function netChange({ change }) {
  if (!change || change.net === null) return h("span.quiet", null, NONE);
  if (change.uncertain) return starred(signedTenths(change.net), "Chance could explain this");
  const arrow = h("span.arrow", { "aria-hidden": "true" }, change.net > 0 ? "▲" : "▼");
  return h("span.pill", { class: tone(change.net) }, arrow, signedTenths(change.net));
}

function volumeChange({ change, mentions, previous }) {
  if (!change || !(mentions.total || previous.total)) return h("span.quiet", null, NONE);
  if (change.volume === null)
    return h("span.pill", { title: previous.total ? BEGAN_LATE : "No mention in the period before" }, "new");
  const [text, title] = [`${signed(change.volume)}%`, `From ${count(previous.total)}`];
  // Two counts of a steady stream differ by about the root of their sum.
  const gap = Math.abs(change.volume / 100) * previous.total;
  const isChance = gap <= Z_95 * Math.sqrt(mentions.total + previous.total);
  return isChance || (mentions.uncertain && previous.uncertain)
    ? starred(text, title)
    : h("span", { title }, text);
}

/** Each part leads to its posts. The keyboard gets there through the number beside it. */
export function polarityBar(figures, filter) {
  const part = (polarity) =>
    figures[polarity] > 0 &&
    h("a", {
      class: polarity,
      style: { "flex-grow": figures[polarity] },
      href: postsHref({ ...filter, polarity }),
      title: `${count(figures[polarity])} ${polarity}`,
      "aria-label": `${count(figures[polarity])} ${polarity}`,
      tabindex: -1,
    });
  return h("div.polarities", { class: figures.uncertain && "faint" }, POLARITIES.map(part));
}

export const postsLink = (filter, content) =>
  h("a.behind", { href: postsHref(filter), title: "See the posts" }, content);

/** The figures in an entity's row of a table. */
export function entityCells(compared, share) {
  const { entity, mentions } = compared;
  return [
    h("td.number", null, postsLink({ entity }, count(mentions.total))),
    compared.previous && h("td.number.growth", null, volumeChange(compared)),
    h("td.number.roomy", null, percent(share)),
    h("td.bar.roomy", null, polarityBar(mentions, { entity })),
    h("td.number", null, net(mentions)),
    compared.previous && h("td.number", null, netChange(compared)),
  ];
}

/** The same figures, for a file. */
export const entityRow = ({ entity, mentions, change }, share) => ({
  entity,
  ...mentions,
  share,
  volume_change: change?.volume,
  net_change: change?.net,
});

/** `noun` is what is counted: with no entity, posts. */
export function mentionsTile(compared, filter, noun = "mention") {
  const total = count(compared.mentions.total);
  const detail = !compared.previous?.total
    ? "Nothing before to compare with"
    : compared.change.volume === null
      ? BEGAN_LATE
      : [volumeChange(compared), " on the period before"];
  return tile(`${capital(noun)}s`, filter ? postsLink(filter, total) : total, detail);
}

export function netTile(compared) {
  const { mentions, change } = compared;
  const margin = mentions.total > 0 && h("small", null, ` ±${count(mentions.margin)}`);
  const detail =
    typeof change?.net === "number"
      ? [netChange(compared), change.uncertain ? " points, within chance" : " points"]
      : "% positive less % negative";
  return tile("Net sentiment", [net(mentions), margin], detail);
}

export function polarityTile(mentions, polarity, filter, noun = "mention") {
  const share = percent(mentions.total ? (100 * mentions[polarity]) / mentions.total : null);
  const posts = plural(mentions[polarity], noun);
  return tile(capital(polarity), share, filter ? postsLink({ ...filter, polarity }, posts) : posts);
}
