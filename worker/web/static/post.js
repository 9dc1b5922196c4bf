// A post, with the evidence of its opinions marked.

import { h } from "./dom.js";
import {
  ago,
  aspectCovers,
  aspectName,
  calendarDay,
  capital,
  count,
  dayAndClock,
  fieldName,
  plain,
  plural,
  valueName,
} from "./format.js";
import { icon } from "./icons.js";
import { link, readState } from "./state.js";
import { name } from "./widgets.js";

const SIGNS = { positive: "+", neutral: "○", negative: "−" };
const LONG = 700; // code points; of a longer post, only the parts around the evidence show at first
const [EXCERPT, CONTEXT] = [460, 120];
const RECENT_MS = 30 * 86_400_000;
const WORD = /[\p{L}\p{M}\p{N}]+/gu;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

export const badge = (polarity, text = capital(polarity), more) =>
  h(
    "span.pill",
    { class: polarity, title: [capital(polarity), more].filter(Boolean).join(". ") },
    h("span", { "aria-hidden": "true" }, SIGNS[polarity]),
    h("span", null, text),
  );

export const intentPills = ({ intents = [] }) =>
  intents.map((intent) => h("span.pill.intent", { title: "Intent" }, valueName("intent", intent)));

/** By most of its words, less handles, tags and links: dir="auto" goes by the first, often a brand's name. */
export function direction(text) {
  const words = text.replace(/^RT\b|[@#][\w.@-]+|https?:\S+/g, "").match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const leftward = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return leftward > 0 && 2 * leftward >= words.length ? "rtl" : "ltr";
}

/** Where the search's words stand in a text. The server decides what matches: this only helps the eye. */
function hits(text) {
  const { view, text: search = "" } = readState();
  if (!search || ["try", "alerts"].includes(view)) return [];
  const wanted = search.replace(/(^|[\s(])-("[^"]*"|\S+)|\b(OR|AND)\b/g, " ");
  const terms = plain(wanted).match(/[\p{L}\p{N}]+\*?/gu) ?? [];
  const isWanted = (word) =>
    terms.some((term) => (term.endsWith("*") ? word.startsWith(term.slice(0, -1)) : word === term));
  const words = [...text.matchAll(WORD)].filter(([word]) => isWanted(plain(word)));
  const runs = (wanted.match(WORD) ?? []).filter((run) => UNSPACED.test(run));
  const offset = (index) => [...text.slice(0, index)].length;
  return [...words, ...runs.flatMap((run) => [...text.matchAll(run)])]
    .sort((a, b) => a.index - b.index)
    .map(({ 0: word, index }) => [offset(index), offset(index + word.length)]);
}

/** [from, to), cut wherever a span begins or ends. */
function cutUp(spans, from, to) {
  const inner = spans.flat().filter((cut) => from < cut && cut < to);
  const cuts = [...new Set([from, ...inner, to])].sort((a, b) => a - b);
  return cuts.slice(1).map((stop, index) => [cuts[index], stop]);
}

const covers = (span, [start, stop]) => span?.[0] <= start && stop <= span[1];

/** Spans count code points, and may overlap. Bold are the words searched for, or else the things judged. */
export function marked({ text, lang }, opinions, from = 0, to = Infinity) {
  const [letters, found] = [[...text], hits(text)];
  const bold = found.length ? found : opinions.map(({ target }) => target ?? []);
  const words = (part) => {
    const run = letters.slice(...part).join("");
    // Where one clause holds both praise and blame, only its targets can show which is which.
    const tone = opinions.find(({ target }) => covers(target, part))?.polarity;
    return bold.some((span) => covers(span, part)) ? h("strong", { class: tone }, run) : run;
  };
  const end = Math.min(to, letters.length);
  const pieces = cutUp(
    opinions.map(({ evidence }) => evidence ?? []),
    from,
    end,
  ).map((part) => {
    const piece = cutUp(bold, ...part).map(words);
    const over = opinions.filter(({ evidence }) => covers(evidence, part));
    if (!over.length) return piece;
    const title = [...new Set(over.map((each) => `${aspectName(each.aspect)}: ${each.polarity}`))].join("\n");
    const agree = over.every((each) => each.polarity === over[0].polarity);
    return h("mark", { class: agree ? over[0].polarity : "neutral", title }, piece);
  });
  return h("p.text", { dir: direction(text), lang }, from > 0 && "… ", pieces, end < letters.length && " …");
}

/** What a person did to the model's labels. As in the editor, an opinion of no entity is the first one's. */
export function judgement(post) {
  const labels = ({ polarity, entities, opinions }) => {
    const mentions = entities.map((each) => [each.name, each.polarity]);
    const said = opinions.map((each) => [each.entity ?? entities[0]?.name, each.aspect, each.polarity]);
    return [...new Set([polarity, ...mentions, ...said].map((each) => JSON.stringify(each)))].sort().join();
  };
  return post.uncorrected && labels(post.uncorrected) === labels(post) ? "Confirmed" : "Corrected";
}

/** The filter picks the opinions that are marked. With no entity in it, the post is shown as a whole. */
export function postItem(post, { entity, aspect, polarity }) {
  const isOwn = (other) => !entity || sameName(other, entity);
  const own = post.opinions.filter((opinion) => isOwn(opinion.entity));
  const matchesFilter = (opinion) =>
    [opinion.aspect, opinion.aspect.split("#")[0]].includes(aspect) &&
    (!polarity || opinion.polarity === polarity);
  const opinions = aspect ? own.filter(matchesFilter) : own;
  const overall = entity ? post.entities.find(({ name }) => isOwn(name))?.polarity : post.polarity;
  const labels = new Map(own.map((opinion) => [`${opinion.aspect} ${opinion.polarity}`, opinion]));
  const pills = [
    ...[...labels.values()].map((each) =>
      badge(each.polarity, aspectName(each.aspect), aspectCovers(each.aspect)),
    ),
    ...intentPills(post),
    ...(post.corrected ? [h("span.pill.intent", { title: "A person judged its labels" }, `✓ ${judgement(post)}`)] : []),
  ];
  const verdict = post.unread
    ? h("span.towards.neutral", null, "Language not read")
    : overall && h("span.towards", { class: overall }, capital(overall), aspect && " as a whole");
  return h(
    "article.post",
    { "data-key": post.key },
    h(
      "header",
      null,
      !entity &&
        post.entities.map(({ name: entity }) =>
          h("a.entity", { href: link("entity", { entity }) }, name(entity)),
        ),
      post.author && h("strong", null, name(post.author)),
      stars(post.rating),
      post.created_at && date(post),
      post.url &&
        h("a", { href: post.url, target: "_blank", rel: "noopener noreferrer" }, "Original", icon("away")),
      verdict,
    ),
    body(post, opinions, polarity ?? overall),
    pills.length > 0 && h("footer", null, pills),
    h(
      "ul.facts.quiet",
      null,
      facts(post).map((fact) => h("li", null, fact)),
      post.key && h("li", null, h("button.correct", { onclick: () => dispatchEvent(new CustomEvent("correct", { detail: post })) }, "Correct")),
    ),
  );
}

/** As the server tells entities apart. */
function sameName(...names) {
  const [a, b] = names.map((each) => each?.trim().replace(/\s+/g, " ").toUpperCase().toLowerCase());
  return a === b;
}

/** A rating's scale is not known, so no empty stars are drawn. */
function stars(rating) {
  if (typeof rating !== "number") return null;
  const text = Number.isInteger(rating) && 1 <= rating && rating <= 5 ? "★".repeat(rating) : `${rating} ★`;
  return h("span.stars", { role: "img", "aria-label": `Rated ${rating}`, title: `Rated ${rating}` }, text);
}

function date({ created_at: at, date_only: isDay }) {
  const isRecent = Date.now() - new Date(at) < RECENT_MS;
  const text = isDay ? calendarDay(at) : [dayAndClock(at), isRecent && ` · ${ago(at)}`];
  return h("time.quiet", { datetime: isDay ? at.slice(0, 10) : at }, text);
}

function facts({ copies, reach, attributes, key, topic = key?.split("/")[0], id }) {
  const fact = (label, value) => value && [name(label), " ", h("b", null, name(value))];
  return [
    copies > 1 && h("b", null, `+${plural(copies - 1, "copy or repost", "copies or reposts")}`),
    fact("Reach", reach && count(reach)),
    ...Object.entries(attributes ?? {}).map(([field, value]) => fact(fieldName(field), value)),
    fact("Topic", topic),
    fact("ID", id),
  ].filter(Boolean);
}

/** A long post opens at the words searched for, or its first opinion of the polarity that it is shown for. */
function body(post, opinions, polarity) {
  const { text } = post;
  if (!text) return h("p.quiet", null, "Its text is not kept.");
  const { length } = [...text];
  if (length <= LONG) return marked(post, opinions);
  const lead = opinions.find((opinion) => opinion.polarity === polarity) ?? opinions[0];
  const from = Math.max(
    0,
    Math.min(((hits(text)[0] ?? lead?.evidence)?.[0] ?? 0) - CONTEXT, length - EXCERPT),
  );
  const whole = h("details", null, h("summary", null, "The whole post"), marked(post, opinions));
  return h("div.long", null, marked(post, opinions, from, from + EXCERPT), whole);
}
