// A post, with the evidence of its opinions marked.

import { h } from "./dom.js";
import { ago, aspectName, capital, dayAndClock } from "./format.js";
import { icon } from "./icons.js";
import { name } from "./widgets.js";

const SIGNS = { positive: "+", neutral: "○", negative: "−" };
const LONG = 700; // code points; of a longer post, only the parts around the evidence show at first
const CONTEXT = 120;

export const badge = (polarity, text = capital(polarity)) =>
  h(
    "span.pill",
    { class: polarity, title: capital(polarity) },
    h("span", { "aria-hidden": "true" }, SIGNS[polarity]),
    h("span", null, text),
  );

/** By its first word that is no handle or link: dir="auto" would take "@Acme مرحبا" for left to right. */
function direction(text) {
  const [letter = ""] = text.replace(/^RT\b|@[\w.@-]+|https?:\S+/g, "").match(/\p{L}/u) ?? [];
  return /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u.test(letter) ? "rtl" : "ltr";
}

/** Spans count code points, and may overlap. */
export function marked(text, opinions, from = 0, to = Infinity) {
  const letters = [...text];
  const end = Math.min(to, letters.length);
  const inner = opinions
    .flatMap((opinion) => opinion.evidence ?? [])
    .filter((cut) => from < cut && cut < end);
  const cuts = [...new Set([from, ...inner, end])].sort((a, b) => a - b);
  const pieces = cuts.slice(1).map((stop, index) => {
    const piece = letters.slice(cuts[index], stop).join("");
    const over = opinions.filter(({ evidence }) => evidence?.[0] <= cuts[index] && stop <= evidence[1]);
    if (!over.length) return piece;
    const title = [...new Set(over.map((each) => `${aspectName(each.aspect)}: ${each.polarity}`))].join("\n");
    const agree = over.every((each) => each.polarity === over[0].polarity);
    return h("mark", { class: agree ? over[0].polarity : "neutral", title }, piece);
  });
  return h("p.text", { dir: direction(text) }, from > 0 && "… ", pieces, end < letters.length && " …");
}

/** The filter picks the opinions that are marked. */
export function postItem(post, { entity, aspect, polarity }) {
  const own = post.opinions.filter((opinion) => opinion.entity === entity);
  const matchesFilter = (opinion) =>
    [opinion.aspect, opinion.aspect.split("#")[0]].includes(aspect) &&
    (!polarity || opinion.polarity === polarity);
  const opinions = aspect ? own.filter(matchesFilter) : own;
  const entityPolarity = post.entities.find((mention) => mention.name === entity)?.polarity;
  const labels = new Map(own.map((opinion) => [`${opinion.aspect} ${opinion.polarity}`, opinion]));
  return h(
    "article.post",
    { "data-key": post.key },
    h(
      "header",
      null,
      post.author && h("strong", null, name(post.author)),
      post.created_at &&
        h(
          "time.quiet",
          { datetime: post.created_at },
          `${dayAndClock(post.created_at)} · ${ago(post.created_at)}`,
        ),
      post.url &&
        h("a", { href: post.url, target: "_blank", rel: "noopener noreferrer" }, "Original", icon("away")),
      entityPolarity &&
        h("span.towards", { class: entityPolarity, title: "Towards the entity" }, capital(entityPolarity)),
    ),
    body(post.text ?? "", opinions),
    labels.size > 0 &&
      h(
        "footer",
        null,
        [...labels.values()].map((each) => badge(each.polarity, aspectName(each.aspect))),
      ),
  );
}

function body(text, opinions) {
  if ([...text].length <= LONG) return marked(text, opinions);
  const from = Math.max(0, (opinions[0]?.evidence?.[0] ?? 0) - CONTEXT);
  const whole = h("details", null, h("summary", null, "The whole post"), marked(text, opinions));
  return h("div.long", null, marked(text, opinions, from, from + LONG - 2 * CONTEXT), whole);
}
